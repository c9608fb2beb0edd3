// Real sidecars and a real API server. Each replica's application is a health check that reads that replica's files.
import fs from 'node:fs';
import { expect, inject, it } from 'vitest';
import { ROOT } from '../../support/build.ts';
import { HOUR, issue, tlsFields } from '../../support/certs.ts';
import { mayRead, newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { output } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { tool } from '../../support/tools.ts';

const mayUseLease = (...verbs) => ({
  apiGroups: ['coordination.k8s.io'],
  resources: ['leases'],
  resourceNames: ['web'],
  verbs,
});

async function workload({ hasLease = true, fields = { state: 'first' } } = {}) {
  const [stage, cluster] = [scene(), inject('cluster')];
  const namespace = await newNamespace(cluster);
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases`;
  const rules = [mayRead('secrets', 'web'), ...(hasLease ? [mayUseLease('get', 'list', 'watch', 'patch')] : [])];
  const account = await namespace.account(rules);
  const proxy = await stage.proxy(cluster.server, { ca: cluster.ca });
  stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), { ...account, server: proxy.url, ca: proxy.ca });
  if (hasLease) await namespace.call('POST', leases, { metadata: { name: 'web' } });
  await namespace.putSecret('web', fields);

  const stateOf = (name) => fs.readFileSync(stage.path(name, 'certs/state'), 'utf8');
  const sick = new Set();
  const health = await stage.server(({ url }, response) => {
    const name = url.slice(1);
    const isBad = fs.existsSync(stage.path(name, 'certs/state')) && stateOf(name).startsWith('bad');
    if (isBad) sick.add(name);
    response.writeHead(isBad ? 500 : 200).end();
  });
  const settingsOf = (name, more) => ({
    source: 'secret://web',
    dir: stage.path(name, 'certs'),
    healthUrl: `${health.url}/${name}`,
    trial: '1s',
    canary: 'web',
    env: { POD_NAME: name, POD_NAMESPACE: namespace.name },
    ...more,
  });
  const admin = writeKubeconfig(stage.path('admin'), { ...cluster, namespace: namespace.name });
  return {
    stage,
    namespace,
    admin,
    sick,
    stateOf,
    settingsOf,
    leases,
    patches: () => proxy.seen('PATCH').length,
    leaseWatches: () => proxy.seen('watch').filter(({ url }) => url.includes('/leases')).length,
    records: async () =>
      JSON.parse((await namespace.call('GET', `${leases}/web`)).metadata.annotations?.['certferry/canary'] ?? '[]'),
    async start(name, more) {
      const sidecar = await stage.run(settingsOf(name, more));
      const cleared = async (bundle) =>
        (await sidecar.bundle(bundle)).conditions.find(({ type }) => type === 'Cleared');
      return Object.assign(sidecar, { name, cleared });
    },
  };
}

needs('etcd')('the canary', () => {
  it('keeps a bad set to one pod, through a relabel and a restart, and lets a good one reach all', async () => {
    const web = await workload();
    const names = ['a', 'b', 'c'];
    const pods = await Promise.all(names.map((name) => web.start(name)));
    await Promise.all(pods.map((pod) => pod.settled()));
    expect(web.patches()).toBe(0);

    await web.namespace.putSecret('web', { state: 'bad' });
    for (const pod of pods) await expect.poll(pod.cleared).toMatchObject({ status: 'False', reason: 'CanaryFailed' });
    const [canary] = web.sick;
    const other = pods.find(({ name }) => name !== canary);
    expect((await other.cleared()).message).toMatch(new RegExp(`in the pod ${canary}: .*500`));

    await other.stop();
    await web.namespace.annotate('web');
    await expect.poll(web.records).toMatchObject([{ names: [expect.any(String), expect.any(String)] }]);
    const restarted = await web.start(other.name);
    await expect.poll(restarted.cleared).toMatchObject({ reason: 'CanaryFailed' });
    expect([[...web.sick], names.map(web.stateOf)]).toEqual([[canary], ['first', 'first', 'first']]);

    await web.namespace.putSecret('web', { state: 'good' });
    await expect.poll(() => names.map(web.stateOf)).toEqual(['good', 'good', 'good']);
    const running = [restarted, ...pods.filter((pod) => pod !== other)];
    await Promise.all(running.map((pod) => pod.settled()));
    expect((await web.records())[1]).toMatchObject({ claims: [{}], verdict: { passed: true } });
    const patches = web.patches();
    await Promise.all(running.map((pod) => pod.caughtUp()));
    expect(web.patches()).toBe(patches);
  });

  it('gives its claim back when it is shut down', async () => {
    const web = await workload();
    const pods = await Promise.all(['a', 'b'].map((name) => web.start(name, { trial: '1h' })));
    await Promise.all(pods.map((pod) => pod.settled()));
    await web.namespace.putSecret('web', { state: 'second' });
    await expect.poll(() => pods.map(({ name }) => web.stateOf(name)).sort()).toEqual(['first', 'second']);
    const [canary, other] = web.stateOf('a') === 'second' ? pods : pods.toReversed();
    await expect.poll(other.cleared).toMatchObject({ status: 'Unknown', reason: 'AwaitingCanary' });

    await canary.stop();
    await expect.poll(() => web.stateOf(other.name)).toBe('second');
    expect(await web.records()).toMatchObject([{ claims: [{ pod: other.name }] }]);
  });

  it('keeps its files and says what to add, until it has the Lease and every right to it', async () => {
    const web = await workload({ hasLease: false });
    const check = async () => (await web.stage.once('check', web.settingsOf('a'))).all;
    const pod = await web.start('a');
    await pod.settled();
    await expect.poll(pod.warnings).toEqual(['CanaryLeaseForbidden']);

    await web.namespace.putSecret('web', { state: 'second' });
    await expect.poll(pod.error).toMatch(/cannot read the Lease web: .*\/web may not "list" it. Grant get, list/);
    await web.namespace.grant('web', [mayUseLease('get', 'list', 'watch')]);
    await expect.poll(pod.error).toMatch(/the Lease web does not exist.*kubectl apply/);
    await web.namespace.call('POST', web.leases, JSON.parse(/echo '(.*)'/.exec(await pod.error())[1]));
    await expect.poll(pod.error).toMatch(/cannot patch the Lease web: .* may not "patch" it/);
    expect(await check()).toMatch(/may not patch leases/);
    expect(web.stateOf('a')).toBe('first');

    await web.namespace.grant('web', [mayUseLease('patch')]);
    await expect.poll(() => web.stateOf('a')).toBe('second');
    await pod.settled();
    expect(await pod.warnings()).toEqual([]);

    await web.namespace.call('DELETE', `${web.leases}/web`);
    await expect.poll(pod.warnings).toEqual(['CanaryLeaseMissing']);
    expect(await check()).toMatch(/the Lease web does not exist/);
  });

  it('takes the newest set with no Lease when its leaf is about to expire', async () => {
    // This leaf is in the last minute of its last hour.
    const old = issue({ from: Date.now() - 100 * HOUR, to: Date.now() + 60_000 });
    const web = await workload({ hasLease: false, fields: { ...tlsFields(old), state: 'first' } });
    await (await web.start('a')).settled();
    await web.namespace.putSecret('web', { ...tlsFields(issue()), state: 'second' });
    await expect.poll(() => web.stateOf('a'), { timeout: 60_000 }).toBe('second');
  });

  it('keeps a record for each bundle, over one watch', async () => {
    const web = await workload();
    const bundles = JSON.stringify({ one: {}, two: {} });
    const pod = await web.start('a', { bundles });
    await Promise.all([pod.settled('one'), pod.settled('two')]);
    await expect.poll(web.leaseWatches).toBe(1);
    await web.namespace.putSecret('web', { state: 'second' });
    await expect
      .poll(async () => (await web.records()).map(({ bundle, verdict }) => `${bundle} ${verdict?.passed}`).sort())
      .toEqual(['one true', 'two true']);
  });
});

needs('etcd', 'helm')('the Lease', () => {
  it('keeps its records through helm upgrade', async () => {
    const web = await workload({ hasLease: false });
    const upgrade = (trial) => {
      const values = `certferry.settings.canary=web,certferry.settings.trial=${trial}`;
      const args = ['--kubeconfig', web.admin, 'upgrade', '--install', 'shop', 'charts/example', '--set', values];
      return output(tool('helm'), args, { cwd: ROOT, env: { HOME: web.stage.path() } });
    };
    await upgrade('5s');
    const annotations = { 'certferry/canary': '[{"counter":1}]' };
    await web.namespace.call('PATCH', `${web.leases}/web`, { metadata: { annotations } });
    await upgrade('6s');
    expect(await web.records()).toEqual([{ counter: 1 }]);
  });
});

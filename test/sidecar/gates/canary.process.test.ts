// Real sidecars and a real API server. Each replica's application is a health check that reads that replica's files.
import fs from 'node:fs';
import { expect, inject, it } from 'vitest';
import { ROOT } from '../../support/build.ts';
import { HOUR, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { mayRead, newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { awsAccount } from '../../support/moto.ts';
import { needs } from '../../support/needs.ts';
import { output } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { tool } from '../../support/tools.ts';

const mayUseLease = (...verbs) => ({
  apiGroups: ['coordination.k8s.io'],
  resources: ['leases'],
  resourceNames: ['web'],
  verbs,
});

const MAY_KEEP = { resources: ['secrets'], resourceNames: ['certferry-web'], verbs: ['get', 'patch'] };

async function workload({ hasLease = true, keeps = true, fields = { state: 'first' }, more = [] } = {}) {
  const [stage, cluster] = [scene(), inject('cluster')];
  const namespace = await newNamespace(cluster);
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases`;
  const rules = [mayRead('secrets', 'web'), ...more];
  if (hasLease) rules.push(mayUseLease('get', 'list', 'watch', 'patch'));
  if (keeps) rules.push(MAY_KEEP);
  const account = await namespace.account(rules);
  const proxy = await stage.proxy(cluster.server, { ca: cluster.ca });
  stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), { ...account, server: proxy.url, ca: proxy.ca });
  if (hasLease) await namespace.call('POST', leases, { metadata: { name: 'web' } });
  if (keeps) await namespace.call('POST', `${namespace.core}/secrets`, { metadata: { name: 'certferry-web' } });
  await namespace.putSecret('web', fields);
  const keptPath = `${namespace.core}/secrets/certferry-web`;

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
    patches: () => proxy.seen('PATCH').filter(({ url }) => url.includes('/leases')).length,
    kept: async () => atob((await namespace.call('GET', keptPath)).data?.['default.json'] ?? ''),
    setKept: (text) => namespace.call('PATCH', keptPath, { data: { 'default.json': text && btoa(text) } }),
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
    await expect.poll(pod.error).toMatch(/the Lease web does not exist, and this pod may not create it. Grant create/);
    await web.namespace.call('POST', web.leases, { metadata: { name: 'web' } });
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

  it('makes the Lease if it is missing, with the right to create only that one', async () => {
    const web = await workload({ hasLease: false, more: [mayUseLease('get', 'list', 'watch', 'patch', 'create')] });
    expect((await web.stage.once('check', web.settingsOf('a'))).all).not.toMatch(/does not exist/);
    const pods = await Promise.all(['a', 'b'].map((name) => web.start(name)));
    await Promise.all(pods.map((pod) => pod.settled()));
    await web.namespace.putSecret('web', { state: 'second' });
    await expect.poll(() => ['a', 'b'].map(web.stateOf)).toEqual(['second', 'second']);
    expect(await web.records()).toMatchObject([{ verdict: { passed: true } }]);
    expect(pods.flatMap((pod) => pod.logged(/Lease web does not exist/))).toEqual([]);
  });

  it('works under a Role that knows no kept Secret, and says what to add', async () => {
    const web = await workload({ keeps: false });
    const pod = await web.start('a');
    await expect.poll(pod.warnings).toEqual(['KeptSetUnavailable']);
    expect(pod.logged(/starts on the newest set.* may not "get" it. Grant get and patch/)).toHaveLength(1);
    await web.namespace.putSecret('web', { state: 'second' });
    await expect.poll(web.records).toMatchObject([{ verdict: { passed: true } }]);

    await web.namespace.grant('web', [MAY_KEEP]);
    await pod.caughtUp();
    await expect.poll(() => pod.logged(/kubectl create secret generic certferry-web/)).toHaveLength(1);
    expect((await web.stage.once('check', web.settingsOf('a'))).all).toMatch(/certferry-web does not exist/);
    await web.namespace.call('POST', `${web.namespace.core}/secrets`, { metadata: { name: 'certferry-web' } });
    await pod.caughtUp();
    await expect.poll(pod.warnings).toEqual([]);
    expect(await web.kept()).toContain(btoa('second'));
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

/** A workload whose only pod has proven the first set and kept it, has rejected a bad one, and is gone. */
async function afterFailedCanary(options, settings) {
  const web = await workload(options);
  const canary = await web.start('canary', settings);
  await expect.poll(web.kept).toContain(btoa('first'));
  await web.namespace.putSecret('web', { ...options?.next, state: 'bad' });
  await expect.poll(web.records).toMatchObject([{ verdict: { passed: false } }]);
  await canary.stop();
  const init = async (name, more) => {
    const program = await web.stage.once('init', web.settingsOf(name, { timeout: '20s', ...more }));
    expect(program.code, program.all).toBe(0);
    return Object.assign(program, { state: web.stateOf(name) });
  };
  return { ...web, init };
}

needs('etcd')('the kept set', () => {
  it('starts new pods while the newest set is rejected, and gives way to a corrected one', async () => {
    const web = await afterFailedCanary();
    expect((await web.init('a')).state).toBe('first');
    // The kubelet runs an init container again when it remakes the pod's sandbox.
    expect((await web.init('a')).state).toBe('first');
    const pods = await Promise.all(['a', 'b'].map((name) => web.start(name)));
    for (const pod of pods) await expect.poll(pod.cleared).toMatchObject({ reason: 'CanaryFailed' });
    expect([['a', 'b'].map(web.stateOf), [...web.sick]]).toEqual([['first', 'first'], ['canary']]);

    await web.setKept(null);
    await pods[1].get('/refresh', { method: 'POST' });
    await expect.poll(web.kept).toContain(btoa('first'));

    await web.namespace.putSecret('web', { state: 'good' });
    await expect.poll(web.kept).toContain(btoa('good'));
    expect(await web.kept()).not.toContain(btoa('first'));
    expect((await web.init('c')).state).toBe('good');
  });

  it('starts a new pod while the newest set is on trial, or is refused', async () => {
    const web = await workload({ fields: { ...tlsFields(issue()), state: 'first' } });
    await web.start('canary', { trial: '1h' });
    await expect.poll(web.kept).toContain(btoa('first'));
    await web.namespace.putSecret('web', { ...tlsFields(issue()), state: 'second' });
    await expect.poll(web.records).toHaveLength(1);
    await web.stage.once('init', web.settingsOf('a'));
    await web.namespace.putSecret('web', { ...tlsFields(issue()), 'tls.key': issue().key, state: 'third' });
    const { code } = await web.stage.once('init', web.settingsOf('b'));
    expect([code, web.stateOf('a'), web.stateOf('b')]).toEqual([0, 'first', 'first']);
  });

  const root = newCa();
  it.each([
    ['refuse', { issuer: root, key: newKey('rsa', { modulusLength: 512 }) }, 'first'],
    ['hold', { issuer: newCa('other') }, 'first'],
    ['would take', { issuer: root }, 'second'],
  ])(
    'judges a set that pods with the kept one %s as they do, though the Lease says nothing',
    async (_, next, state) => {
      const web = await workload({ fields: { ...tlsFields(issue({ issuer: root }), root), state: 'first' } });
      const old = await web.start('old');
      await expect.poll(web.kept).toContain(btoa('first'));
      await old.stop();
      await web.namespace.putSecret('web', { ...tlsFields(issue(next), root), state: 'second' });
      const { code } = await web.stage.once('init', web.settingsOf('a'));
      expect([code, web.stateOf('a'), await web.records()]).toEqual([0, state, []]);
    },
  );

  it('is not used for a set that nobody has doubted, nor once its source is deleted', async () => {
    const web = await workload();
    const old = await web.start('old');
    await expect.poll(web.kept).toContain(btoa('first'));
    await old.stop();
    await web.namespace.call('DELETE', `${web.namespace.core}/secrets/web`);
    const { code, all } = await web.stage.once('init', web.settingsOf('a', { timeout: '2s' }));
    expect([code, all]).toEqual([1, expect.stringMatching(/does not exist/)]);
    await web.namespace.putSecret('web', { state: 'second' });
    await web.start('b');
    await expect.poll(web.kept).toContain(btoa('second'));
    expect(await web.records()).toEqual([]);
  });

  it('gets the checks of any source, and what fails them is passed over with a warning', async () => {
    const [first, next] = [issue({ names: ['old.example.com'] }), issue({ names: ['new.example.com'] })];
    const web = await afterFailedCanary({ fields: { ...tlsFields(first), state: 'first' }, next: tlsFields(next) });
    const expectPassedOver = async (name, cause, settings) => {
      const { state, all } = await web.init(name, settings);
      expect([state, all]).toEqual(['bad', expect.stringMatching(cause)]);
    };
    await expectPassedOver('a', /certferry-web is refused.*new.example.com/, { expectNames: 'new.example.com' });
    const kept = await web.kept();
    await web.setKept(kept.replace(btoa(first.key), btoa(next.key)));
    await expectPassedOver('b', /certferry-web is refused.*key/);
    await web.setKept(kept.replace('"state"', '"../state"'));
    await expectPassedOver('c', /certferry-web is refused/);
    await web.setKept(kept.slice(0, -9));
    await expectPassedOver('d', /certferry-web holds is damaged/);
  });

  it('holds no earlier set once the proven one does not fit', async () => {
    const web = await workload();
    const pod = await web.start('a');
    await expect.poll(web.kept).toContain(btoa('first'));
    await web.namespace.putSecret('web', { state: 'second', large: 'x'.repeat(900_000) });
    await expect.poll(pod.warnings).toEqual(['KeptSetUnavailable']);
    expect(await web.kept()).toBe('');
  });
});

needs('etcd', 'moto_server')('the kept set of an AWS source', () => {
  it.each([
    ['aws-sm://prod/state', (account, value) => account.put('prod/state', value)],
    ['aws-ssm:///prod/state', (account, value) => account.putParameter('/prod/state', value)],
  ])('is the version of %s, and never its value', async (source, put) => {
    const web = await workload();
    const account = await awsAccount(inject('moto'));
    Object.assign(web.stage.env, account.keys, { AWS_ENDPOINT_URL: inject('moto'), AWS_REGION: 'us-east-1' });
    const good = secretValue();
    await put(account, good);
    const canary = await web.start('canary', { source, pollInterval: '200ms' });
    await expect.poll(web.kept).toContain(source);
    expect(JSON.parse(await web.kept()).sources).toEqual([{ reference: source, version: expect.any(String) }]);
    await put(account, 'bad');
    await expect.poll(web.records).toMatchObject([{ verdict: { passed: false } }]);
    await canary.stop();
    await web.stage.once('init', web.settingsOf('new', { source }));
    expect(web.stateOf('new')).toBe(good);
  });
});

needs('etcd', 'helm')('the Lease and the kept Secret', () => {
  it('keep what they hold through helm upgrade', async () => {
    const web = await workload({ hasLease: false, keeps: false });
    const upgrade = (trial) => {
      const values = `certferry.settings.canary=web,certferry.settings.trial=${trial}`;
      const args = ['--kubeconfig', web.admin, 'upgrade', '--install', 'shop', 'charts/example', '--set', values];
      return output(tool('helm'), args, { cwd: ROOT, env: { HOME: web.stage.path() } });
    };
    await upgrade('5s');
    const annotations = { 'certferry/canary': '[{"counter":1}]' };
    await web.namespace.call('PATCH', `${web.leases}/web`, { metadata: { annotations } });
    await web.setKept('{}');
    await upgrade('6s');
    expect([await web.records(), await web.kept()]).toEqual([[{ counter: 1 }], '{}']);
  });
});

// `certferry refresh-mounts` against the real API server, with the chart's rights and no others.
import { expect, inject, it } from 'vitest';
import { needs } from '../../support/needs.ts';
import { reply } from '../../support/proxy.ts';
import { MOUNTS_VERSION, mountingPod, refresherAccount, startRefresher } from '../../support/refresh-mounts.ts';
import { newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

async function refresherScene({ servesAll = false } = {}) {
  const [stage, cluster] = [scene(), inject('cluster')];
  const namespace = await newNamespace(cluster);
  await namespace.account([], 'default');
  const { account, args } = await refresherAccount(cluster, servesAll ? [] : [namespace.name]);
  const proxy = await stage.proxy(cluster.server, { ca: cluster.ca });
  stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), { ...account, server: proxy.url, ca: proxy.ca });
  const pods = `${namespace.core}/pods`;
  return {
    stage,
    namespace,
    proxy,
    start: () => startRefresher((flags) => stage.spawn('refresh-mounts', { args: flags }), args),
    addPod: (name, annotations) => namespace.call('POST', pods, mountingPod(name, annotations)),
    annotationsOf: async (name) => (await namespace.call('GET', `${pods}/${name}`)).metadata.annotations,
    marks: async () =>
      (await namespace.call('GET', pods)).items.map(({ metadata }) => metadata.annotations[MOUNTS_VERSION]),
  };
}

needs('kube-apiserver', 'helm')('refresh-mounts', () => {
  it('annotates a pod when its Secret or ConfigMap is made, changed or deleted, and asks only for metadata', async () => {
    const { namespace, proxy, start, addPod, marks } = await refresherScene({ servesAll: true });
    await namespace.putSecret('web-tls', { a: secretValue() });
    await addPod('early');
    const refresher = await start();
    await refresher.ready();
    await addPod('late', { ca: 'configmap://roots?optional' });
    await expect.poll(() => refresher.metric('pods')).toBeGreaterThanOrEqual(2);
    expect(await marks()).toEqual([undefined, undefined]);

    const changed = await namespace.putSecret('web-tls', { a: secretValue() });
    await expect.poll(marks).toEqual([changed, changed]);
    const made = await namespace.putConfigMap('roots', { a: '1' });
    await expect.poll(marks).toEqual([changed, made]);
    await namespace.deleteSecret('web-tls');
    await expect.poll(async () => (await marks()).map((mark) => Number(mark) > Number(made))).toEqual([true, true]);

    const ofSources = proxy.requests.filter(({ url }) => /\/(secrets|configmaps)/.test(url));
    expect(ofSources).toHaveLength(4);
    for (const { headers } of ofSources) expect(headers.accept).toMatch(/^[^,]*as=PartialObjectMetadata[^,]*$/);
  });

  it('writes once for each pod and change with three replicas, and leaves the annotation of fleet alone', async () => {
    const { namespace, start, addPod, marks, annotationsOf } = await refresherScene();
    for (let index = 0; index < 10; index++) await addPod(`web-${index}`);
    const refreshed = { 'certferry/refreshed-at': '2030-01-01T00:00:00.000Z' };
    await namespace.call('PATCH', `${namespace.core}/pods/web-0`, { metadata: { annotations: refreshed } });
    const replicas = await Promise.all([start(), start(), start()]);
    await Promise.all(replicas.map(({ ready }) => ready()));
    const total = async (name) =>
      (await Promise.all(replicas.map(({ metric }) => metric(name)))).reduce((a, b) => a + b);
    for (const round of [1, 2]) {
      const version = await namespace.putSecret('web-tls', { a: secretValue() });
      await expect.poll(marks).toEqual(Array(10).fill(version));
      await expect.poll(() => total('pending_pods')).toBe(0);
      expect(await total('writes_total{result="written"}')).toBe(10 * round);
    }
    expect(await total('writes_total{result="failed"}')).toBe(0);
    expect(await annotationsOf('web-0')).toMatchObject(refreshed);
  });

  it('resumes a watch that was cut, and lists again only when its version has expired', async () => {
    const { namespace, proxy, start, addPod, marks } = await refresherScene();
    await namespace.putSecret('same', { a: '1' });
    await addPod('changed');
    await addPod('same', { volume: '', source: 'secret://same' });
    const refresher = await start();
    await refresher.ready();

    proxy.cut();
    const first = await namespace.putSecret('web-tls', { a: secretValue() });
    await expect.poll(marks).toEqual([first, undefined]);
    expect(proxy.seen('list')).toHaveLength(3);

    let second;
    proxy.fault = async ({ action, url }, response) => {
      if (second || action !== 'watch' || !url.includes('/secrets')) return false;
      second = await namespace.putSecret('web-tls', { a: secretValue() });
      return reply(response, 200, `${JSON.stringify({ type: 'ERROR', object: { code: 410 } })}\n`);
    };
    proxy.cut();
    await expect.poll(async () => second !== undefined && (await marks())[0] === second).toBe(true);
    expect([proxy.seen('list').length, (await marks())[1]]).toEqual([4, undefined]);
  });

  it('is not ready while it may not list Secrets, and says what to grant', async () => {
    const { namespace, proxy, start } = await refresherScene();
    proxy.fault = ({ url }, response) => url.includes('/secrets') && reply(response, 403);
    const refresher = await start();
    await expect.poll(() => refresher.program.stdout).toContain(`Grant list and watch on secrets in ${namespace.name}`);
    expect([(await refresher.get('/readyz')).status, await refresher.metric('watching')]).toEqual([503, 0]);
    proxy.fault = undefined;
    await refresher.ready();
    refresher.program.child.kill('SIGTERM');
    expect(await refresher.program.exited).toBe(0);
  });
});

it.each([
  ['Shop', /--namespaces: "Shop" cannot be a namespace/],
  [',', /--namespaces: it names no namespace/],
])('refuses the namespaces %j', async (names, message) => {
  const result = await scene().once('refresh-mounts', { args: ['--namespaces', names] });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

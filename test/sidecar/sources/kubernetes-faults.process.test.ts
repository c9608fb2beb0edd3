import { expect, it } from 'vitest';
import { startApiServer } from '../../support/api-server.ts';
import { mayRead } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { freePort } from '../../support/processes.ts';
import { reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const source = 'secret://web-tls';
const junk = secretValue();
const event = (type, object) => `${JSON.stringify({ type, object })}\n`;
const secret = (name, data) => ({ metadata: { name, resourceVersion: '1' }, data });

async function started(settings, options) {
  const place = await kubeScene(options);
  const put = async () => {
    const value = secretValue();
    await place.namespace.putSecret('web-tls', { value });
    return { value };
  };
  const first = await put();
  const sidecar = await place.stage.run({ source, ...settings });
  await sidecar.settled();
  await expect.poll(() => place.proxy.seen('watch').length).toBeGreaterThan(0);
  return { ...place, sidecar, put, first };
}

needs('kube-apiserver')('a faulty way to the API server', () => {
  it('gets a change past a watch that is silent for ever', async () => {
    const { stage, proxy, sidecar, put } = await started({ resyncInterval: '1s' });
    proxy.fault = ({ action }, response) => action === 'watch' && (response.flushHeaders(), true);
    proxy.cut();
    for (let round = 0; round < 2; round++) await expect.poll(stage.files).toEqual(await put());
    expect(await sidecar.error()).toBe('');
  });

  it('connects a source that comes after a hundred that get no answer, before any of those gives up', async () => {
    const { stage, namespace, proxy } = await kubeScene();
    await namespace.putSecret('web-tls', { a: 'b' });
    proxy.fault = ({ url }) => url.includes('stalled');
    const stalled = Array.from({ length: 100 }, (_, index) => [`s${index}`, { source: `secret://stalled-${index}` }]);
    const sidecar = await stage.run({ config: stage.config({ ...Object.fromEntries(stalled), web: { source } }) });
    await expect.poll(() => sidecar.logged(/^wrote|no answer/)[0]).toMatchObject({ bundle: 'web' });
    expect(stage.files('web')).toEqual({ a: 'b' });
  });

  it('does not count a silent watch as contact', async () => {
    const { proxy, sidecar } = await started();
    const lastContact = async () => Date.parse((await sidecar.bundle()).sources[0].lastContact);
    proxy.fault = ({ action }, response) => action === 'watch' && (response.flushHeaders(), true);
    sidecar.child.kill('SIGHUP');
    await expect.poll(() => proxy.seen('watch')).toHaveLength(2);
    await sidecar.settled();
    expect(await lastContact()).toBeLessThanOrEqual(proxy.seen('list')[1].at);
  });

  it.each([
    ['410 as a status', 'watch', (response) => reply(response, 410, { message: junk }), /^$/],
    [
      '410 as an event',
      'watch',
      (response) => reply(response, 200, event('ERROR', { code: 410, message: junk })),
      /^$/,
    ],
    ['a stream that closes at once', 'watch', (response) => reply(response, 200), /^$/],
    [
      '500 as an event',
      'watch',
      (response) => reply(response, 200, event('ERROR', { code: 500, message: junk })),
      /answered 500/,
    ],
    [
      'a garbled event',
      'watch',
      (response) => reply(response, 200, `{"type":"MODIFIED","object":${junk}\n`),
      /garbled/,
    ],
    [
      "another Secret's event",
      'watch',
      (response) => reply(response, 200, event('MODIFIED', secret('other', { value: 'eA==' }))),
      /garbled/,
    ],
    [
      'an endless event',
      'watch',
      (response) => reply(response, 200, junk.repeat(300_000)),
      /over the limit of 4194304 bytes/,
    ],
    ['500', 'list', (response) => reply(response, 500, junk), /answered 500/],
    ['a list that is not JSON', 'list', (response) => reply(response, 200, `<html>${junk}`), /garbled/],
    [
      'a list with no items',
      'list',
      (response) => reply(response, 200, { metadata: { resourceVersion: '1' } }),
      /garbled/,
    ],
    [
      'a value that is not base64',
      'list',
      (response) => reply(response, 200, { ...secret(), items: [secret('web-tls', { value: `${junk}!` })] }),
      /garbled/,
    ],
    ['a cut connection', 'list', (response) => response.destroy(), /unreachable/],
  ])('backs off and recovers from %s', async (_, faulty, respond, error) => {
    const { stage, proxy, sidecar, put, first } = await started();
    const before = proxy.seen(faulty).length;
    proxy.fault = ({ action }, response) => action === faulty && respond(response);
    sidecar.child.kill('SIGHUP');
    await expect.poll(() => proxy.seen(faulty).length).toBeGreaterThanOrEqual(before + 2);
    await expect.poll(() => sidecar.error()).toMatch(error);
    const [one, two] = proxy.seen(faulty).slice(before);
    expect(two.at - one.at).toBeGreaterThan(450);
    expect(stage.files()).toEqual(first);

    proxy.fault = undefined;
    await expect.poll(stage.files).toEqual(await put());
    await expect.poll(() => sidecar.error()).toBe('');
  });

  it('obeys Retry-After', async () => {
    const { proxy, sidecar } = await started();
    proxy.fault = (_, response) => reply(response, 429, '', { 'retry-after': '2' });
    sidecar.child.kill('SIGHUP');
    await expect.poll(() => proxy.seen('list').length).toBe(3);
    const [, one, two] = proxy.seen('list');
    expect(two.at - one.at).toBeGreaterThan(2000);
  });

  it('carries on when the token and the cluster CA are replaced', async () => {
    const { stage, namespace, account, proxy, put, connectAs } = await started();
    const { token } = await namespace.account([mayRead('secrets', 'web-tls')], 'next');
    proxy.fault = ({ headers }, response) => headers.authorization.endsWith(account.token) && reply(response, 401);
    proxy.replaceCa();
    connectAs({ token });
    proxy.cut();
    await expect.poll(stage.files).toEqual(await put());
  });

  it('learns of a deletion that happened while it was cut off', async () => {
    const { stage, namespace, proxy, sidecar, put, first } = await started();
    proxy.fault = (_, response) => response.destroy();
    proxy.cut();
    await namespace.deleteSecret('web-tls');
    proxy.fault = undefined;
    await expect.poll(() => sidecar.error()).toMatch(/was deleted/);
    expect(stage.files()).toEqual(first);
    await expect.poll(stage.files).toEqual(await put());
  });

  it('is ready with the files that it finds, while the server is unreachable', async () => {
    const { stage, proxy, sidecar, first } = await started();
    await sidecar.stop();
    proxy.close();
    const next = await stage.run({ source });
    await expect.poll(() => next.error()).toMatch(/unreachable/);
    expect([(await next.get('/readyz')).code, (await next.get('/healthz')).code]).toEqual([200, 200]);
    expect(stage.files()).toEqual(first);
  });

  it('retries during init, and hints at a mesh proxy if it never gets through', async () => {
    const { stage, namespace, proxy, connectAs } = await kubeScene();
    await namespace.putSecret('web-tls', { a: 'b' });
    proxy.fault = (_, response) => proxy.requests.length === 1 && response.destroy();
    expect((await stage.once('init', { source })).code).toBe(0);

    connectAs({ server: `https://127.0.0.1:${await freePort()}` });
    const { code, stdout } = await stage.once('init', { source, timeout: '1500ms' });
    expect(stdout).toMatch(/giving up: .*service mesh, the proxy must start first/);
    expect(code).toBe(1);
  });

  it('outlives a restart of the real API server', async () => {
    const api = await startApiServer();
    try {
      const { stage, sidecar, put } = await started({ resyncInterval: '4s' }, { cluster: api.cluster });
      await api.halt();
      await expect.poll(() => sidecar.error()).toMatch(/unreachable/);
      await api.resume();
      await expect.poll(stage.files).toEqual(await put());
    } finally {
      await api.stop();
    }
  });
});

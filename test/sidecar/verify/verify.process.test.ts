import { once } from 'node:events';
import fs from 'node:fs';
import { createSecureContext, createServer } from 'node:tls';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { recipe, settingsIn } from '../../support/docs.ts';
import { servedSerial } from '../../support/handshake.ts';
import { freePort } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';

async function serving(options) {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  await stage.once('init', { source: source.reference });
  const app = await stage.app({ dir: stage.dir, ...options });
  const sidecar = await stage.run({
    source: source.reference,
    process: app.title,
    verifyAddress: `127.0.0.1:${app.port}`,
  });
  await sidecar.settled();
  const leaf = issue();
  source.set(tlsFields(leaf));
  await expect.poll(app.signals).toBe(1);
  return { app, sidecar, leaf };
}

async function tlsServer(stage, options) {
  const server = createServer(options, (socket) => socket.on('error', () => {}).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close());
  return Object.assign(server, { at: `127.0.0.1:${server.address().port}` });
}

it.each(['TLSv1.2', 'TLSv1.3'])('verifies a %s server that demands a client certificate', async (maxVersion) => {
  const { app, sidecar, leaf } = await serving({
    tls: { maxVersion, requestCert: true, rejectUnauthorized: true, ca: newCa().cert },
  });
  await expect
    .poll(() => sidecar.bundle())
    .toMatchObject({ stage: 'verified', certificates: [{ serial: leaf.serial }] });
  expect(app.signals()).toBe(1);
});

it('repeats a reload that was ignored, and stays ready meanwhile', async () => {
  const { app, sidecar, leaf } = await serving({ ignore: 1 });
  await expect
    .poll(() => sidecar.bundle())
    .toMatchObject({ stage: 'notified', settled: false, error: expect.stringMatching(/another certificate/) });
  expect((await sidecar.get('/readyz')).code).toBe(200);
  await sidecar.settled();
  expect([app.signals(), await servedSerial(app.port)]).toEqual([2, leaf.serial]);
});

it('only waits while the connection is refused', async () => {
  const stage = scene();
  const [port, hook] = [await freePort(), await stage.server()];
  const sidecar = await stage.run({
    source: stage.folder(tlsFields(issue())).reference,
    reloadUrl: hook.url,
    verifyAddress: `:${port}`,
  });
  await expect.poll(() => sidecar.error()).toMatch(/does not serve the new leaf yet: nothing listens there/);
  await stage.app({ dir: stage.dir, port });
  await sidecar.settled();
  expect(hook.calls).toHaveLength(1);
});

it('is not satisfied while some answers still carry the old leaf, and asks for the server name', async () => {
  const stage = scene();
  const [old, fresh] = [issue(), issue()];
  let [calls, mixed] = [0, true];
  const SNICallback = (name, done) =>
    done(null, createSecureContext(name !== 'web.test' || (++calls % 3 === 0 && mixed) ? old : fresh));
  const server = await tlsServer(stage, { cert: old.cert, key: old.key, SNICallback });
  const sidecar = await stage.run({
    source: stage.folder(tlsFields(fresh)).reference,
    verifyAddress: server.at,
    verifyServerName: 'web.test',
  });
  await expect.poll(() => calls).toBeGreaterThan(6);
  expect((await sidecar.bundle()).stage).toBe('written');
  mixed = false;
  await expect.poll(async () => (await sidecar.bundle()).stage).toBe('verified');
});

it('serves the Envoy recipe: a watcher of the folder sees each swap as a move, and needs no notifier', async () => {
  const stage = scene();
  const [first, second] = [issue(), issue()];
  const source = stage.folder(tlsFields(first));
  const server = await tlsServer(stage, { cert: first.cert, key: first.key });
  const sidecar = await stage.run({
    ...settingsIn(recipe('Envoy')),
    source: source.reference,
    verifyAddress: server.at,
  });
  await sidecar.settled();
  const watcher = fs.watch(stage.dir, (event, name) => {
    if (event === 'rename' && name === '..data')
      server.setSecureContext({ cert: stage.files()['tls.crt'], key: stage.files()['tls.key'] });
  });
  stage.after(() => watcher.close());
  source.set(tlsFields(second));
  await expect
    .poll(() => sidecar.bundle())
    .toMatchObject({ stage: 'verified', certificates: [{ serial: second.serial }] });
});

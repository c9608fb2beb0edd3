// One port that presents the new leaf to some clients, and the old one to others.
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { scene } from '../../support/scene.ts';

/** Each worker takes a connection in turn. A hook reloads all of them but the last, which `heal` reloads. */
async function sidecarOver(fields, count, optionsOf) {
  const stage = scene();
  const source = stage.folder(fields);
  const workerOf = (files) => {
    const options = { cert: files['tls.crt'], key: files['tls.key'], ...optionsOf(files) };
    return tls.createServer(options, (socket) => socket.on('error', () => {}).end());
  };
  const workers = Array.from({ length: count }, () => workerOf(fields));
  let turn = 0;
  const server = net.createServer((socket) => workers[turn++ % count].emit('connection', socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close());
  const reload = (upTo) => workers.fill(workerOf(stage.files()), 0, upTo);
  const hook = await stage.server((_, response) => (reload(Math.max(1, count - 1)), response.end()));
  const verifyAddress = `:${server.address().port}`;
  const sidecar = await stage.run({ source: source.reference, reloadUrl: hook.url, verifyAddress });
  await sidecar.settled();
  const heal = () => reload(count);
  return { source, sidecar, heal, timesVerified: () => sidecar.logged(/serves the new leaf/).length };
}

it('is not verified while another name of the leaf gets the old one', async () => {
  const names = ['web.test', 'admin.test'];
  const old = issue({ names });
  const SNICallback = (name, done) => done(null, name === 'admin.test' ? tls.createSecureContext(old) : undefined);
  const { source, sidecar, timesVerified } = await sidecarOver(tlsFields(old), 1, () => ({ SNICallback }));
  source.set(tlsFields(issue({ names })));
  await expect.poll(async () => timesVerified() > 1 || (await sidecar.error())).toBeTruthy();
  expect([timesVerified(), await sidecar.error()]).toEqual([1, expect.stringMatching(/for the name admin.test/)]);
});

it('is not verified while one worker of twelve keeps the old leaf', async () => {
  const { source, sidecar, heal, timesVerified } = await sidecarOver(tlsFields(issue()), 12, () => ({}));
  source.set(tlsFields(issue()));
  await expect
    .poll(async () => timesVerified() > 1 || (await sidecar.unmet()).Verified === 'ListenerNotReloaded')
    .toBe(true);
  expect(timesVerified()).toBe(1);
  heal();
  await sidecar.caughtUp();
  expect(timesVerified()).toBe(2);
});

it('is not verified while one worker of twelve keeps the old CAs', async () => {
  const [leaf, oldRoot] = [issue(), newCa('old')];
  const trusting = (files) => ({ ca: files['ca.crt'], requestCert: true, rejectUnauthorized: false });
  const { source, sidecar, timesVerified } = await sidecarOver(tlsFields(leaf, oldRoot), 12, trusting);
  source.set(tlsFields(leaf, { cert: oldRoot.cert + newCa('new').cert }));
  await expect
    .poll(async () => timesVerified() > 1 || (await sidecar.unmet()).Verified === 'OldCasAccepted')
    .toBe(true);
  expect(timesVerified()).toBe(1);
});

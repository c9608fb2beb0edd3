import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { scene } from '../../support/scene.ts';

const root = newCa();
const intermediate = newCa('issuing', { issuer: root });
const reissued = newCa('issuing', { issuer: root, key: intermediate.key });
const leaf = issue({ issuer: intermediate });
const chainOf = (...certificates) => certificates.map(({ cert }) => cert).join('');

async function presenting(certificates, fields, { tls, ...settings } = {}) {
  const stage = scene();
  const contextOf = (chain) => ({ cert: chainOf(...chain), key: chain[0].key, ...tls });
  const server = createServer(contextOf(certificates), (socket) => socket.on('error', () => {}).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close());
  const all = { source: stage.folder(fields).reference, verifyAddress: `:${server.address().port}`, ...settings };
  return {
    stage,
    run: (more) => stage.run({ ...all, ...more }),
    present: (chain) => server.setSecureContext(contextOf(chain)),
  };
}

const withChain = (...chain) => ({ 'tls.crt': chainOf(leaf, ...chain), 'tls.key': leaf.key });
const DEMANDING = { maxVersion: 'TLSv1.2', requestCert: true, rejectUnauthorized: true };

it.each([
  ['the whole chain', [intermediate, root], [intermediate, root], []],
  ['the chain without its root', [intermediate, root], [intermediate], []],
  ['the chain and a root that the volume lacks', [intermediate], [intermediate, root], []],
  ['the leaf alone, with a warning', [intermediate], [], ['ChainNotServed']],
  ['the chain, from a TLS 1.2 server that demands a client certificate', [intermediate], [intermediate], [], DEMANDING],
])('verifies %s', async (_, stored, served, warnings, tls) => {
  const sidecar = await (await presenting([leaf, ...served], withChain(...stored), { tls })).run();
  await sidecar.settled();
  expect([(await sidecar.bundle()).stage, await sidecar.warnings()]).toEqual(['verified', warnings]);
});

it.each([
  ['the old intermediate', [reissued], [intermediate]],
  ['an intermediate of another issuer', [intermediate], [newCa('other', { issuer: root })]],
  ['an intermediate that the volume has dropped', [], [intermediate]],
])('does not verify the new leaf with %s', async (_, stored, served) => {
  const { run, present } = await presenting([leaf, ...served], withChain(...stored));
  const sidecar = await run();
  await sidecar.behind({ Verified: 'OtherChainServed' });
  present([leaf, ...stored]);
  await sidecar.settled();
  expect(await sidecar.warnings()).toEqual([]);
});

it('notices within a resync that the application has gone back to an older leaf, and reloads it', async () => {
  const { stage, run, present } = await presenting([leaf], withChain());
  const hook = await stage.server();
  const sidecar = await run({ resyncInterval: '1s', reloadUrl: hook.url });
  await sidecar.settled();
  present([issue()]);
  await sidecar.behind({ Verified: 'OtherLeafServed' });
  await expect.poll(() => hook.calls.length).toBeGreaterThan(1);
});

it('verifies a pair under any names', async () => {
  const sidecar = await (await presenting([leaf], { 'server.crt': leaf.cert, 'server.key': leaf.key })).run();
  await sidecar.settled();
  expect(await sidecar.bundle()).toMatchObject({
    stage: 'verified',
    evidence: [{ kind: 'handshake', result: 'new', files: ['server.crt', 'server.key'] }],
  });
});

it('exempts only a bundle with no private key that inherits VERIFY_ADDRESS', async () => {
  const { stage, run } = await presenting([leaf], { 'ca.crt': root.cert });
  const unknown = stage.folder({ identity: leaf.key }, 'unknown').reference;
  const sidecar = await run({
    config: stage.config({ inherits: {}, own: { verifyAddress: ':1' }, keyed: { source: unknown } }),
  });
  await sidecar.settled('inherits');
  for (const name of ['own', 'keyed']) await sidecar.behind({ Verified: 'NoLeafToVerify' }, name);
  expect((await sidecar.bundle('inherits')).conditions.map(({ type }) => type)).toEqual([
    'Read',
    'Accepted',
    'Written',
  ]);
});

it('still knows the leaf under RENAME when the state file is lost', async () => {
  const { stage, run, present } = await presenting([leaf], tlsFields(leaf), { rename: 'tls.crt=server.crt' });
  const first = await run();
  await first.settled();
  await first.stop();
  fs.rmSync(join(stage.dir, '..state/state.json'));
  const other = issue();
  present([other]);
  const second = await run();
  await second.behind({ Verified: 'OtherLeafServed' });
  expect((await second.bundle()).certificates).toMatchObject([
    { kind: 'leaf', serial: leaf.serial },
    { kind: 'served', serial: other.serial },
  ]);
});

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../../src/lib/clock.ts';
import { openGate } from '../../../src/sidecar/gates/upstream-gate.ts';
import { issue, newCa } from '../../support/certs.ts';
import { freePort, until } from '../../support/processes.ts';
import { specOf } from '../../support/specs.ts';
import { recordingLog } from '../../support/virtual-clock.ts';

const [trusted, stranger] = [newCa('trusted'), newCa('stranger')];
let sets = 0;

function setOf(issuer, cas = [trusted]) {
  const leaf = issue({ name: issuer.name, issuer });
  const parsed = (list) => () => list.map(({ cert }) => new X509Certificate(cert));
  const leaves = () => [{ chain: parsed([leaf])(), key: () => Buffer.from(leaf.key) }];
  return { digest: String(++sets), leaves, cas: parsed(cas) };
}

const rootsOf = (...cas) => ({ ...setOf(trusted, cas), leaves: () => [] });

async function serve({ status = () => 200, names, ...options } = {}) {
  const { cert, key } = issue({ issuer: trusted, names });
  const server = createServer({ cert, key, ca: trusted.cert, requestCert: true, ...options }, (request, response) =>
    response.writeHead(status(request.socket)).end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

function gateFor(tryUpstream, ...otherBundles) {
  const dependencies = { clock: systemClock, random: Math.random, log: recordingLog() };
  const spec = specOf({ source: 'secret://a', tryUpstream });
  const gate = openGate({ spec, dependencies, otherBundles: () => otherBundles, wake() {} });
  onTestFinished(() => gate.stop());
  const answer = (candidate, present) =>
    until('a verdict', () => {
      const verdict = gate.admit({ candidate, present });
      return verdict.reason !== 'TryingUpstream' && verdict;
    });
  return { gate, answer };
}

const waits = (reason) => ({ status: 'False', reason, mayWrite: false, keepsRetiringCas: true });
const goes = { status: 'True', mayWrite: true, warnings: [] };

it.each([
  ['hangs up on a client under TLS 1.3', {}],
  ['hangs up on a client under TLS 1.2', { maxVersion: 'TLSv1.2' }],
  ['has a name that the application does not check', { names: ['db.example.com'] }],
])('tells a good set from a bad one at a server that %s', async (_, options) => {
  const { answer } = gateFor(await serve(options));
  const present = setOf(trusted);
  expect(await answer(setOf(stranger), present)).toMatchObject({ mayWrite: false });
  expect(await answer(setOf(trusted, [stranger]), present)).toMatchObject(waits('UpstreamRefused'));
  expect(await answer(setOf(trusted), present)).toMatchObject(goes);
});

it("trusts the CAs of the pod's other bundles when it tries a leaf", async () => {
  const { answer } = gateFor(await serve(), rootsOf(trusted));
  const present = setOf(trusted, []);
  expect(await answer(setOf(stranger, []), present)).toMatchObject(waits('UpstreamRefused'));
  expect(await answer(setOf(trusted, []), present)).toMatchObject(goes);
});

it("presents the pod's leaf when it tries a bundle of CAs", async () => {
  const { answer } = gateFor(await serve(), setOf(trusted, []));
  expect(await answer(rootsOf(stranger), rootsOf(trusted))).toMatchObject(waits('UpstreamRefused'));
  expect(await answer(rootsOf(trusted, stranger), rootsOf(trusted))).toMatchObject(goes);
});

it('waits for a server that is down or failing, and shows nothing of its URL', async () => {
  const failing = `https://${await serve({ status: () => 503 })}/?token=hunter2`;
  for (const upstream of [`127.0.0.1:${await freePort()}`, failing]) {
    const verdict = await gateFor(`https://${await serve()} ${upstream}`).answer(setOf(trusted), setOf(trusted));
    expect(verdict).toMatchObject(waits('UpstreamUnreachable'));
    expect(verdict.message).not.toContain('hunter2');
  }
});

it('waits while one replica of three refuses', async () => {
  let calls = 0;
  const status = ({ authorized }) => (authorized || ++calls % 3 ? 200 : 403);
  const { answer } = gateFor(`https://${await serve({ status, rejectUnauthorized: false })}`);
  expect(await answer(setOf(stranger), setOf(trusted))).toMatchObject(waits('UpstreamRefused'));
});

it('waits if the present set gets further, though the URL is wrong', async () => {
  const status = ({ authorized }) => (authorized ? 404 : 400);
  const { answer } = gateFor(`https://${await serve({ status, rejectUnauthorized: false })}`);
  expect(await answer(setOf(stranger), setOf(trusted))).toMatchObject(waits('UpstreamRefused'));
});

it('does not wait if the present set is refused too, and warns for as long as the new one stays', async () => {
  const { gate, answer } = gateFor(await serve());
  const [candidate, next] = [setOf(stranger), setOf(trusted)];
  const warned = { ...goes, warnings: [{ reason: 'UpstreamRefusesBoth' }] };
  expect(await answer(candidate, setOf(stranger))).toMatchObject(warned);
  expect(gate.admit({ candidate, present: candidate })).toMatchObject(warned);
  expect(gate.admit({ candidate: next, present: next })).toMatchObject(goes);
});

it('asks nobody about first files or a change beside the certificates, and asks again on a refresh', async () => {
  const { gate, answer } = gateFor(`127.0.0.1:${await freePort()}`);
  const [present, candidate] = [setOf(trusted), setOf(trusted)];
  expect(gate.admit({ candidate }).mayWrite).toBe(true);
  expect(gate.admit({ candidate: { ...present, digest: 'new password' }, present }).mayWrite).toBe(true);
  await answer(candidate, present);
  gate.refresh();
  expect(gate.admit({ candidate, present })).toMatchObject({ status: 'Unknown', mayWrite: false });
});

// `npm run demo`: the real program, a folder as its source, and a small TLS server as the application.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import build, { PROGRAM } from './support/build.ts';
import { issue, newCa, tlsFields } from './support/certs.ts';
import { mount } from './support/folders.ts';
import { servedSerial } from './support/handshake.ts';
import { launch, output, until } from './support/processes.ts';

build();
const root = mkdtempSync(join(tmpdir(), 'certferry-demo-'));
const [source, dir] = [join(root, 'source'), join(root, 'certs')];
const ca = newCa('demo root');
const newLeaf = () => issue({ name: 'demo', issuer: ca });
const env = { CERTFERRY_SOURCE: `file://${source}`, CERTFERRY_DIR: dir, CERTFERRY_LISTEN: 'off' };
const say = (step, result) => console.log(`${step.padEnd(34)}${result}`);

mount(source, tlsFields(newLeaf(), ca));
await output(process.execPath, [PROGRAM, 'init'], { env });

const title = `demo-${process.pid}`;
const server = launch(process.execPath, [join(import.meta.dirname, 'support/app.mjs')], {
  env: { APP: JSON.stringify({ title, dir }) },
});
const { port } = await until('the server', () => server.lines[0]);
const presented = () => servedSerial(port, { ca: ca.cert });
// Finding a process takes Linux's /proc. Elsewhere, kill(1) sends the signal.
const reload =
  process.platform === 'linux'
    ? { CERTFERRY_PROCESS: title }
    : { CERTFERRY_RELOAD_COMMAND: `/bin/kill -HUP ${server.pid}` };
const sidecar = launch(process.execPath, [PROGRAM, 'run'], {
  env: { ...env, ...reload, CERTFERRY_VERIFY_ADDRESS: `127.0.0.1:${port}` },
});
const logged = (start) => sidecar.lines.find(({ msg }) => msg.startsWith(start));

async function rotate(step) {
  // Swaps are at least a second apart.
  await sleep(1100);
  const leaf = newLeaf();
  const started = performance.now();
  mount(source, tlsFields(leaf, ca));
  await until('the new leaf', async () => (await presented()) === leaf.serial, { interval: 2, timeout: 10_000 });
  say(step, `server presents ${await presented()} after ${Math.round(performance.now() - started)} ms`);
}

try {
  await until('certferry', () => logged('the application serves'));
  say('first certificate', `server presents ${await presented()}`);
  for (const round of [1, 2, 3]) await rotate(`rotation ${round}`);

  mount(source, { ...tlsFields(newLeaf(), ca), 'tls.key': newLeaf().key });
  const { msg } = await until('the refusal', () => logged('refused'));
  say('a certificate with the wrong key', `server presents ${await presented()} still`);
  say('', `certferry: ${msg.split('. ')[0]}`);

  await rotate('a good pair again');
  console.log(`\nThe server was never restarted, and was signalled ${server.lines.length - 1} times.`);
} finally {
  await Promise.all([sidecar.stop(), server.stop()]);
  rmSync(root, { recursive: true });
}

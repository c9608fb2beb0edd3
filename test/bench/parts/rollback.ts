// How soon a bad set is undone: one that makes the application unhealthy, and one that nginx refuses.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { X509Certificate } from 'node:crypto';
import { issue, newKey, tlsFields } from '../../support/certs.ts';
import { servedSerial } from '../../support/handshake.ts';
import { NODE } from '../../support/image.ts';
import { uniqueName } from '../../support/kube.ts';
import { freePort, until } from '../../support/processes.ts';
import { SERVERS } from '../../support/servers/index.ts';
import { hasTool, tool } from '../../support/tools.ts';
import { atMost, ca, headline, median, newFields, now, report } from '../rig.ts';

const serialOf = (fields) => new X509Certificate(fields['tls.crt']).serialNumber;

const TRIAL = 10_000;
const bundleOf = async (sidecar) => (await (await sidecar.get('/status')).json()).bundles[0];
const isRejected = async (sidecar) =>
  (await bundleOf(sidecar)).conditions.some(({ reason }) => reason === 'RolledBack');

/** From a failed health check until the application serves the proven leaf again. */
async function unhealthySet(rig) {
  const proven = newFields();
  await rig.namespace.putSecret('rollback', proven);
  const dir = rig.path('volume');
  await rig.certferry('init', { source: 'secret://rollback', dir }).exited;
  const provenFile = readFileSync(join(dir, 'tls.crt'), 'utf8');
  const title = uniqueName('app');
  const app = rig.start(NODE, [join(import.meta.dirname, '../../support/app.mjs')], {
    APP: JSON.stringify({ title, dir }),
  });
  const { port } = await until('the application', () => app.lines[0]);

  // The application is healthy only on the proven leaf. The last answer before the rollback is what fails the trial.
  const provenSerial = serialOf(proven);
  const servesProven = async () => (await servedSerial(port)) === provenSerial;
  let failedAt;
  const health = createServer(async (_, response) => {
    const isHealthy = await servesProven().catch(() => false);
    if (!isHealthy && readFileSync(join(dir, 'tls.crt'), 'utf8') !== provenFile) failedAt = now();
    response.writeHead(isHealthy ? 200 : 500).end();
  });
  // Unreferenced, so that a failure of this part does not keep the benchmark from ending.
  await once(health.listen(0, '127.0.0.1').unref(), 'listening');
  const healthUrl = `http://127.0.0.1:${health.address().port}`;
  const sidecar = await rig.sidecar({ source: 'secret://rollback', dir, process: title, trial: '10s', healthUrl });
  await until('a proven set', async () => (await bundleOf(sidecar)).settled);

  const times = [];
  for (let round = 0; round < (rig.quick ? 2 : 7); round++) {
    failedAt = undefined;
    await rig.rotate('rollback');
    await until('a failed health check', () => failedAt);
    await until('the proven leaf', servesProven, { interval: 5 });
    times.push(now() - failedAt);
    await until('the rejection', () => isRejected(sidecar));
    await sleep(1500);
  }
  health.close();
  const slowest = Math.max(...times);
  headline(
    'failed check to the proven leaf served',
    `${median(times).toFixed(0)} ms, at most ${slowest.toFixed(0)} ms`,
    atMost(slowest, 250, ' ms'),
  );
}

/** From the Secret's write until the pair is rejected and off the disk. Only with `app` is nginx seen to refuse it. */
async function refusedSet(rig, name, settings) {
  const [port, home, proven] = [await freePort(), rig.path('nginx'), newFields()];
  mkdirSync(home);
  const path = (file) => join(home, file);
  await rig.namespace.putSecret(name, proven);
  const told = { pidFile: path('pid'), verifyAddress: `:${port}`, trial: `${TRIAL}ms`, ...settings };
  const sidecar = await rig.sidecar({ source: `secret://${name}`, dir: path('certs'), ...told });
  const [cert, key] = [path('certs/tls.crt'), path('certs/tls.key')];
  const write = (file, text) => rig.file(text, path(file));
  const args = SERVERS.nginx.start({
    port,
    cert,
    key,
    ca: path('certs/ca.crt'),
    path,
    write,
    backend: `127.0.0.1:${port}`,
  });
  // The rig's processes are root in a namespace that has no other user, so nginx could not drop to one.
  const nginx = rig.start('unshare', ['--map-user=65534', '--map-group=65534', tool('nginx'), ...args]);
  try {
    await until('a proven set', async () => (await bundleOf(sidecar)).settled);
    await sleep(1500);
    const weak = issue({ issuer: ca, key: newKey('rsa', { modulusLength: 1024 }) });
    const started = await rig.rotate(name, tlsFields(weak, ca));
    await until('the rejection', () => isRejected(sidecar), { interval: 20 });
    if (readFileSync(cert, 'utf8') !== proven['tls.crt']) throw new Error('the proven leaf is not back');
    return (now() - started) / 1000;
  } finally {
    // Killed, it would leave its workers behind.
    await nginx.stop();
  }
}

export default async function rollback(rig) {
  await unhealthySet(rig);
  if (!hasTool('nginx')) return report('a pair that nginx refuses', 'skipped: it needs nginx');
  const limit = (2 * TRIAL) / 1000 + 2;
  for (const [name, how, settings] of [
    ['refused', 'with app: nginx', { app: 'nginx' }],
    ['ignored', 'with a bare signal', {}],
  ]) {
    const seconds = await refusedSet(rig, name, settings);
    const what = `a pair that nginx refuses, off the disk for good, ${how} and a trial of ${TRIAL / 1000} s`;
    headline(what, `${seconds.toFixed(1)} s`, atMost(seconds, limit, ' s'));
  }
}

// From the end of a failed trial until the application serves the proven leaf again.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { X509Certificate } from 'node:crypto';
import { servedSerial } from '../../support/handshake.ts';
import { NODE } from '../../support/image.ts';
import { uniqueName } from '../../support/kube.ts';
import { until } from '../../support/processes.ts';
import { atMost, headline, median, newFields, now } from '../rig.ts';

const serialOf = (fields) => new X509Certificate(fields['tls.crt']).serialNumber;

export default async function rollback(rig) {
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
  await until('a proven set', async () => (await (await sidecar.get('/status')).json()).bundles[0].settled);

  const times = [];
  for (let round = 0; round < (rig.quick ? 3 : 11); round++) {
    failedAt = undefined;
    await rig.rotate('rollback');
    await until('a failed health check', () => failedAt);
    await until('the proven leaf', servesProven, { interval: 5 });
    times.push(now() - failedAt);
    await sleep(1500);
  }
  health.close();
  const slowest = Math.max(...times);
  headline(
    'failed trial to the proven leaf served',
    `${median(times).toFixed(0)} ms, at most ${slowest.toFixed(0)} ms`,
    atMost(slowest, 250, ' ms'),
  );
}

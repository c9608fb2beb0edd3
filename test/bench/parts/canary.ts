// CANARY: what one rotation of 50 replicas costs the API server, and what a canary costs an idle sidecar.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/processes.ts';
import { atMost, compare, headline, median, memoryOf, newFields, now, report, settle } from '../rig.ts';

const TRIAL = 2000;
const AT_ONCE = 5;

/** As the API server counted them, by status code. */
async function leasePatches({ call }) {
  const lines = (await call('GET', '/metrics')).match(
    /^apiserver_request_total\{.*resource="leases".*verb="PATCH".*/gm,
  );
  const sum = (pattern) =>
    (lines ?? []).reduce((total, line) => total + pattern.test(line) * line.split(' ').at(-1), 0);
  return { saved: sum(/code="200"/), attempts: sum(/code=/) };
}

/** Starts the replicas of one build, rotates their Secret, and stops them. */
async function rotation(rig, build, name, replicas, healthUrl) {
  const { namespace } = rig;
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases`;
  await namespace.call('POST', leases, { metadata: { name } });
  await namespace.call('POST', `${namespace.core}/secrets`, { metadata: { name: `certferry-${name}` } });
  await namespace.putSecret(name, newFields());

  const settings = { source: `secret://${name}`, healthUrl, trial: `${TRIAL}ms`, build };
  const start = (pod, more) => rig.sidecar({ ...settings, env: { POD_NAME: pod }, ...more });
  const plain = await Promise.all(['a', 'b', 'c'].map((pod) => start(pod)));
  const pods = [];
  while (pods.length < replicas) {
    const names = Array.from({ length: AT_ONCE }, (_, index) => `web-${pods.length + index}`);
    pods.push(...(await Promise.all(names.map((pod) => start(pod, { canary: name })))));
  }
  await (rig.quick ? sleep(5000) : settle());
  const [without, withCanary] = [plain, pods].map((group) => median(group.map(memoryOf)));

  const before = await leasePatches(namespace);
  const fields = newFields();
  const started = await rig.rotate(name, fields);
  const hasIt = ({ dir }) => fs.readFileSync(`${dir}/tls.crt`, 'utf8') === fields['tls.crt'];
  await until('the new set in every replica', () => pods.every(hasIt));
  const seconds = (now() - started) / 1000;
  for (const { get } of pods)
    await until('every trial', async () => (await (await get('/status')).json()).bundles[0].settled);
  const after = await leasePatches(namespace);
  await rig.clear();
  const [saved, attempts] = [after.saved - before.saved, after.attempts - before.attempts];
  return { build, without, withCanary, seconds, saved, attempts };
}

export default async function canary(rig) {
  const replicas = rig.quick ? 10 : 50;
  const health = createServer((_, response) => response.end());
  await once(health.listen(0, '127.0.0.1'), 'listening');
  try {
    const names = rig.builds.map((_, index) => `canary-${index}`);
    await rig.namespace.grant('web', [
      { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'list', 'watch', 'patch'] },
      { resources: ['secrets'], resourceNames: names.map((name) => `certferry-${name}`), verbs: ['get', 'patch'] },
    ]);
    const healthUrl = `http://127.0.0.1:${health.address().port}/`;
    const runs = [];
    for (const [index, build] of rig.builds.entries())
      runs.push(await rotation(rig, build, names[index], replicas, healthUrl));

    const [{ without, withCanary, saved, attempts }] = runs;
    assert.ok(saved >= 2, 'the API server counted neither a claim nor a verdict');
    const ratio = withCanary / without;
    const memory = `${withCanary.toFixed(1)} MiB, ${ratio.toFixed(2)}x without`;
    report('idle memory with a canary', memory, atMost(ratio, 1.15));
    const delays = runs.map(({ build, seconds }) => {
      const beyond = seconds - TRIAL / 1000;
      const figure = `${beyond.toFixed(1)} s after the trial`;
      return { build, value: seconds, figure, verdict: atMost(beyond, 3, ' s') };
    });
    // The canary waits up to half a second, at random, before it claims.
    compare(`a good set reaches ${replicas} replicas`, delays, headline, 1.2);
    report('writes to the Lease in that rotation', String(saved), atMost(saved, 10, ''));
    report('attempts to write', String(attempts), atMost(attempts, 60, ''));
  } finally {
    health.close().closeAllConnections();
    await rig.clear();
  }
}

// CANARY: what one rotation of 50 replicas costs the API server, and what a canary costs an idle sidecar.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/processes.ts';
import { atMost, headline, median, memoryOf, newFields, now, report, settle } from '../rig.ts';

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

export default async function canary(rig) {
  const { namespace } = rig;
  const replicas = rig.quick ? 10 : 50;
  const health = createServer((_, response) => response.end());
  await once(health.listen(0, '127.0.0.1'), 'listening');
  try {
    const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases`;
    await namespace.call('POST', leases, { metadata: { name: 'canary' } });
    const verbs = ['get', 'list', 'watch', 'patch'];
    await namespace.grant('web', [{ apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs }]);
    await namespace.putSecret('canary', newFields());

    const healthUrl = `http://127.0.0.1:${health.address().port}/`;
    const start = (name, more) =>
      rig.sidecar({ source: 'secret://canary', healthUrl, trial: `${TRIAL}ms`, env: { POD_NAME: name }, ...more });
    const plain = await Promise.all(['a', 'b', 'c'].map((name) => start(name)));
    const pods = [];
    while (pods.length < replicas) {
      const names = Array.from({ length: AT_ONCE }, (_, index) => `web-${pods.length + index}`);
      pods.push(...(await Promise.all(names.map((name) => start(name, { canary: 'canary' })))));
    }
    await (rig.quick ? sleep(5000) : settle());
    const [without, withCanary] = [plain, pods].map((group) => median(group.map(memoryOf)));
    const ratio = withCanary / without;
    report(
      'idle memory with a canary',
      `${withCanary.toFixed(1)} MiB, ${ratio.toFixed(2)}x without`,
      atMost(ratio, 1.15),
    );

    const before = await leasePatches(namespace);
    const fields = newFields();
    const started = await rig.rotate('canary', fields);
    const hasIt = ({ dir }) => fs.readFileSync(`${dir}/tls.crt`, 'utf8') === fields['tls.crt'];
    await until('the new set in every replica', () => pods.every(hasIt));
    const beyond = (now() - started - TRIAL) / 1000;
    for (const { get } of pods)
      await until('every trial', async () => (await (await get('/status')).json()).bundles[0].settled);
    const after = await leasePatches(namespace);

    const [saved, attempts] = [after.saved - before.saved, after.attempts - before.attempts];
    assert.ok(saved >= 2, 'the API server counted neither a claim nor a verdict');
    headline(
      `a good set reaches ${replicas} replicas`,
      `${beyond.toFixed(1)} s after the trial`,
      atMost(beyond, 3, ' s'),
    );
    report('writes to the Lease in that rotation', String(saved), atMost(saved, 10, ''));
    report('attempts to write', String(attempts), atMost(attempts, 60, ''));
  } finally {
    health.close().closeAllConnections();
    await rig.clear();
  }
}

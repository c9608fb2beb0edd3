import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn } from '../support/folders.ts';
import { until } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { mib, peakOf } from './footprint.ts';
import { atMost, median, memoryOf, newFields, now, report } from './rig.ts';
import { delaysOf, ms } from './speed.ts';

/** Each bundle has a Secret of its own, and so a watch of its own. */
export async function bundles(rig) {
  const names = Array.from({ length: 2000 }, (_, index) => `team-${index}`);
  for (const name of names) await rig.namespace.putSecret(name, newFields());
  const results = [];
  for (const count of [1, 10, 100, 1000, 2000]) {
    const config = rig.file(
      `bundles:\n${names
        .slice(0, count)
        .map((name) => `  ${name}: { source: secret://${name} }\n`)
        .join('')}`,
    );
    const startUps = [];
    let sidecar;
    while (startUps.length < 5) {
      await rig.clear();
      const started = now();
      sidecar = await rig.sidecar({ config });
      startUps.push(now() - started);
    }
    const startUp = median(startUps);
    await sleep(10_000);
    const delay = median((await delaysOf(rig, names[0], [await rig.timer(join(sidecar.dir, names[0]))], 21))[0]);
    const [first = { delay }] = results;
    results.push({ startUp, delay, memory: memoryOf(sidecar) });
    const figures = `ready in ${ms(startUp)}, ${mib(memoryOf(sidecar))} (peak resident ${mib(peakOf(sidecar))}), one change ${ms(delay)}`;
    report(`${count} bundles`, `${figures}: ${(delay / first.delay).toFixed(2)}x`, atMost(delay / first.delay, 2));
    await rig.clear();
  }
  for (const key of ['startUp', 'memory']) {
    const ratio = results[3][key] / results[2][key];
    report(`  ${key}, 1000 bundles against 100`, `${ratio.toFixed(1)}x`, atMost(ratio, 10));
  }
}

export async function herd(rig) {
  await rig.namespace.putSecret('herd', newFields());
  const proxy = await startProxy(rig.account.server, { ca: rig.account.ca });
  const env = { KUBECONFIG: rig.kubeconfig({ server: proxy.url, ca: proxy.ca }) };
  const sidecars = [];
  while (sidecars.length < 50) sidecars.push(await rig.sidecar({ source: 'secret://herd', env }));
  await rig.api.halt();
  await sleep(5000);
  await rig.api.resume();
  const [back, fields] = [Date.now(), newFields()];
  await rig.namespace.putSecret('herd', fields);
  const converged = () => sidecars.filter(({ dir }) => filesIn(dir)['tls.crt'] === fields['tls.crt']).length;
  await until('the herd', () => converged() === 50, { interval: 100 }).catch(() => {});
  report(
    '50 sidecars, API server restarted',
    `${converged()} converged in ${((Date.now() - back) / 1000).toFixed(1)} s`,
    { met: converged() === 50, target: 'all' },
  );
  // A server that is starting holds some lists and answers them together, so their watches may bunch up.
  for (const action of ['list', 'watch']) {
    const times = proxy
      .seen(action)
      .map(({ at }) => at)
      .slice(-50);
    const busiest = Math.max(
      ...times.map((start) => times.filter((time) => time >= start && time < start + 1000).length),
    );
    report(
      `  the last 50 requests to ${action}`,
      `over ${((times.at(-1) - times[0]) / 1000).toFixed(1)} s, at most ${busiest} in one second`,
    );
  }
  proxy.close();
}

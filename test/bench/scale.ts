import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn } from '../support/folders.ts';
import { until } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { mib, peakOf } from './footprint.ts';
import { atMost, compare, headline, median, memoryOf, newFields, now, report } from './rig.ts';
import { delaysInTurns, ms } from './speed.ts';

const CHART_LIMIT = 384;

/** Starts each build on `names` a few times, and gives its last sidecar with its median time to readiness. */
async function startEach(rig, names) {
  const config = rig.file(`bundles:\n${names.map((name) => `  ${name}: { source: secret://${name} }\n`).join('')}`);
  const [sidecars, times] = [[], rig.builds.map(() => [])];
  for (let round = 0; round < (names.length < 1000 && !rig.quick ? 5 : 1); round++) {
    await rig.clear();
    for (const [index, build] of rig.builds.entries()) {
      const started = now();
      sidecars[index] = await rig.sidecar({ config, build });
      times[index].push(now() - started);
    }
  }
  return sidecars.map((sidecar, index) => ({ sidecar, startUp: median(times[index]) }));
}

/** Each bundle has a Secret of its own, and so a watch of its own. */
export async function bundles(rig) {
  const counts = rig.quick ? [1, 10, 100] : [1, 100, 1000, 2000];
  const names = Array.from({ length: counts.at(-1) }, (_, index) => `team-${index}`);
  for (let from = 0; from < names.length; from += 20)
    await Promise.all(names.slice(from, from + 20).map((name) => rig.namespace.putSecret(name, newFields())));
  const ours = new Map();
  for (const count of counts) {
    const results = await startEach(rig, names.slice(0, count));
    await sleep(10_000);
    const memories = results.map(({ sidecar }) => [memoryOf(sidecar), peakOf(sidecar)]);
    // The others would swap at the same moment.
    const [{ sidecar, startUp }, ...others] = results;
    await Promise.all(others.map((other) => other.sidecar.stop('SIGKILL')));
    const timers = [await rig.timer(join(sidecar.dir, names[0]))];
    const delay = median((await delaysInTurns(rig, [{ secret: names[0], timers }], 11))[0][0]);
    ours.set(count, { startUp, delay, memory: memories[0][0] });

    const title = count === 1 ? '1 bundle' : `${count} bundles`;
    const each = (describe) =>
      rig.builds.map((build, index) => ({ build, ...describe(results[index], memories[index]) }));
    compare(
      `${title}, ready after`,
      each(({ startUp: value }) => ({ value, figure: ms(value) })),
    );
    compare(
      `${title}, memory`,
      each((_, [value, peak]) => ({
        value,
        figure: `${mib(value)}, peak resident ${mib(peak)}`,
        verdict: atMost(peak, CHART_LIMIT, ' MiB'),
      })),
      count === counts.at(-1) ? headline : report,
    );
    const ratio = delay / ours.get(1).delay;
    report(
      `${title}, one change, median of 11`,
      `${ms(delay)}: ${ratio.toFixed(2)}x that of 1`,
      count > 1 && atMost(ratio, 2),
    );
  }
  for (const [key, name] of Object.entries({ startUp: 'start', memory: 'memory' })) {
    const ratio = ours.get(counts[2])[key] / ours.get(counts[1])[key];
    report(`${name}, ${counts[2]} bundles against ${counts[1]}`, `${ratio.toFixed(1)}x`, atMost(ratio, 10));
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

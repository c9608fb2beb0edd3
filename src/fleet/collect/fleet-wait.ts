import { setMaxListeners } from 'node:events';
import { sleep, type Clock } from '../../lib/clock.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { allTaken, mergeReports, withIdleRequirements, type FleetReport } from '../judge/fleet-report.ts';
import type { Cluster } from './cluster-reader.ts';

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 1000;

export interface WaitDependencies {
  readonly clock: Clock;
  /** Called whenever a cluster has a new report while something is behind. */
  readonly onProgress: () => void;
}

/** Asks every pod. If all are good but a change may be under way, it lists them again: one may have come or crashed since. */
async function readWholeFleet(
  clusters: readonly Cluster[],
  { requirements, strict }: FleetQuery,
  hasWaited: boolean,
): Promise<FleetReport> {
  const report = (): FleetReport => withIdleRequirements(mergeReports(clusters.map((one) => one.report)), requirements);
  await Promise.all(clusters.map((cluster) => cluster.readStatuses('everything')));
  const isChanging = strict === true || hasWaited || report().pods.some(({ justSwapped }) => justSwapped);
  if (isChanging && allTaken(report())) await Promise.all(clusters.map((cluster) => cluster.readStatuses('changed')));
  return report();
}

/** Asks only those that are behind. Each cluster goes at its own pace, so one that is down holds up no other. */
async function waitForCluster(
  cluster: Cluster,
  stop: AbortController,
  { clock, onProgress }: WaitDependencies,
): Promise<void> {
  const stopped = new Promise((resolve) => stop.signal.addEventListener('abort', resolve));
  let pause = FIRST_PAUSE;
  let took = 0;
  while (!allTaken(cluster.report)) {
    // A large cluster rests for as long as it has worked.
    await sleep(clock, Math.max(pause, took), stop.signal);
    if (stop.signal.aborted) return;
    const started = clock.elapsed();
    await Promise.race([cluster.readStatuses('behind', stop.signal), stopped]);
    took = clock.elapsed() - started;
    pause = Math.min(2 * pause, LONGEST_PAUSE);
    onProgress();
    if (cluster.isRefused) stop.abort();
  }
}

/** The report always comes from one pass over the whole fleet: what a pod said earlier in the wait does not count. */
export async function waitForFleet(
  clusters: readonly Cluster[],
  query: FleetQuery,
  dependencies: WaitDependencies,
): Promise<FleetReport> {
  const { clock, onProgress } = dependencies;
  const deadline = clock.elapsed() + (query.wait ? query.timeout : 0);
  for (let hasWaited = false; ; hasWaited = true) {
    const report = await readWholeFleet(clusters, query, hasWaited);
    if (allTaken(report) || clock.elapsed() >= deadline || clusters.some(({ isRefused }) => isRefused)) return report;
    onProgress();
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const cancel = clock.after(deadline - clock.elapsed(), () => stop.abort());
    // Only the whole is behind, as when no pod has a leaf yet.
    if (clusters.every((cluster) => allTaken(cluster.report))) await sleep(clock, LONGEST_PAUSE, stop.signal);
    await Promise.all(clusters.map((cluster) => waitForCluster(cluster, stop, dependencies))).finally(cancel);
  }
}

// One run of `fleet`, for its command and for whatever else waits on pods.
import { setMaxListeners } from 'node:events';
import { currentContext } from '../kube/config.ts';
import { connect, type Connection } from '../kube/connection.ts';
import { sleep, withDeadline, type Clock } from '../lib/clock.ts';
import type { Environment } from '../lib/runtime.ts';
import { Cluster } from './collect/cluster.ts';
import { StatusReader } from './collect/sidecar-client.ts';
import type { FleetQuery } from './fleet-query.ts';
import {
  allTaken,
  describeProgress,
  mergeReports,
  spansClusters,
  withIdleQuestions,
  type FleetReport,
} from './fleet-report.ts';

export interface FleetDependencies {
  readonly clock: Clock;
  readonly environment: Environment;
  /** Takes a line for each cluster while something is behind, and no lines at the end. */
  readonly showProgress: (lines: readonly string[]) => void;
  /** Ends a wait early. */
  readonly signal?: AbortSignal;
}

export interface ClusterName {
  readonly name: string;
  /** Absent for the pod's own cluster. */
  readonly context?: string;
}

export async function clustersOf(
  { contexts }: Pick<FleetQuery, 'contexts'>,
  environment: Environment,
): Promise<ClusterName[]> {
  if (contexts.length > 0) return contexts.map((context) => ({ name: context, context }));
  // By name, so that `kubectl config use-context` during a wait cannot turn it to another cluster.
  const context = await currentContext(environment);
  return [{ name: context ?? 'in-cluster', context }];
}

// A credential plugin may wait for a login in the browser.
const LOGIN_DEADLINE = 120_000;

export const logIn = ({ clock, environment }: FleetDependencies, context?: string): Promise<Connection> =>
  withDeadline(clock, LOGIN_DEADLINE, () => connect(environment, context));

/** Asks the chosen pods. With `wait`, it goes on until none is behind, waiting cannot help, or the time is up. */
export async function askFleet(query: FleetQuery, dependencies: FleetDependencies): Promise<FleetReport> {
  const { clock, environment, showProgress, signal } = dependencies;
  const statuses = new StatusReader();
  const clusters = (await clustersOf(query, environment)).map(
    ({ name, context }) => new Cluster(name, query, { clock, statuses, connect: () => logIn(dependencies, context) }),
  );
  const progressOf = ({ name, report }: Cluster): string =>
    `${spansClusters(query) ? `${name}: ` : ''}${describeProgress(report, query)}`;
  try {
    return await waitForFleet(clusters, query, {
      clock,
      signal,
      onProgress: () => showProgress(clusters.map(progressOf)),
    });
  } finally {
    showProgress([]);
    for (const cluster of clusters) cluster.close();
  }
}

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 1000;

interface WaitDependencies extends Pick<FleetDependencies, 'clock' | 'signal'> {
  /** Called whenever a cluster has a new report while something is behind. */
  readonly onProgress: () => void;
}

/** Asks every pod. If all are good but a change may be under way, it lists them again: one may have come or crashed since. */
async function readWholeFleet(
  clusters: readonly Cluster[],
  { questions, strict }: FleetQuery,
  hasWaited: boolean,
): Promise<FleetReport> {
  const report = (): FleetReport => withIdleQuestions(mergeReports(clusters.map((one) => one.report)), questions);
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
async function waitForFleet(
  clusters: readonly Cluster[],
  query: FleetQuery,
  dependencies: WaitDependencies,
): Promise<FleetReport> {
  const { clock, onProgress, signal } = dependencies;
  const deadline = clock.elapsed() + (query.wait ? query.timeout : 0);
  for (let hasWaited = false; ; hasWaited = true) {
    const report = await readWholeFleet(clusters, query, hasWaited);
    const isOver = clock.elapsed() >= deadline || signal?.aborted === true || clusters.some((one) => one.isRefused);
    if (allTaken(report) || isOver) return report;
    onProgress();
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    signal?.addEventListener('abort', () => stop.abort(), { signal: stop.signal });
    const cancel = clock.after(deadline - clock.elapsed(), () => stop.abort());
    // Only the whole is behind, as when no pod has a leaf yet.
    if (clusters.every((cluster) => allTaken(cluster.report))) await sleep(clock, LONGEST_PAUSE, stop.signal);
    await Promise.all(clusters.map((cluster) => waitForCluster(cluster, stop, dependencies))).finally(cancel);
    stop.abort();
  }
}

// One run of `fleet`, for its command and for whatever else waits on pods.
import { currentContext } from '../kube/config.ts';
import { connect } from '../kube/connection.ts';
import type { Clock } from '../lib/clock.ts';
import type { Environment } from '../lib/runtime.ts';
import { Cluster } from './collect/cluster-reader.ts';
import { waitForFleet } from './collect/fleet-wait.ts';
import { StatusReader } from './collect/status-reader.ts';
import type { FleetQuery } from './fleet-query.ts';
import type { FleetReport } from './judge/fleet-report.ts';
import { describeProgress, spansClusters } from './pod-names.ts';

export interface FleetDependencies {
  readonly clock: Clock;
  readonly environment: Environment;
  /** Takes a line for each cluster while something is behind, and no lines at the end. */
  readonly showProgress: (lines: readonly string[]) => void;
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

/** Asks the chosen pods. With `wait`, it goes on until none is behind, waiting cannot help, or the time is up. */
export async function askFleet(query: FleetQuery, dependencies: FleetDependencies): Promise<FleetReport> {
  const { clock, environment, showProgress } = dependencies;
  const statuses = new StatusReader();
  const clusters = (await clustersOf(query, environment)).map(
    ({ name, context }) => new Cluster(name, query, { clock, statuses, connect: () => connect(environment, context) }),
  );
  const progressOf = ({ name, report }: Cluster): string =>
    `${spansClusters(query) ? `${name}: ` : ''}${describeProgress(report, query)}`;
  try {
    return await waitForFleet(clusters, query, { clock, onProgress: () => showProgress(clusters.map(progressOf)) });
  } finally {
    showProgress([]);
    for (const cluster of clusters) cluster.close();
  }
}

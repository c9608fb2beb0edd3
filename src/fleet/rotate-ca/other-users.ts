// The pods that use the objects which a rotation edits, whether or not they were chosen.
import { Fault } from '../../lib/errors.ts';
import { askFleet, type ClusterName, type FleetDependencies } from '../ask-fleet.ts';
import { queryFrom, type FleetFlags } from '../fleet-query.ts';
import { describeScopeFinding, type FleetReport, type PodReport } from '../fleet-report.ts';
import { someOf } from '../judge/answer.ts';
import { usesOrigin } from '../judge/pod-uses.ts';
import type { TrustObject } from './trust-object.ts';

type Dependencies = FleetDependencies & { readonly warn: (line: string) => void };

export interface Users {
  readonly pods: readonly PodReport[];
  /** A sentence for each cluster whose other namespaces could not be searched. */
  readonly unseen: readonly string[];
}

function namesOf(pods: readonly PodReport[]): string {
  const names = pods.map(({ cluster, pod }) => `${cluster}/${pod.namespace}/${pod.name}`);
  return someOf(names, 20);
}

/** Looks in every namespace if it may, since a sidecar can read another's object. */
async function usersInCluster(
  { name, context }: ClusterName,
  objects: readonly TrustObject[],
  dependencies: Dependencies,
): Promise<Users> {
  const flags = { context: context ? [context] : [], uses: objects.map(({ address }) => address), timeout: '0s' };
  const look = async (scope: Partial<FleetFlags>): Promise<FleetReport> =>
    askFleet({ ...(await queryFrom({ ...flags, ...scope })), isReadOnly: true, keepsBundles: true }, dependencies);
  const namespaces = objects.map(({ reference }) => reference.namespace);
  const unseen: string[] = [];
  let report = await look({ allNamespaces: true });
  if (report.problems.some(({ reason }) => reason === 'PodsForbidden')) {
    unseen.push(`${name}: you may not list the pods of all namespaces, where a sidecar may read an object of --trust`);
    report = await look({ namespace: namespaces });
  }
  const problem = report.problems.find(({ reason }) => reason !== 'NoPodsMatch');
  if (problem) throw new Fault('failed', `cannot tell which pods use the roots: ${describeScopeFinding(problem)}`);

  // Any sidecar with a config file may read any object. One that is down in another team's namespace holds nothing up.
  const strangers = report.pods.filter(
    ({ wasHeard, pod }) =>
      !wasHeard &&
      !namespaces.includes(pod.namespace) &&
      objects.every(({ reference }) => usesOrigin(pod.sources, reference) !== 'yes'),
  );
  if (strangers.length > 0)
    dependencies.warn(`these sidecars in other namespaces did not say what they read: ${namesOf(strangers)}`);
  return { pods: notAmong(report.pods, strangers), unseen };
}

export async function findUsers(objects: readonly TrustObject[], dependencies: Dependencies): Promise<Users> {
  const clusters = [...new Set(objects.map(({ cluster }) => cluster))];
  const objectsIn = (cluster: ClusterName): TrustObject[] => objects.filter((object) => object.cluster === cluster);
  const users = await Promise.all(clusters.map((cluster) => usersInCluster(cluster, objectsIn(cluster), dependencies)));
  return { pods: users.flatMap(({ pods }) => pods), unseen: users.flatMap(({ unseen }) => unseen) };
}

export function notAmong(pods: readonly PodReport[], others: readonly PodReport[]): PodReport[] {
  const known = new Set(others.map(({ pod }) => pod.uid));
  return pods.filter(({ pod }) => !known.has(pod.uid));
}

/** With `--bundle`, a pod was chosen only if no other of its bundles uses the objects. */
export function notChosen(users: readonly PodReport[], chosen: readonly PodReport[], bundle?: string): PodReport[] {
  const wholly = users.filter(({ bundles }) => bundle === undefined || bundles.every(({ name }) => name === bundle));
  return [...notAmong(users, wholly), ...notAmong(wholly, chosen)];
}

export const describeOthers = (pods: readonly PodReport[]): string =>
  `These pods use an object of --trust, or may, but were not chosen: ${namesOf(pods)}`;

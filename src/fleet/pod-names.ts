// A name is as short as the query allows: the cluster and the namespace show only where there can be several.
import { someOf } from './judge/finding.ts';
import { spansNamespaces, type FleetQuery } from './fleet-query.ts';
import type { FleetReport, PodReport, ScopeFinding } from './judge/fleet-report.ts';

export const spansClusters = ({ contexts }: FleetQuery): boolean => contexts.length > 1;

/** Two contexts can each have a namespace of their own. */
export const showsNamespace = (query: FleetQuery): boolean => spansClusters(query) || spansNamespaces(query);

export const placeOf = ({ cluster, pod }: PodReport, query: FleetQuery): string[] => [
  ...(spansClusters(query) ? [cluster] : []),
  ...(showsNamespace(query) ? [pod.namespace] : []),
];

export function podNames(pods: readonly PodReport[], query: FleetQuery, most?: number): string {
  const names = pods.map((report) => [...placeOf(report, query), report.pod.name].join('/'));
  return someOf(names, most);
}

export function describeScopeFinding({ cluster, namespace, reason, message }: ScopeFinding): string {
  const place = [cluster && `cluster ${cluster}`, namespace && `namespace ${namespace}`].filter(Boolean).join(', ');
  return `${place && `${place}: `}${reason}: ${message}`;
}

export function describeProgress({ pods, problems }: FleetReport, query: FleetQuery): string {
  const behind = pods.filter((pod) => pod.behind);
  const names = podNames(behind, { ...query, contexts: [] });
  return [
    pods.length > 0 && `${pods.length - behind.length} of ${pods.length} pods`,
    behind.length > 0 && `waiting for ${names}`,
    problems[0]?.message,
  ]
    .filter(Boolean)
    .join('; ');
}

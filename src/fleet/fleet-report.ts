// What `fleet` has found: on each pod, and on the places where it could not look.
import type { CertificateStatus, Stage } from '../api/status-schema.ts';
import { spansNamespaces, type FleetQuery } from './fleet-query.ts';
import { finding, someOf, type Finding, type Question } from './judge/answer.ts';
import { allCertificates } from './judge/bundle-contents.ts';
import type { Pod } from './judge/listed-pod.ts';
import type { Observation } from './judge/observation.ts';
import type { PodVerdict } from './judge/pod-verdict.ts';

/** Time for an application to fail on new files and for the kubelet to say so, with room for clocks that differ. */
const RECENT = 30_000;
/** A wait shows these causes as it goes, since they may last until somebody restarts a container. */
const NEEDS_A_PERSON = ['UseUnproven', 'OldValueInUse', 'ListenerNotReloaded', 'MountStale', 'SidecarTooOld'];

/** Its `bundles` and `answers` are empty unless the query keeps them. */
export interface PodReport extends Omit<PodVerdict, 'needs'> {
  /** The name of the kubeconfig's context. */
  readonly cluster: string;
  readonly pod: Pod;
  /** Its files were swapped shortly before it was listed, or since. */
  readonly justSwapped: boolean;
  readonly stages: readonly Stage[];
  readonly certificates: readonly CertificateStatus[];
  /** Each sidecar's version is null if it did not give one. */
  readonly sidecars: readonly { readonly container: string; readonly version: string | null }[];
  /** The held sets that this run has forced. */
  readonly forced: readonly string[];
}

/** A finding about a namespace, about a whole cluster, or with neither about all of them. */
export interface ScopeFinding extends Finding {
  readonly cluster: string | null;
  readonly namespace: string | null;
}

export interface FleetReport {
  readonly pods: readonly PodReport[];
  /** Each of these alone makes the fleet behind. */
  readonly problems: readonly ScopeFinding[];
  readonly warnings: readonly ScopeFinding[];
}

export function reportOn(
  cluster: string,
  { pod, listedAt, replies, forced = [] }: Observation,
  verdict: PodVerdict,
  keepsBundles: boolean,
): PodReport {
  const { behind, answer, isHopeless, isPassedOver, warnings, bundles, wasHeard, exemptFrom } = verdict;
  return {
    behind,
    answer,
    isHopeless,
    isPassedOver,
    warnings,
    wasHeard,
    exemptFrom,
    cluster,
    pod,
    bundles: keepsBundles ? bundles : [],
    answers: keepsBundles ? verdict.answers : [],
    sidecars: replies.map(({ sidecar, status }) => ({
      container: sidecar.container,
      version: status?.version ?? null,
    })),
    forced,
    justSwapped: bundles.some(({ writtenAt }) => Date.parse(writtenAt ?? '') > listedAt - RECENT),
    stages: [...new Set(bundles.map(({ stage }) => stage))],
    certificates: [...new Set(bundles.flatMap(allCertificates))],
  };
}

export const allTaken = ({ pods, problems }: FleetReport): boolean =>
  problems.length === 0 && pods.length > 0 && pods.every(({ behind }) => !behind);

export const mergeReports = (parts: readonly FleetReport[]): FleetReport => ({
  pods: parts.flatMap(({ pods }) => pods),
  problems: parts.flatMap(({ problems }) => problems),
  warnings: parts.flatMap(({ warnings }) => warnings),
});

/** A question from which every pod is exempt has confirmed nothing. */
export function withIdleQuestions(report: FleetReport, questions: readonly Question[]): FleetReport {
  const { pods, problems } = report;
  const idle = questions
    .filter((question) => pods.length > 0 && pods.every(({ exemptFrom }) => exemptFrom.includes(question)))
    .map(({ subject }) => ({ cluster: null, namespace: null, ...finding('NothingToJudge', `no pod has ${subject}`) }));
  return { ...report, problems: [...problems, ...idle] };
}

// `--certificates`: the fleet by certificate instead of by pod.

export interface CertificateUse {
  readonly certificate: CertificateStatus;
  /** One certificate can be a CA in one pod and part of a chain in another. */
  readonly kinds: Set<CertificateStatus['kind']>;
  readonly pods: Set<PodReport>;
}

/** Each distinct certificate that ends by that time, the soonest first. */
export function certificatesInUse(pods: readonly PodReport[], endsBy: number): CertificateUse[] {
  const uses = new Map<string, CertificateUse>();
  for (const pod of pods) {
    for (const certificate of pod.certificates) {
      const { fingerprint, notAfter, kind } = certificate;
      if (Date.parse(notAfter) > endsBy) continue;
      const use = uses.get(fingerprint) ?? { certificate, kinds: new Set(), pods: new Set() };
      use.kinds.add(kind);
      use.pods.add(pod);
      uses.set(fingerprint, use);
    }
  }
  return [...uses.values()].sort((a, b) => a.certificate.notAfter.localeCompare(b.certificate.notAfter));
}

/** The pods that run and may hold a certificate that is not listed. */
export const unheardPods = (pods: readonly PodReport[]): PodReport[] =>
  pods.filter(({ wasHeard, pod }) => !wasHeard && pod.phase === 'running');

// A name is as short as the query allows: the cluster and the namespace show only where there can be several.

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
    behind.find(({ behind: cause }) => cause && NEEDS_A_PERSON.includes(cause.reason))?.behind?.message,
    problems[0]?.message,
  ]
    .filter(Boolean)
    .join('; ');
}

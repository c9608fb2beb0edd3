// What `fleet` has found: on each pod, and on the places where it could not look.
import type { CertificateStatus, Stage } from '../../api/status-schema.ts';
import type { Requirement } from './answer.ts';
import { allCertificates } from './bundle-contents.ts';
import { finding, type Finding } from './finding.ts';
import type { Pod } from './listed-pod.ts';
import type { Observation } from './observation.ts';
import { versionOf } from './older-sidecars.ts';
import type { Verdict } from './pod-verdict.ts';

/** Time for an application to fail on new files and for the kubelet to say so, with room for clocks that differ. */
const RECENT = 30_000;

/** Its `bundles` and `answers` are empty unless the query keeps them. */
export interface PodReport extends Verdict {
  /** The name of the kubeconfig's context. */
  readonly cluster: string;
  readonly pod: Pod;
  /** Its files were swapped shortly before it was listed, or since. */
  readonly justSwapped: boolean;
  readonly stages: readonly Stage[];
  readonly certificates: readonly CertificateStatus[];
  /** Each sidecar's version is null if it did not answer. */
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
  verdict: Verdict,
  keepsBundles: boolean,
): PodReport {
  const { bundles } = verdict;
  return {
    ...verdict,
    cluster,
    pod,
    bundles: keepsBundles ? bundles : [],
    answers: keepsBundles ? verdict.answers : [],
    sidecars: replies.map((reply) => ({ container: reply.sidecar.container, version: versionOf(reply) })),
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

/** A requirement from which every pod is exempt has confirmed nothing. */
export function withIdleRequirements(report: FleetReport, requirements: readonly Requirement[]): FleetReport {
  const { pods, problems } = report;
  const idle = requirements
    .filter((requirement) => pods.length > 0 && pods.every(({ exemptFrom }) => exemptFrom.includes(requirement)))
    .map(({ subject }) => ({ cluster: null, namespace: null, ...finding('NothingToJudge', `no pod has ${subject}`) }));
  return { ...report, problems: [...problems, ...idle] };
}

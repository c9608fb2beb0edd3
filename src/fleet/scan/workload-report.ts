// A workload's row: the worst of what its pods show, and what would keep it current. It is pure.
import { wantsInjection } from '../../api/annotations.ts';
import type { CertificateStatus } from '../../api/status-schema.ts';
import type { WorkloadName } from '../collect/workloads.ts';
import { adviceFor, refusalOf, type Advice } from './advice.ts';
import type { ListedWorkload } from './inventory.ts';
import {
  STATES,
  restartCause,
  storedCertificate,
  unreadable,
  withExpiry,
  type Finding,
  type UsedSecret,
} from './judge-pod.ts';
import type { SecretFinding } from './scan-pod.ts';
import type { SecretName } from './stored-secrets.ts';

export interface PodFinding extends SecretFinding {
  readonly pod: string;
}

export interface WorkloadReport extends WorkloadName, Finding {
  readonly cluster: string;
  /** The one that gives the workload its state comes first. */
  readonly secrets: readonly (SecretName & { readonly certificate?: CertificateStatus })[];
  readonly pods: readonly PodFinding[];
  /** For a workload without certferry that has a use for it. */
  readonly advice?: Advice;
  /** Why this release would refuse the annotations that it has. */
  readonly refusal?: string;
  readonly controller?: string;
}

export interface ScannedWorkload {
  readonly workload: ListedWorkload;
  /** As its template uses them. */
  readonly secrets: readonly UsedSecret[];
  /** As its pods use them, which during a rollout may be others. */
  readonly podSecrets: readonly UsedSecret[];
  readonly pods: readonly PodFinding[];
}

const endOf = ({ certificate }: Finding): number => Date.parse(certificate?.notAfter ?? '') || Infinity;

export const worstFirst = (one: Finding, other: Finding): number =>
  STATES.indexOf(one.state) - STATES.indexOf(other.state) || endOf(one) - endOf(other) || 0;

export function notRunning({ stored }: UsedSecret, message: string): SecretFinding | undefined {
  if (stored.state === 'missing') return undefined;
  if (stored.state === 'unreadable') return { ...unreadable(stored.cause), secret: stored };
  return { state: 'unknown', reason: 'NoRunningPod', message, certificate: storedCertificate(stored), secret: stored };
}

/** Says how many pods the worst finding is about. */
function summarise(worst: SecretFinding, pods: readonly PodFinding[], total: number): string {
  const isAlike = ({ reason, secret }: PodFinding): boolean =>
    reason === worst.reason && secret.name === worst.secret.name;
  const count = pods.filter(isAlike).length;
  if (worst.reason !== 'OldLeafServed') {
    const isSome = count > 0 && count < total && worst.state !== 'current';
    return isSome ? `${count} of ${total} pods: ${worst.message}` : worst.message;
  }
  if (total === 1) return `its pod serves ${worst.message}`;
  return `${count} of ${total} pods ${count === 1 ? 'serves' : 'serve'} ${worst.message}`;
}

function adviseOn({ workload, secrets }: ScannedWorkload, worst: Finding): Advice | undefined {
  const uses = secrets.filter(({ stored }) => stored.state === 'read').flatMap((secret) => secret.uses);
  const hasCertferry =
    wantsInjection(workload.template.metadata?.annotations) || uses.some(({ delivery }) => delivery === 'certferry');
  // Each run of a job starts on what the Secret holds.
  if (uses.length === 0 || hasCertferry || workload.kind.endsWith('job')) return undefined;
  const advice = adviceFor(workload, workload.template, uses);
  // Nothing shows that a server which is not stale needs restarts: it may reload by itself.
  const mayReloadItself = worst.state !== 'stale' && !restartCause(uses);
  const isReload = 'annotations' in advice && 'certferry/app' in advice.annotations;
  return mayReloadItself && !isReload ? undefined : advice;
}

/** Nothing for a workload that has no certificate and no refusal. */
export function reportOn(
  cluster: string,
  scanned: ScannedWorkload,
  now: number,
  margin?: number,
): WorkloadReport | undefined {
  const { workload, secrets, podSecrets } = scanned;
  const { namespace, kind, name, controller } = workload;
  const dated = <Some extends Finding>(finding: Some): Some => ({ ...finding, ...withExpiry(finding, now, margin) });
  const pods = scanned.pods.map(dated).sort((one, other) => one.pod.localeCompare(other.pod));
  const whyIdle = workload.pods.length === 0 ? 'it has no pod now' : 'none of its pods uses it yet';
  const idle = pods.length > 0 ? [] : secrets.flatMap((secret) => notRunning(secret, whyIdle) ?? []);
  const [worst] = [...pods, ...idle.map(dated)].sort(worstFirst);
  const refusal = refusalOf(workload, workload.template);
  const identity = { cluster, namespace, kind, name, controller, pods, refusal };
  const refused = {
    state: 'unknown',
    reason: 'InjectionRefused',
    message: 'this release would refuse its annotations',
  } as const;
  if (!worst) return refusal === undefined ? undefined : { ...identity, ...refused, secrets: [] };

  const all = [...podSecrets, ...secrets].filter(({ stored }) => stored.state !== 'missing' || stored === worst.secret);
  const byName = new Map(all.map(({ stored }) => [`${stored.namespace}/${stored.name}`, stored]));
  const neverFollows = worst.state === 'current' && restartCause(secrets.flatMap(({ uses }) => uses));
  const { state, reason, certificate, port } = worst;
  return {
    ...identity,
    ...{ state, reason, certificate, port },
    message: neverFollows
      ? `a renewal will need a restart: ${neverFollows}`
      : summarise(worst, pods, workload.pods.length),
    ...(refusal !== undefined && (state === 'current' || state === 'unknown') && refused),
    secrets: [...byName.values()]
      .sort((one, other) => Number(other.name === worst.secret.name) - Number(one.name === worst.secret.name))
      .map((stored) => ({ namespace: stored.namespace, name: stored.name, certificate: storedCertificate(stored) })),
    advice: adviseOn(scanned, worst),
  };
}

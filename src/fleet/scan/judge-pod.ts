// Whether one pod uses the certificates that a Secret holds now. It is pure.
import type { X509Certificate } from 'node:crypto';
import type { ScanReason } from '../../api/reasons/scan-reasons.ts';
import type { CertificateStatus } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { showSpan } from '../../lib/text-table.ts';
import { describeCertificate, isAmong, isSelfIssued, notAfter, notBefore } from '../../pki/certificate.ts';
import { namesOf } from '../../pki/names.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { ContainerStart, Delivery, SecretUse } from './secret-uses.ts';
import type { ReadSecret, StoredSecret } from './stored-secrets.ts';

/** The worst comes first. */
export const STATES = ['stale', 'expiring', 'unknown', 'current'] as const;
export type State = (typeof STATES)[number];

/** The kubelet brings a volume up to date about once a minute, so a container that restarts may find old files. */
const KUBELET_DELAY = 120_000;
/** Issuers date a certificate back by up to this much. */
const BACKDATING = 25 * 3_600_000;
/** Unrelated certificates share these. */
const LOCAL_NAMES = ['localhost', '127.0.0.1', '::1'];

export interface Finding {
  readonly state: State;
  readonly reason: ScanReason;
  readonly message: string;
  /** What the pod presents, or else what the Secret holds. */
  readonly certificate?: CertificateStatus;
  /** Where it presents that. */
  readonly port?: number;
}

export interface PortResult {
  readonly port: number;
  readonly leaves: readonly X509Certificate[];
  /** Why the port may present something that was not seen. */
  readonly failure?: string;
}

export interface SeenPod {
  readonly startedAt: number;
  readonly containerStarts: ReadonlyMap<string, ContainerStart>;
  readonly ports: readonly PortResult[];
  /** Every Secret that it uses and that may hold a certificate. */
  readonly secrets: readonly UsedSecret[];
}

export interface UsedSecret {
  /** Cut down to the fields that the pod gets. */
  readonly stored: StoredSecret;
  readonly uses: readonly SecretUse[];
}

interface Presented {
  readonly port: number;
  readonly leaf: X509Certificate;
}

export const leavesOf = (secret: StoredSecret): X509Certificate[] =>
  secret.state === 'read' ? secret.leaves.map(({ certificate }) => certificate) : [];

const canServe = (leaf: X509Certificate): boolean => usageProblem([leaf], 'server') === undefined;

const presentedBy = ({ ports }: SeenPod): Presented[] =>
  ports.flatMap(({ port, leaves }) => leaves.map((leaf) => ({ port, leaf })));

/** What the pod presents that is in none of its Secrets. */
function strangersIn(pod: SeenPod): Presented[] {
  const stored = pod.secrets.flatMap((secret) => leavesOf(secret.stored));
  return presentedBy(pod).filter(({ leaf }) => !isAmong(leaf, stored));
}

function soonestOf(presented: readonly Presented[]): Pick<Finding, 'certificate' | 'port'> {
  const [first] = presented.toSorted((one, other) => notAfter(one.leaf) - notAfter(other.leaf));
  return first ? { port: first.port, certificate: describeCertificate(first.leaf, 'served') } : {};
}

/** The leaf that ends first. A list of CAs serves until its last one ends. */
export function storedCertificate(secret: StoredSecret): CertificateStatus | undefined {
  const byEnd = (one: X509Certificate, other: X509Certificate): number => notAfter(one) - notAfter(other);
  const [leaf] = leavesOf(secret).sort(byEnd);
  const ca = secret.state === 'read' ? secret.cas.toSorted(byEnd).at(-1) : undefined;
  return leaf ? describeCertificate(leaf, 'leaf') : ca && describeCertificate(ca, 'ca');
}

/** Whether the container cannot have got any value but the present one. */
function startedAfterChange({ container, delivery }: SecretUse, secret: ReadSecret, pod: SeenPod): boolean {
  const start = pod.containerStarts.get(container);
  const { changedAt, createdAt } = secret;
  if (!start || changedAt === undefined) return false;
  if (changedAt <= createdAt && !start.isRestart) return start.at >= createdAt;
  if (pod.startedAt > changedAt) return true;
  return start.at > changedAt + (delivery === 'variable' ? 0 : KUBELET_DELAY);
}

/** Whether the container was running before the Secret got its present leaf. A write may have changed only a label. */
function startedBeforeChange({ container }: SecretUse, secret: ReadSecret, pod: SeenPod): boolean {
  const start = pod.containerStarts.get(container)?.at ?? Infinity;
  const issuedAt = Math.max(...[...leavesOf(secret), ...secret.cas].map(notBefore));
  return start < (secret.changedAt ?? issuedAt) && start < issuedAt + BACKDATING;
}

/** How much a presented leaf looks like an earlier form of a stored one. Zero if nothing links them. */
function likeness(presented: X509Certificate, stored: X509Certificate, isAwaited: boolean): number {
  if (!canServe(stored)) return 0;
  const names = namesOf(stored).filter((name) => !LOCAL_NAMES.includes(name));
  const sharesName = namesOf(presented).some((name) => names.includes(name));
  const sharesSubject = Boolean(stored.subject) && presented.subject === stored.subject;
  // A renewal may change every name. One issuer says little, unless the pod has yet to present the renewal.
  const sharesIssuer = isAwaited && !isSelfIssued(stored) && presented.issuer === stored.issuer;
  const isEarlier = isAwaited || notBefore(presented) <= notBefore(stored);
  if (!isEarlier || !(sharesName || sharesSubject || sharesIssuer)) return 0;
  const sharesKeyType = presented.publicKey.asymmetricKeyType === stored.publicKey.asymmetricKeyType;
  return [sharesName, sharesSubject, sharesIssuer, sharesKeyType, isAwaited].filter(Boolean).length;
}

/** The Secret that a leaf on the wire most likely came from, before the Secret changed. */
function formerSecretOf(leaf: X509Certificate, pod: SeenPod): StoredSecret | undefined {
  const onWire = presentedBy(pod).map((presented) => presented.leaf);
  const candidates = pod.secrets.flatMap(({ stored, uses }) => {
    const isNewer = stored.state === 'read' && uses.some((use) => !startedAfterChange(use, stored, pod));
    return leavesOf(stored).map((one) => ({ stored, score: likeness(leaf, one, isNewer && !isAmong(one, onWire)) }));
  });
  return candidates.filter(({ score }) => score > 0).sort((one, other) => other.score - one.score)[0]?.stored;
}

const WHY_RESTART: Partial<Record<Delivery, string>> = {
  subPath: 'mounts it with subPath',
  copy: 'copies it once',
  variable: 'has it in a variable',
};

/** Names a use that no change of the Secret reaches. */
export function restartCause(uses: readonly SecretUse[]): string | undefined {
  for (const { container, delivery } of uses)
    if (WHY_RESTART[delivery]) return `the container ${quote(container)} ${WHY_RESTART[delivery]}`;
  return undefined;
}

function whyNotPresented(secret: ReadSecret, pod: SeenPod): string {
  if (secret.leaves.length === 0) return 'no port shows which CAs it has loaded';
  if (!leavesOf(secret).some(canServe)) return "it is a client's certificate, which no port presents";
  if (pod.ports.length === 0) return 'it declares no port, and no Service names one';
  const [stranger] = strangersIn(pod);
  if (stranger) return `port ${stranger.port} presents a certificate that is in none of its Secrets`;
  const others = pod.ports.map(({ port, leaves }) =>
    leaves.length > 0 ? `${port} has another` : `${port} is closed or not TLS`,
  );
  return `no port presents it (${others.join(', ')})`;
}

function judgeReadSecret(secret: ReadSecret, uses: readonly SecretUse[], pod: SeenPod, now: number): Finding {
  const stored = storedCertificate(secret);
  const age = showSpan(now - (secret.changedAt ?? Date.parse(stored?.notBefore ?? '')));
  const old = strangersIn(pod).filter(({ leaf }) => formerSecretOf(leaf, pod) === secret);
  if (old.length > 0) {
    const message = `the certificate that was replaced ${age} ago`;
    return { state: 'stale', reason: 'OldLeafServed', message, ...soonestOf(old) };
  }

  const current = presentedBy(pod).filter(({ leaf }) => isAmong(leaf, leavesOf(secret)));
  const seen = { certificate: stored, ...soonestOf(current) };
  const isSoleContainer = new Set(uses.map(({ container }) => container)).size === 1;
  const outdated = uses.filter((use) => WHY_RESTART[use.delivery] && startedBeforeChange(use, secret, pod));
  if (outdated.length > 0 && !(current.length > 0 && isSoleContainer)) {
    const message = `${restartCause(outdated)}, and started before the Secret changed ${age} ago`;
    return { state: 'stale', reason: 'NeedsRestart', message, ...seen };
  }

  if (!stored) {
    const message = `no password at hand opens ${secret.lockedFields.map(quote).join(', ')}`;
    return { state: 'unknown', reason: 'KeystoreLocked', message, ...soonestOf(strangersIn(pod)) };
  }
  if (current.length > 0) return { state: 'current', reason: 'ServesStoredLeaf', message: '', ...seen };
  const failure = pod.ports.find((port) => port.failure)?.failure;
  if (failure && leavesOf(secret).some(canServe))
    return { state: 'unknown', reason: 'PortNotSeen', message: failure, ...seen };
  if (uses.every((use) => startedAfterChange(use, secret, pod)))
    return {
      state: 'current',
      reason: 'StartedAfterChange',
      message: 'it started after the Secret last changed',
      ...seen,
    };
  return { state: 'unknown', reason: 'UseNotSeen', message: whyNotPresented(secret, pod), ...seen };
}

export const unreadable = (cause: string): Finding => ({
  state: 'unknown',
  reason: 'SecretNotRead',
  message: `cannot read the Secret: ${cause}`,
});

/** Nothing if there is no sign that the Secret ever held a certificate. */
export function judgePod({ stored, uses }: UsedSecret, pod: SeenPod, now: number): Finding | undefined {
  if (stored.state === 'read') return judgeReadSecret(stored, uses, pod, now);
  const served = soonestOf(strangersIn(pod).filter(({ leaf }) => !formerSecretOf(leaf, pod)));
  if (stored.state === 'unreadable') return { ...unreadable(stored.cause), ...served };
  const message = 'the Secret does not exist, but the pod presents a certificate';
  return served.certificate && { state: 'unknown', reason: 'SecretNotRead', message, ...served };
}

/** A certificate is expiring in the last sixth of its life, or within `margin` of its end. */
export function withExpiry(finding: Finding, now: number, margin = 0): Finding {
  const { certificate, state, port } = finding;
  if (!certificate || state === 'stale') return finding;
  const [start, end] = [Date.parse(certificate.notBefore), Date.parse(certificate.notAfter)];
  if (end - now >= Math.max((end - start) / 6, margin)) return finding;
  const whose = port === undefined ? "the Secret's certificate" : `the certificate on port ${port}`;
  const expiry = end < now ? `${whose} has expired` : `${whose} is due for renewal`;
  const message = state === 'unknown' ? `${expiry}; ${finding.message}` : expiry;
  return { ...finding, state: 'expiring', reason: 'RenewalDue', message };
}

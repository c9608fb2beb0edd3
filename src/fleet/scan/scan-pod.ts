// Looks at one running pod: shakes hands with its ports, or asks its sidecar.
import type { X509Certificate } from 'node:crypto';
import type { Duplex } from 'node:stream';
import type { V1Pod } from '@kubernetes/client-node';
import { explain } from '../../lib/errors.ts';
import { findCertificates, keyTypeOf, usualProtocolOf } from '../../lib/net/tls-probe.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import { withRetries, type Api } from '../collect/api-request.ts';
import { askAboutSecret } from '../collect/pod-asker.ts';
import { TUNNEL_DEADLINE, forwardPort } from '../collect/port-forward.ts';
import { SidecarRoute } from '../collect/sidecar-client.ts';
import type { ListedPod } from './inventory.ts';
import { judgePod, leavesOf, storedCertificate, type Finding, type PortResult, type UsedSecret } from './judge-pod.ts';
import type { SecretUse } from './secret-uses.ts';
import type { SecretName, StoredSecret } from './stored-secrets.ts';

const MOST_NAMES = 20;

export interface SecretFinding extends Finding {
  readonly secret: SecretName;
}

/** The Secret as these uses show it. Nothing if they show no certificate, or only a part of a Secret that has none. */
export function certificatesGiven(stored: StoredSecret, allUses: readonly SecretUse[]): UsedSecret | undefined {
  if (stored.state === 'unreadable') return { stored, uses: allUses };
  // The kubelet keeps a volume's files when its Secret is deleted.
  if (stored.state === 'missing') return allUses.some(({ volume }) => volume) ? { stored, uses: allUses } : undefined;
  const gives = ({ fields }: SecretUse, wanted: readonly string[]): boolean =>
    wanted.some((field) => fields?.includes(field) ?? true);
  const isGiven = (wanted: readonly string[]): boolean => allUses.some((use) => gives(use, wanted));
  const leaves = stored.leaves.filter(({ fields }) => isGiven(fields));
  const leafFields = leaves.flatMap(({ fields }) => fields);
  const relevant = leaves.length > 0 ? leafFields : [...stored.caFields, ...stored.lockedFields];
  const uses = allUses.filter((use) => gives(use, relevant));
  if (uses.length === 0) return undefined;
  return { stored: { ...stored, leaves, cas: isGiven(stored.caFields) ? stored.cas : [] }, uses };
}

/** Whether it is that leaf, or an earlier issue of it. */
const isIssueOf = (leaf: X509Certificate, presented: X509Certificate): boolean =>
  presented.subject === leaf.subject &&
  presented.subjectAltName === leaf.subjectAltName &&
  keyTypeOf(presented) === keyTypeOf(leaf);

async function probePort(
  api: Api,
  pod: ListedPod,
  port: number,
  stored: readonly X509Certificate[],
): Promise<PortResult> {
  const open = (signal: AbortSignal): Promise<Duplex> =>
    withRetries(api.clock, TUNNEL_DEADLINE, () => forwardPort(api, { pod, port }, signal));
  // Each further name and key type would cost another tunnel.
  const isEnough = (presented: X509Certificate[]): boolean =>
    stored.length > 0 && stored.every((leaf) => presented.some((one) => isIssueOf(leaf, one)));
  try {
    const names = stored.flatMap(dnsNamesOf).slice(0, MOST_NAMES);
    const found = await findCertificates(open, { names, protocol: usualProtocolOf(port), isEnough });
    if (found.state === 'silent') return { port, leaves: [], failure: `port ${port} does not answer` };
    if (found.state !== 'tls') return { port, leaves: [] };
    const leaves = found.chains.flatMap((chain): X509Certificate[] => chain.slice(0, 1));
    return { port, leaves, failure: leaves.length === 0 ? `port ${port} refuses each handshake` : undefined };
  } catch (error) {
    return { port, leaves: [], failure: `cannot reach port ${port}: ${explain(error)}` };
  }
}

const holdsOnlyCas = ({ stored }: UsedSecret): boolean =>
  stored.state === 'read' && stored.leaves.length === 0 && stored.lockedFields.length === 0;

async function probeAndJudge(api: Api, pod: ListedPod, secrets: readonly UsedSecret[]): Promise<SecretFinding[]> {
  const leaves = secrets.flatMap(({ stored }) => leavesOf(stored));
  const worthProbing = secrets.every(holdsOnlyCas) ? [] : pod.ports;
  const ports = await Promise.all(worthProbing.map((port) => probePort(api, pod, port, leaves)));
  return secrets.flatMap((secret) => {
    const finding = judgePod(secret, { ...pod, ports, secrets }, api.clock.now());
    return finding ? { ...finding, secret: secret.stored } : [];
  });
}

const BY_ANSWER = {
  yes: { state: 'current', reason: 'SidecarConfirms' },
  no: { state: 'stale', reason: 'SidecarBehind' },
  unknown: { state: 'unknown', reason: 'UseNotSeen' },
} as const;

/** The answer that `fleet --uses` gives for this pod. */
async function askSidecar(api: Api, pod: V1Pod, { stored }: UsedSecret): Promise<SecretFinding[]> {
  const { answer, message, bundles } = await askAboutSecret({ ...api, route: new SidecarRoute() }, pod, stored);
  const certificates = bundles.flatMap((bundle) => bundle.certificates);
  const inUse = ['served', 'leaf'].flatMap((wanted) => certificates.filter(({ kind }) => kind === wanted))[0];
  const certificate = inUse ?? storedCertificate(stored);
  // Only the sidecar can tell whether a Secret that could not be read holds a certificate.
  if (stored.state !== 'read' && answer !== 'unknown' && certificates.length === 0) return [];
  return [
    {
      ...BY_ANSWER[answer],
      message: answer === 'yes' ? '' : message,
      certificate,
      secret: stored,
    },
  ];
}

/** A finding for each Secret from which a running pod gets a certificate. */
export async function scanPod(api: Api, pod: ListedPod, secrets: readonly UsedSecret[]): Promise<SecretFinding[]> {
  const { withSidecar } = pod;
  const delivered = secrets.filter(({ uses }) => uses.some(({ delivery }) => delivery === 'certferry'));
  const asked = withSidecar ? await Promise.all(delivered.map((secret) => askSidecar(api, withSidecar, secret))) : [];
  // All the Secrets are needed to tell whose leaf a port presents.
  const probed = delivered.length < secrets.length ? await probeAndJudge(api, pod, secrets) : [];
  return [...asked.flat(), ...probed.filter(({ secret }) => !delivered.some(({ stored }) => stored === secret))];
}

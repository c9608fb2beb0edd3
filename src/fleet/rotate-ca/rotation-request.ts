// From the flags of `rotate-ca` to what it is to do. All that can be refused without a cluster is refused here.
import type { X509Certificate } from 'node:crypto';
import { wrongAt } from '../../config/given.ts';
import { parseReference } from '../../config/parse-reference.ts';
import type { KubernetesOrigin } from '../../config/spec.ts';
import { isoTime } from '../../lib/clock.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import { isSelfIssued, nameOf, notAfter, notBefore } from '../../pki/certificate.ts';
import { isCa } from '../../pki/path.ts';
import { certificatesIn, parseDuration, type FleetFlags } from '../fleet-query.ts';
import type { Roots } from './root-edits.ts';

export interface RotationFlags extends FleetFlags {
  readonly from: string;
  readonly to: string;
  readonly trust: readonly string[];
  readonly reissue?: string;
  readonly pause: string;
  readonly dryRun?: boolean;
}

export interface TrustReference extends Pick<KubernetesOrigin, 'kind' | 'namespace' | 'name'> {
  readonly field?: string;
}

export interface RotationRequest {
  readonly roots: Roots;
  readonly trust: readonly TrustReference[];
  readonly reissue?: string;
  readonly pause: number;
  readonly dryRun: boolean;
}

async function rootIn(flag: string, file: string): Promise<X509Certificate> {
  const [root, ...others] = await certificatesIn(flag, file);
  if (!root || others.length > 0)
    throw wrongAt(flag, `${file} holds ${others.length + 1} certificates. Give a file with the root alone`);
  if (!isCa(root)) throw wrongAt(flag, `${quote(nameOf(root))} is not a CA. Give the certificate of the root`);
  return root;
}

function problemWithNewRoot({ from, to }: Roots, now: number): string | undefined {
  if (to.raw.equals(from.raw)) return 'is the same certificate as --from';
  if (notAfter(to) < now) return `expired at ${isoTime(notAfter(to))}`;
  if (notBefore(to) > now) return `is not valid until ${isoTime(notBefore(to))}`;
  if (isSelfIssued(from) && !isSelfIssued(to))
    return 'is an intermediate, which OpenSSL does not trust without its root. Give that root';
  return undefined;
}

function parseTrust(text: string): TrustReference {
  try {
    const { origin, field } = parseReference(text.trim());
    if ((origin.kind !== 'configmap' && origin.kind !== 'secret') || text.includes('?'))
      throw wrongSetting('write configmap://NAME#FIELD or secret://NAME#FIELD, with no options');
    return { kind: origin.kind, namespace: origin.namespace, name: origin.name, field };
  } catch (error) {
    throw wrongAt('--trust', error);
  }
}

export async function rotationFrom(flags: RotationFlags, now: number): Promise<RotationRequest> {
  const roots = { from: await rootIn('--from', flags.from), to: await rootIn('--to', flags.to) };
  const problem = problemWithNewRoot(roots, now);
  if (problem) throw wrongAt('--to', `${quote(nameOf(roots.to))} ${problem}`);
  // An unset shell variable must not pass for a command that has succeeded.
  if (flags.reissue?.trim() === '') throw wrongAt('--reissue', 'it is empty; write a command, or leave the flag out');
  return {
    roots,
    trust: flags.trust.map(parseTrust),
    reissue: flags.reissue,
    pause: parseDuration('--pause', flags.pause),
    dryRun: flags.dryRun ?? false,
  };
}

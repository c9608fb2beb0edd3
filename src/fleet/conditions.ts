// Whether a pod's status shows what the operator is waiting for.
import type { X509Certificate } from 'node:crypto';
import { labelOf } from '../config/reference.ts';
import { quote } from '../core/errors.ts';
import type { Origin } from '../core/spec.ts';
import type { BundleStatus, CertificateStatus, Status } from '../core/status.ts';
import { certificatesFromPem, isIssuedBy, nameOf } from '../pki/certificate.ts';
import { orderChain } from '../pki/chain.ts';

export interface Condition {
  /** What a bundle must have for the condition to concern it. At least one must, unless this is absent. */
  readonly subject?: string;
  concerns(bundle: BundleStatus): boolean;
  /** What the bundle lacks, if anything. */
  lack(bundle: BundleStatus): string | undefined;
}

const ofKind = (bundle: BundleStatus, kind: CertificateStatus['kind']): CertificateStatus[] =>
  bundle.certificates.filter((certificate) => certificate.kind === kind);

const holds = (held: readonly CertificateStatus[], certificate: X509Certificate): boolean =>
  held.some(({ fingerprint }) => fingerprint === certificate.fingerprint256);

const aboutLeaf = { subject: 'a leaf', concerns: (bundle: BundleStatus): boolean => ofKind(bundle, 'leaf').length > 0 };

export const serves = (leaves: readonly X509Certificate[]): Condition => ({
  ...aboutLeaf,
  lack: (bundle) => (leaves.some((leaf) => holds(ofKind(bundle, 'leaf'), leaf)) ? undefined : 'it has another leaf'),
});

export const issuedBy = (issuers: readonly X509Certificate[]): Condition => ({
  ...aboutLeaf,
  lack(bundle) {
    // Signatures are checked, since an old and a new root often share a name.
    const [leaf, ...others] = certificatesFromPem(
      [...ofKind(bundle, 'leaf'), ...ofKind(bundle, 'chain')].map(({ pem }) => pem).join(''),
    );
    const path = leaf ? orderChain(leaf, others) : [];
    return path.some((link) => issuers.some((issuer) => isIssuedBy(link, issuer)))
      ? undefined
      : 'its leaf has another issuer';
  },
});

export const trusts = (cas: readonly X509Certificate[]): Condition => ({
  subject: 'CAs',
  concerns: (bundle) => ofKind(bundle, 'ca').length > 0,
  lack(bundle) {
    const missing = cas.find((ca) => !holds(ofKind(bundle, 'ca'), ca));
    return missing && `it does not trust ${quote(nameOf(missing))}`;
  },
});

export const distrusts = (cas: readonly X509Certificate[]): Condition => ({
  concerns: () => true,
  lack(bundle) {
    const kept = cas.find((ca) => holds(ofKind(bundle, 'ca'), ca));
    return kept && `it still trusts ${quote(nameOf(kept))}`;
  },
});

export function sourceVersion(origin: Origin, version: string, namespace: string): Condition {
  const inKubernetes = origin.kind === 'secret' || origin.kind === 'configmap';
  // A pod may name an object in its own namespace with or without that namespace.
  const local = inKubernetes && (origin.namespace ?? namespace) === namespace;
  const labels = local
    ? [labelOf({ ...origin, namespace }), labelOf({ ...origin, namespace: undefined })]
    : [labelOf(origin)];
  const sourcesIn = ({ sources }: BundleStatus): BundleStatus['sources'] =>
    sources.filter(({ reference }) => labels.includes(reference));
  // An object's version also grows when only its annotations change, so a later one counts.
  const isReached = (applied: string | null): boolean =>
    applied === version ||
    (inKubernetes && /^\d+ \d+$/.test(`${applied} ${version}`) && BigInt(applied ?? 0) > BigInt(version));
  return {
    subject: labelOf(origin),
    concerns: (bundle) => sourcesIn(bundle).length > 0,
    lack(bundle) {
      const behind = sourcesIn(bundle).find(({ appliedVersion }) => !isReached(appliedVersion));
      return behind && `its files are from version ${behind.appliedVersion ?? 'none'} of ${behind.reference}`;
    },
  };
}

export const settled: Condition = {
  concerns: () => true,
  lack: (bundle) => (bundle.settled ? undefined : 'its files do not reflect the newest values'),
};

/** `since` is by the pod's own clock. */
export const reread = (since: string): Condition => ({
  concerns: () => true,
  lack(bundle) {
    const stale = bundle.sources.find(({ lastContact }) => lastContact === null || lastContact < since);
    return stale ? `it has not read ${stale.reference} again yet` : settled.lack(bundle);
  },
});

/** The bundles that count: the named one, or all but the optional ones that have no files. */
export function bundlesToJudge({ bundles }: Status, name: string | undefined): BundleStatus[] {
  return bundles.filter((bundle) =>
    name === undefined ? bundle.required || bundle.stage !== 'waiting' : bundle.name === name,
  );
}

/** Why a pod is behind, if it is. */
export function judge(status: Status, name: string | undefined, conditions: readonly Condition[]): string | undefined {
  const bundles = bundlesToJudge(status, name);
  if (bundles.length === 0)
    return status.config?.error ?? (name === undefined ? 'it has no bundle' : `it has no bundle ${quote(name)}`);
  for (const bundle of bundles) {
    const lack = conditions
      .map((condition) => (condition.concerns(bundle) ? condition.lack(bundle) : undefined))
      .find(Boolean);
    const reason =
      (bundle.stage === 'waiting' ? 'it has no files' : lack) ??
      (bundle.taken ? undefined : `it is at the stage "${bundle.stage}"`);
    if (reason)
      return `${bundles.length > 1 ? `bundle ${bundle.name}: ` : ''}${reason}${bundle.error ? `: ${bundle.error}` : ''}`;
  }
  const unmet = conditions.find(
    (condition) => condition.subject && !bundles.some((bundle) => condition.concerns(bundle)),
  );
  return unmet && `no bundle has ${unmet.subject}`;
}

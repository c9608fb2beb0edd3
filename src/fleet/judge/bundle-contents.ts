// What a bundle's status shows of its certificates, and what it may not show.
import type { BundleStatus, CertificateStatus, FileStatus, Opacity } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { unverified, finding, unknown, type Answer } from './answer.ts';

/** Those that the sidecar has checked, and the CAs that it has found in other files. */
export const ofKind = (bundle: BundleStatus, kind: CertificateStatus['kind']): CertificateStatus[] => [
  ...bundle.certificates.filter((certificate) => certificate.kind === kind),
  ...(kind === 'ca' ? (bundle.inventory?.cas ?? []) : []),
];

export const hasCas = (bundle: BundleStatus): boolean => ofKind(bundle, 'ca').length > 0;

export const allCertificates = ({ certificates, inventory }: BundleStatus): CertificateStatus[] => [
  ...certificates,
  ...(inventory?.cas ?? []),
  ...(inventory?.leaves.flatMap(({ chain }) => chain.slice(0, 1)) ?? []),
];

export const filesOf = ({ inventory }: BundleStatus): readonly FileStatus[] => inventory?.files ?? [];

export const filesWith = (bundle: BundleStatus, fingerprint: string): string[] =>
  filesOf(bundle).flatMap(({ name, fingerprints }) => (fingerprints.includes(fingerprint) ? [name] : []));

type Sought = 'any' | 'a leaf';

/** A store with no key is a truststore, even if it cannot be opened. */
const filesThatMayHold = (sought: Sought, bundle: BundleStatus): FileStatus[] =>
  filesOf(bundle).filter(({ hasNoKey }) => sought === 'any' || !hasNoKey);

/** Files that do hold certificates, which are not known. */
export const closedFiles = (bundle: BundleStatus, sought: Sought = 'any'): FileStatus[] =>
  filesThatMayHold(sought, bundle).filter(({ opaque }) => opaque !== undefined && opaque !== 'unrecognised');

const OPACITIES: Readonly<Record<Opacity, string>> = {
  opening: 'is still being inspected',
  locked: 'is a store that certferry cannot open. Name its password in PASSPHRASE_FROM',
  unreadable: 'holds certificates that certferry cannot read. Store them as PEM',
  unrecognised: 'is binary data that certferry does not recognise, and may hold certificates',
};

/** What stands in the way of any answer about the bundle's certificates. */
export function opaqueFileAnswers(bundle: BundleStatus, sought: Sought = 'any'): Answer[] {
  return filesThatMayHold(sought, bundle).flatMap(({ name, opaque }) => {
    if (!opaque) return [];
    const cause = Object.hasOwn(OPACITIES, opaque) ? OPACITIES[opaque] : OPACITIES.unreadable;
    const unseen = finding('CertificatesUnseen', `${quote(name)} ${cause}`);
    if (opaque === 'unrecognised') return unverified(unseen);
    return unknown(unseen, opaque === 'opening' ? { action: 'ask-again' } : undefined);
  });
}

// What is wrong with the chain as it stands, so a new pod and an old one agree.
import type { X509Certificate } from 'node:crypto';
import { quote } from '../../lib/errors.ts';
import { issuerNameOf, nameOf, notAfter } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { isPubliclyLogged } from '../../pki/extensions.ts';
import { findPath } from '../../pki/path.ts';
import { weakKey, weakSignature } from '../../pki/strength.ts';
import type { Identity } from './leaf-and-key.ts';
import type { Remarks } from './remarks.ts';

export const chainIncomplete = (top: X509Certificate): string =>
  `the chain is incomplete: it lacks the intermediate ${quote(issuerNameOf(top))}. Store it after the leaf`;

export function warnOfChain(
  { leaf, chain }: Identity,
  cas: readonly X509Certificate[],
  now: number,
  remarks: Remarks,
): void {
  const weaknesses = chain.flatMap((certificate) => {
    const weakness = weakKey(certificate) ?? weakSignature(certificate);
    return weakness ? `the certificate ${quote(nameOf(certificate))} ${weakness}` : [];
  });
  for (const weakness of weaknesses) {
    remarks.warn(
      'CryptographyWeak',
      `${weakness}, which today's TLS libraries refuse. Reissue it. With TRIAL, a set that the application refuses is taken back`,
    );
  }

  // The CAs often differ from the leaf's on purpose, so only those that signed its chain are judged.
  const anchors = anchorsOf(chain, cas).filter(({ raw }) => !raw.equals(leaf.raw));
  if (anchors.length === 0) {
    // No public root signs a leaf itself.
    if (chain.length === 1 && isPubliclyLogged(leaf)) remarks.warn('ChainIncomplete', chainIncomplete(leaf));
    return;
  }
  const { problem, changesAt } = findPath(leaf, chain.slice(1), anchors, now);
  for (const time of changesAt) remarks.changesAt(time);
  const isSaid = weaknesses.length > 0 || chain.some((certificate) => notAfter(certificate) < now);
  if (!problem || isSaid) return;
  remarks.warn(
    'PathInvalid',
    `a peer that trusts the bundle's CAs may refuse the certificate ${quote(nameOf(leaf))}: ${problem}. EXPECT_ISSUER would have refused it`,
  );
}

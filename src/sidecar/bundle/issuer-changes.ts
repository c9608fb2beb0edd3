// Warnings about a leaf that is issued differently from the one that it replaces.
import type { X509Certificate } from 'node:crypto';
import { quote } from '../../lib/errors.ts';
import { isIssuedBy, isSelfIssued, issuerNameOf } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { issuerKeyId } from '../../pki/extensions.ts';
import { keyKindOf } from '../../pki/strength.ts';
import { chainIncomplete } from './chain-warnings.ts';
import type { Regression } from './provenance.ts';

type Certificates = readonly X509Certificate[];

export interface ChainAndCas {
  readonly chain: Certificates;
  readonly cas: Certificates;
}

/** An issuer as the certificates below it name it, so it is known even where the chain leaves it out. */
export const issuerIdOf = (certificate: X509Certificate): string =>
  `${issuerKeyId(certificate) ?? ''} ${issuerNameOf(certificate)}`;

/** Whether two such IDs can mean one CA. A certificate need not name its issuer's key. */
function isSameIssuer(a: string, b: string): boolean {
  const nameIn = (id: string): string => id.slice(id.indexOf(' '));
  return a === b || a === nameIn(b) || b === nameIn(a);
}

const baselineOf = (earlier: readonly Regression[], kind: Regression['reason']): readonly string[] =>
  earlier.find(({ reason }) => reason === kind)?.baseline ?? [];

/** `heldCas` is asked only if it matters, since it parses. */
export function changedRoot(
  held: Certificates,
  heldCas: () => Certificates,
  { chain, cas }: ChainAndCas,
  earlier: readonly Regression[],
): Regression[] {
  const [oldTop, top] = [held.at(-1), chain.at(-1)];
  // A leaf that signs itself has no root to leave.
  if (!oldTop || !top || (held.length === 1 && isSelfIssued(oldTop))) return [];
  const baseline = held.map(issuerIdOf);
  const known = [...baseline, ...baselineOf(earlier, 'RootChanged')];
  if (chain.map(issuerIdOf).some((id) => known.some((other) => isSameIssuer(id, other)))) return [];
  // Where the bundle's own CAs vouch for either leaf, this is a rotation, or TrustLost speaks.
  if (anchorsOf(chain, cas).length > 0 || (cas.length > 0 && anchorsOf(held, heldCas()).length > 0)) return [];
  const former = top.issuer === oldTop.issuer ? 'another key of that name' : quote(issuerNameOf(oldTop));
  const message = `the new chain ends at ${quote(issuerNameOf(top))}, and the last one ended at ${former}, so peers may not trust it. EXPECT_ISSUER would have refused it`;
  return [{ reason: 'RootChanged', message, baseline }];
}

export function changedKeyType(
  old: X509Certificate,
  leaf: X509Certificate,
  earlier: readonly Regression[],
): Regression[] {
  const [was, is] = [keyKindOf(old).type, keyKindOf(leaf).type];
  if (was === is || baselineOf(earlier, 'KeyTypeChanged').includes(is)) return [];
  const message = `the new key is ${is} and the last one was ${was}, so a peer or a list of ciphers that allows only ${was} will fail`;
  return [{ reason: 'KeyTypeChanged', message, baseline: [was] }];
}

/** Once an issuer is known to be an intermediate, each chain that stops below it is incomplete. */
export function missingIntermediate(
  held: Certificates,
  { chain, cas }: ChainAndCas,
  earlier: readonly Regression[],
): Regression[] {
  const top = chain.at(-1);
  if (!top || isSelfIssued(top)) return [];
  // Above an intermediate, what is gone may be a cross-signed root that peers trust by now.
  if (chain.length > 1 && cas.length === 0) return [];
  const isKnown =
    baselineOf(earlier, 'ChainIncomplete').includes(issuerIdOf(top)) ||
    held.slice(1).some((issuer) => !isSelfIssued(issuer) && isIssuedBy(top, issuer));
  if (!isKnown || anchorsOf(chain, cas).length > 0) return [];
  return [{ reason: 'ChainIncomplete', message: chainIncomplete(top), baseline: [issuerIdOf(top)] }];
}

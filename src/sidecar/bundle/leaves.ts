// The checks of a leaf that need no setting, and the choice of the leaf that goes into tls.crt.
import { createPublicKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { isoTime } from '../../lib/clock.ts';
import { quote } from '../../lib/errors.ts';
import { distinct, issuerNameOf, nameOf, notAfter, notBefore } from '../../pki/certificate.ts';
import { anchorsOf, byLatestExpiry, learnSignatures, orderChain } from '../../pki/chain.ts';
import type { FoundLeaf } from '../../pki/contents.ts';
import { isPubliclyLogged } from '../../pki/extensions.ts';
import { canSignFor, isKeyOf } from '../../pki/key.ts';
import { findPath } from '../../pki/path.ts';
import { brokenCryptography, weakKey, weakSignature } from '../../pki/strength.ts';
import { refuse } from './inputs.ts';
import type { Leaf, Remarks } from './plan-types.ts';

export interface Validity {
  readonly now: number;
  readonly allowExpired: boolean;
}

function soleKey(keys: readonly KeyObject[]): KeyObject {
  const [key] = keys;
  if (!key)
    throw refuse(
      'there is a certificate but no private key. Set KEY; or, for certificates to trust, use CA',
      'KeyMissing',
    );
  if (keys.some((other) => other !== key && !other.equals(key))) {
    throw refuse(
      'there are several different private keys. Name the right one with KEY=REFERENCE#FIELD',
      'KeyAmbiguous',
    );
  }
  return key;
}

function dateProblem(leaf: X509Certificate, { now, allowExpired }: Validity): Error | undefined {
  const name = `the certificate ${quote(nameOf(leaf))}`;
  if (notBefore(leaf) > now)
    return refuse(`${name} is held until it becomes valid, at ${isoTime(notBefore(leaf))}`, 'LeafNotYetValid');
  if (notAfter(leaf) >= now || allowExpired) return undefined;
  return refuse(`${name} expired at ${isoTime(notAfter(leaf))}. Renew it, or set ALLOW_EXPIRED`, 'LeafExpired');
}

/** Of the certificates for one key: the valid one that expires last. */
function chooseLeaf(matching: readonly X509Certificate[], validity: Validity, remarks: Remarks): X509Certificate {
  const early = matching.filter((one) => notBefore(one) > validity.now).toSorted((a, b) => notBefore(a) - notBefore(b));
  for (const certificate of early) remarks.changesAt(notBefore(certificate));
  const [latest] = matching.filter((certificate) => !early.includes(certificate)).toSorted(byLatestExpiry);
  if (latest && !dateProblem(latest, validity)) return latest;
  const nearest = early[0] ?? latest;
  throw (
    (nearest && dateProblem(nearest, validity)) ??
    refuse(
      'the private key matches no certificate. If they are updated one after the other, the pair is taken once both are',
      'KeyMismatch',
    )
  );
}

const damagedKey = (): Error => refuse('the private key is damaged: what it signs does not verify', 'ValueDamaged');

/** A key with no certificate, such as one that signs tokens. */
export async function checkLoneKey(keys: readonly KeyObject[]): Promise<KeyObject> {
  const key = soleKey(keys);
  const isForSigning = /^(rsa|ec|ed|dsa)/.test(key.asymmetricKeyType ?? '');
  if (isForSigning && !(await canSignFor(key, createPublicKey(key)))) throw damagedKey();
  return key;
}

/** What tls.crt and tls.key are made of: the one key, its leaf, and the leaf's issuers in order. */
export async function choosePair(
  found: { readonly certificates: readonly X509Certificate[]; readonly keys: readonly KeyObject[] },
  validity: Validity,
  remarks: Remarks,
): Promise<{ chain: X509Certificate[]; key: KeyObject }> {
  const certificates = distinct(found.certificates);
  const key = soleKey(found.keys);
  const matching = certificates.filter((certificate) => isKeyOf(key, certificate));
  const leaf = chooseLeaf(matching, validity, remarks);
  const others = certificates.filter((certificate) => !matching.includes(certificate));
  await learnSignatures(leaf, others, []);
  const chain = orderChain(leaf, others);
  const [dropped, ...more] = others.filter((certificate) => !chain.includes(certificate));
  if (dropped) {
    remarks.warn(
      'CertificateDropped',
      `dropped ${quote(nameOf(dropped))}${more.length ? ` and ${more.length} more` : ''}: not part of the leaf's chain`,
    );
  }
  for (const { serialNumber } of matching.filter((certificate) => certificate !== leaf)) {
    remarks.warn(
      'CertificateDropped',
      `left out the certificate with serial ${serialNumber}: it has the leaf's key, and the leaf is the valid one that expires last`,
    );
  }
  return { chain, key };
}

function brokenLinkIn(chain: readonly X509Certificate[]): string | undefined {
  const certificate = chain.find(brokenCryptography);
  return certificate && `the certificate ${quote(nameOf(certificate))} ${brokenCryptography(certificate)}`;
}

/**
 * Refuses a leaf that cannot be used. A leaf that is out of date may lie unused beside a good one, so it is refused
 * only if it is the best that the set has, or would replace another. `predecessorOf` parses, so it is asked last.
 */
export async function checkLeaves(
  leaves: readonly FoundLeaf[],
  predecessorOf: (leaf: FoundLeaf) => Leaf | undefined,
  validity: Validity,
  remarks: Remarks,
): Promise<void> {
  const withKeys = leaves.filter(({ hasKey }) => hasKey);
  const hasValidLeaf = withKeys.some(({ certificate }) => !dateProblem(certificate, validity));
  for (const leaf of withKeys) {
    const { certificate, chain, key } = leaf;
    remarks.changesAt(notBefore(certificate));
    const outOfDate = dateProblem(certificate, validity);
    if (outOfDate && (!hasValidLeaf || predecessorOf(leaf)?.certificate.raw.equals(certificate.raw) === false))
      throw outOfDate;
    if (key && !(await canSignFor(key, certificate.publicKey))) throw damagedKey();

    const broken = brokenLinkIn(chain);
    const old = broken && predecessorOf(leaf);
    if (old && !brokenLinkIn(old.chain))
      throw refuse(
        `${broken}, which no TLS library takes. Reissue it with RSA-2048 or ECDSA, and SHA-256`,
        'CryptographyBroken',
      );
  }
}

export const chainIncomplete = (top: X509Certificate): string =>
  `the chain is incomplete: it lacks the intermediate ${quote(issuerNameOf(top))}. Store it after the leaf`;

/** What is wrong with a chain as it stands, so a new pod and an old one agree. */
export function warnOfChain(
  { certificate: leaf, chain }: FoundLeaf,
  cas: readonly X509Certificate[],
  now: number,
  remarks: Remarks,
): void {
  for (const certificate of chain) {
    remarks.changesAt(notAfter(certificate) + 1);
    if (notAfter(certificate) >= now) continue;
    remarks.warn(
      'CertificateExpired',
      `the certificate ${quote(nameOf(certificate))} has expired, and is published all the same` +
        (certificate === leaf ? '' : '. EXPECT_ISSUER would refuse a leaf that depends on it'),
    );
  }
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
    `a peer that trusts the pod's CAs may refuse the certificate ${quote(nameOf(leaf))}: ${problem}. EXPECT_ISSUER would have refused it`,
  );
}

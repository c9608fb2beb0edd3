import { createPublicKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { isoTime } from '../../lib/clock.ts';
import { quote } from '../../lib/errors.ts';
import { distinct, nameOf, notAfter, notBefore } from '../../pki/certificate.ts';
import { byLatestExpiry, orderChain } from '../../pki/chain.ts';
import { canSignFor, isKeyOf, type EncodedKey } from '../../pki/key.ts';
import { learnSignatures } from '../../pki/pace.ts';
import type { Gathered } from './gather.ts';
import { refuse } from './inputs.ts';
import type { Remarks } from './remarks.ts';

/** A leaf, its issuers in order, and its key. */
export interface Identity {
  readonly leaf: X509Certificate;
  readonly chain: readonly X509Certificate[];
  readonly key: EncodedKey;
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

function chooseLeaf(
  matching: readonly X509Certificate[],
  now: number,
  allowExpired: boolean,
  remarks: Remarks,
): X509Certificate {
  const early = matching
    .filter((certificate) => notBefore(certificate) > now)
    .toSorted((a, b) => notBefore(a) - notBefore(b));
  for (const certificate of early) remarks.changesAt(notBefore(certificate));
  const [latest] = matching.filter((certificate) => !early.includes(certificate)).toSorted(byLatestExpiry);
  if (latest && (notAfter(latest) >= now || allowExpired)) return latest;
  if (early[0])
    throw refuse(
      `the certificate ${quote(nameOf(early[0]))} is held until it becomes valid, at ${isoTime(notBefore(early[0]))}`,
      'LeafNotYetValid',
    );
  if (latest)
    throw refuse(
      `the certificate ${quote(nameOf(latest))} expired at ${isoTime(notAfter(latest))}. Renew it, or set ALLOW_EXPIRED`,
      'LeafExpired',
    );
  throw refuse(
    'the private key matches no certificate. If they are updated one after the other, the pair is taken once both are',
    'KeyMismatch',
  );
}

const damagedKey = (): Error => refuse('the private key is damaged: what it signs does not verify', 'ValueDamaged');

/** A key with no certificate, such as one that signs tokens. */
export async function checkLoneKey(
  keys: readonly KeyObject[],
  encode: (key: KeyObject) => EncodedKey,
): Promise<EncodedKey | undefined> {
  if (keys.length === 0) return undefined;
  const key = soleKey(keys);
  const isForSigning = /^(rsa|ec|ed|dsa)/.test(key.asymmetricKeyType ?? '');
  if (isForSigning && !(await canSignFor(key, createPublicKey(key)))) throw damagedKey();
  return encode(key);
}

export async function checkIdentity(
  material: Pick<Gathered, 'certificates' | 'keys' | 'caSources'>,
  now: number,
  allowExpired: boolean,
  encode: (key: KeyObject) => EncodedKey,
  remarks: Remarks,
): Promise<Identity | undefined> {
  const certificates = distinct(material.certificates);
  if (certificates.length === 0) {
    if (material.keys.length > 0) throw refuse('there is a private key but no certificate yet', 'CertificateMissing');
    return undefined;
  }
  const key = soleKey(material.keys);
  const matching = certificates.filter((certificate) => isKeyOf(key, certificate));
  const leaf = chooseLeaf(matching, now, allowExpired, remarks);
  if (!(await canSignFor(key, leaf.publicKey))) throw damagedKey();

  const others = certificates.filter((certificate) => !matching.includes(certificate));
  await learnSignatures(leaf, others, distinct(material.caSources.flatMap(({ cas }) => cas)));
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
  for (const certificate of chain) {
    remarks.changesAt(notAfter(certificate) + 1);
    if (notAfter(certificate) >= now) continue;
    remarks.warn(
      'CertificateExpired',
      `the certificate ${quote(nameOf(certificate))} has expired, and is published all the same` +
        (certificate === leaf ? '' : '. EXPECT_ISSUER would refuse a leaf that depends on it'),
    );
  }
  return { leaf, chain, key: encode(key) };
}

// Private keys: how they are written, and whether one belongs to a certificate.
import { createPrivateKey, sign, verify, type KeyObject, type X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import { toPem } from './pem.ts';

export const KEY_LABELS = { pkcs8: 'PRIVATE KEY', pkcs1: 'RSA PRIVATE KEY', sec1: 'EC PRIVATE KEY' } as const;

export const KEY_TYPES = ['pkcs8', 'pkcs1', 'sec1'] as const;

export interface StoredForm {
  readonly type: keyof typeof KEY_LABELS;
  /** Unset for a key that came out of a keystore or was decrypted. */
  readonly der?: Buffer;
}

/** How each decoded key was stored, which a KeyObject forgets. */
export const storedForms = new WeakMap<KeyObject, StoredForm>();

export interface EncodedKey {
  readonly pem: Buffer;
  readonly pkcs8: Buffer;
  readonly wasEncrypted: boolean;
}

/** OpenSSL verifies nothing longer. */
const MOST_RSA_BITS = 16_384;
/** A larger key may take seconds to sign, so it does that off the main thread. */
const QUICK_KEY_BYTES = 1300;
const JWK_CURVES: readonly unknown[] = ['prime256v1', 'secp384r1', 'secp521r1'];

/** The key as PKCS#8. Programs differ in which optional parts of an EC key they store; going through JWK evens that out. */
export function toPkcs8(key: KeyObject): Buffer {
  const canonical = JWK_CURVES.includes(key.asymmetricKeyDetails?.namedCurve)
    ? createPrivateKey({ key: key.export({ format: 'jwk' }), format: 'jwk' })
    : key;
  return canonical.export({ type: 'pkcs8', format: 'der' });
}

/** Reads the key file that the volume has. */
type HeldKey = () => Buffer | undefined;

/** A volume may hold this key exported anew, as the first release wrote every key. It then keeps that encoding. */
function plainPkcs8(key: KeyObject, stored: Buffer, held: HeldKey | undefined): Buffer {
  if (!held) return stored;
  const exported = toPkcs8(key);
  return !exported.equals(stored) && held()?.toString() === toPem(KEY_LABELS.pkcs8, exported) ? exported : stored;
}

/** Plain PKCS#8 keeps its bytes: exporting it again can change them, as from an ML-DSA seed to the expanded key. */
export function encodeKey(key: KeyObject, format: 'pkcs8' | 'stored', held?: HeldKey): EncodedKey {
  const { type, der } = storedForms.get(key) ?? { type: 'pkcs8' };
  const pkcs8 = type === 'pkcs8' && der ? plainPkcs8(key, der, format === 'pkcs8' ? held : undefined) : toPkcs8(key);
  const pem =
    format === 'stored' && type !== 'pkcs8'
      ? toPem(KEY_LABELS[type], der ?? key.export({ type, format: 'der' }))
      : toPem(KEY_LABELS.pkcs8, pkcs8);
  return { pem: Buffer.from(pem), pkcs8, wasEncrypted: !der };
}

export function isKeyOf(key: KeyObject, certificate: X509Certificate): boolean {
  try {
    return certificate.checkPrivateKey(key);
  } catch {
    return false;
  }
}

const toBigInt = (digits = ''): bigint => BigInt(`0x0${Buffer.from(digits, 'base64url').toString('hex')}`);

/** Whether the numbers of an RSA key fit each other. A trial signature would be half of the work of a whole plan. */
function isConsistentRsa(key: KeyObject): boolean {
  const bits = key.asymmetricKeyType === 'rsa' ? (key.asymmetricKeyDetails?.modulusLength ?? 0) : 0;
  if (bits < 2048 || bits > 8192) return false;
  const jwk = key.export({ format: 'jwk' });
  const [e, d, p, q] = [toBigInt(jwk.e), toBigInt(jwk.d), toBigInt(jwk.p), toBigInt(jwk.q)];
  const fits = (prime: bigint, exponent: bigint): boolean =>
    prime > 2n && d % (prime - 1n) === exponent && (e * exponent) % (prime - 1n) === 1n;
  return (
    p * q === toBigInt(jwk.n) &&
    fits(p, toBigInt(jwk.dp)) &&
    fits(q, toBigInt(jwk.dq)) &&
    (toBigInt(jwk.qi) * q) % p === 1n
  );
}

/** `checkPrivateKey` compares only the public halves, so it passes a key whose private half is damaged. */
export async function canSignFor(key: KeyObject, publicKey: KeyObject): Promise<boolean> {
  // An RSA-PSS key may be tied to one hash, and so may its copy in the certificate.
  const tied =
    key.asymmetricKeyType === 'rsa-pss'
      ? (publicKey.asymmetricKeyDetails?.hashAlgorithm ?? key.asymmetricKeyDetails?.hashAlgorithm)
      : undefined;
  const digest = tied ?? (/^(rsa|ec$|dsa)/.test(key.asymmetricKeyType ?? '') ? 'sha256' : null);
  const message = Buffer.from('certferry');
  try {
    if (isConsistentRsa(key)) return true;
    if ((key.asymmetricKeyDetails?.modulusLength ?? 0) > MOST_RSA_BITS) return false;
    const isSlow = /^(rsa|dsa)/.test(key.asymmetricKeyType ?? '') && toPkcs8(key).length > QUICK_KEY_BYTES;
    const signature = isSlow ? await promisify(sign)(digest, message, key) : sign(digest, message, key);
    return verify(digest, message, publicKey, signature);
  } catch {
    return false;
  }
}

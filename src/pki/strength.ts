// Keys and signatures that today's TLS libraries refuse.
import type { X509Certificate } from 'node:crypto';
import { isSelfIssued } from './certificate.ts';
import { inside } from './der.ts';
import { signatureAlgorithm } from './extensions.ts';

/** By the DER of their OIDs. */
const WEAK_SIGNATURES: Readonly<Record<string, string>> = {
  '2a864886f70d010102': 'MD2',
  '2a864886f70d010104': 'MD5',
  '2a864886f70d010105': 'SHA-1',
  '2b0e03021d': 'SHA-1',
  '2a8648ce3d0401': 'SHA-1',
  '2a8648ce380403': 'SHA-1',
};
const RSA_PSS = '2a864886f70d01010a';
const PSS_HASH = 0xa0;
const GO_CURVES = ['secp224r1', 'prime256v1', 'secp384r1', 'secp521r1'];

export interface KeyKind {
  readonly type: string;
  readonly bits?: number;
  readonly curve?: string;
}

export function keyKindOf(certificate: X509Certificate): KeyKind {
  try {
    const { asymmetricKeyType: type = 'unknown', asymmetricKeyDetails: details } = certificate.publicKey;
    return { type: type.toUpperCase(), bits: details?.modulusLength, curve: details?.namedCurve };
  } catch {
    // OpenSSL loads a certificate whose public key it cannot read.
    return { type: 'UNKNOWN' };
  }
}

/** What is wrong with a certificate's key, as words that follow its name. */
export type KeyRule = (certificate: X509Certificate) => string | undefined;

const showKey = ({ type, bits, curve }: KeyKind): string =>
  `has ${type === 'DSA' ? 'a' : 'an'} ${type} key${bits ? ` of ${bits} bits` : ''}${curve ? ` on ${curve}` : ''}`;

function keyShorterThan(modulusBits: number, curveBits: number): KeyRule {
  return (certificate) => {
    const kind = keyKindOf(certificate);
    const curveSize = Number(/\d{3}/.exec(kind.curve ?? '')?.[0] ?? Infinity);
    return (kind.bits ?? Infinity) < modulusBits || curveSize < curveBits ? showKey(kind) : undefined;
  };
}

/** Under 112 bits of security, which OpenSSL refuses at the level that Debian and Red Hat set. */
export const weakKey = keyShorterThan(2048, 224);

/** Under 80 bits of security, which OpenSSL refuses at its lowest level that checks anything, and Go and Java too. */
const brokenKey = keyShorterThan(1024, 160);

/** The API server is written in Go, which takes shorter RSA keys than OpenSSL does, and fewer types. */
export const keyThatGoRefuses: KeyRule = (certificate) => {
  const kind = keyKindOf(certificate);
  const { type, bits = 0, curve = '' } = kind;
  const isTaken = type === 'ED25519' || (type === 'RSA' && bits >= 1024) || GO_CURVES.includes(curve);
  return isTaken ? undefined : `${showKey(kind)}, which Go does not take`;
};

/** Nobody checks a root's signature on itself. */
export function weakSignature(certificate: X509Certificate): string | undefined {
  if (isSelfIssued(certificate)) return undefined;
  const [id, parameters] = signatureAlgorithm(certificate);
  const oid = id?.content.toString('hex') ?? '';
  // PSS that names no hash uses SHA-1.
  const isPssWithSha1 = oid === RSA_PSS && !inside(parameters).some(({ tag }) => tag === PSS_HASH);
  const digest = isPssWithSha1 ? 'SHA-1' : WEAK_SIGNATURES[oid];
  return digest && `is signed with ${digest}`;
}

/** What every TLS library refuses, as words that follow the certificate's name. Some still take RSA-1024 and SHA-1. */
export function brokenCryptography(certificate: X509Certificate): string | undefined {
  const signature = weakSignature(certificate);
  return brokenKey(certificate) ?? (signature?.endsWith('SHA-1') ? undefined : signature);
}

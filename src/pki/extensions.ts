// What Node does not tell of a certificate. OpenSSL has parsed it already, so this only has to find its way through.
import type { X509Certificate } from 'node:crypto';
import { TAG, elementAt, inside, numberIn, type Element } from './der.ts';

/** The DER of each OID. */
const IDS = {
  keyUsage: '551d0f',
  subjectAltName: '551d11',
  basicConstraints: '551d13',
  nameConstraints: '551d1e',
  crlDistributionPoints: '551d1f',
  certificatePolicies: '551d20',
  policyMappings: '551d21',
  authorityKeyId: '551d23',
  policyConstraints: '551d24',
  extendedKeyUsage: '551d25',
  inhibitAnyPolicy: '551d36',
  timestamps: '2b06010401d679020402',
} as const;
/** Go lets these be critical, and no others. */
const MAY_BE_CRITICAL: readonly string[] = Object.values(IDS).filter(
  (id) => id !== IDS.authorityKeyId && id !== IDS.timestamps,
);
const [KEY_ID, VERSION, EXTENSIONS] = [0x80, 0xa0, 0xa3];

const signedParts = (der: Buffer): Element[] => inside(inside(elementAt(der))[0]);

interface Extension {
  readonly id: string;
  readonly isCritical: boolean;
  readonly value?: Element;
}

function readExtensions(certificate: X509Certificate): Extension[] {
  const [list] = inside(signedParts(certificate.raw).find(({ tag }) => tag === EXTENSIONS));
  return inside(list).map((extension) => {
    const parts = inside(extension);
    const isCritical = parts.some(({ tag, content }) => tag === TAG.boolean && content[0] !== 0);
    return { id: parts[0]?.content.toString('hex') ?? '', isCritical, value: inside(parts.at(-1))[0] };
  });
}

// A plan asks many times, and a certificate may have thousands.
const extensions = new WeakMap<X509Certificate, Extension[]>();

function extensionsOf(certificate: X509Certificate): Extension[] {
  const known = extensions.get(certificate) ?? readExtensions(certificate);
  extensions.set(certificate, known);
  return known;
}

export const extensionOf = (certificate: X509Certificate, name: keyof typeof IDS): Element | undefined =>
  extensionsOf(certificate).find(({ id }) => id === IDS[name])?.value;

export const isCritical = (certificate: X509Certificate, name: keyof typeof IDS): boolean =>
  extensionsOf(certificate).some((extension) => extension.id === IDS[name] && extension.isCritical);

export const hasUnknownCritical = (certificate: X509Certificate): boolean =>
  extensionsOf(certificate).some((extension) => extension.isCritical && !MAY_BE_CRITICAL.includes(extension.id));

/** Whether it carries the timestamps of Certificate Transparency, as the leaves of public CAs do. */
export const isPubliclyLogged = (certificate: X509Certificate): boolean =>
  extensionOf(certificate, 'timestamps') !== undefined;

export const issuerKeyId = (certificate: X509Certificate): string | undefined =>
  inside(extensionOf(certificate, 'authorityKeyId'))
    .find(({ tag }) => tag === KEY_ID)
    ?.content.toString('hex');

export const isVersion1 = (certificate: X509Certificate): boolean => signedParts(certificate.raw)[0]?.tag !== VERSION;

function fieldsOf(certificate: X509Certificate): Partial<Record<'algorithm' | 'issuer' | 'subject' | 'key', Element>> {
  const [, algorithm, issuer, , subject, key] = signedParts(certificate.raw).filter(({ tag }) => tag !== VERSION);
  return { algorithm, issuer, subject, key };
}

/** The names as they are encoded. */
export const issuerBytes = (certificate: X509Certificate): Buffer | undefined => fieldsOf(certificate).issuer?.content;
export const subjectBytes = (certificate: X509Certificate): Buffer | undefined =>
  fieldsOf(certificate).subject?.content;

/** The public key without its algorithm, which is what key IDs are hashes of. */
export const publicKeyBytes = (certificate: X509Certificate): Buffer | undefined =>
  inside(fieldsOf(certificate).key)[1]?.content.subarray(1);

/** The name of a revocation list's issuer, as it is encoded. It follows the algorithm. */
export const revocationIssuerBytes = (list: Buffer): Buffer | undefined =>
  signedParts(list).filter(({ tag }) => tag === TAG.sequence)[1]?.content;

/** The OID, and the parameters if it has any. */
export const signatureAlgorithm = (certificate: X509Certificate): Element[] => inside(fieldsOf(certificate).algorithm);

/** How many intermediates a CA allows below itself. */
export function pathLengthOf(ca: X509Certificate): number {
  const limit = inside(extensionOf(ca, 'basicConstraints')).find(({ tag }) => tag === TAG.integer);
  return limit ? numberIn(limit.content) : Infinity;
}

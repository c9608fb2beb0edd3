// What Node does not tell of a certificate. OpenSSL has parsed it already, so this only has to find its way through.
import type { X509Certificate } from 'node:crypto';

export interface Element {
  readonly tag: number;
  readonly content: Buffer;
}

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
const [BOOLEAN, INTEGER, KEY_ID, VERSION, EXTENSIONS] = [0x01, 0x02, 0x80, 0xa0, 0xa3];

export const numberIn = (bytes: Buffer): number => bytes.reduce((value, byte) => value * 256 + byte, 0);

/** The DER elements inside one. It never throws: what is cut short comes out short. */
export function inside(parent: Pick<Element, 'content'> | undefined): Element[] {
  const elements: Element[] = [];
  for (let rest = parent?.content; rest && rest.length >= 2;) {
    const first = rest.readUInt8(1);
    const start = first < 0x80 ? 2 : 2 + first - 0x80;
    const end = start + (first < 0x80 ? first : numberIn(rest.subarray(2, start)));
    elements.push({ tag: rest.readUInt8(0), content: rest.subarray(start, end) });
    rest = rest.subarray(end);
  }
  return elements;
}

const signedParts = ({ raw }: X509Certificate): Element[] => inside(inside(inside({ content: raw })[0])[0]);

interface Extension {
  readonly id: string;
  readonly isCritical: boolean;
  readonly value?: Element;
}

function readExtensions(certificate: X509Certificate): Extension[] {
  const [list] = inside(signedParts(certificate).find(({ tag }) => tag === EXTENSIONS));
  return inside(list).map((extension) => {
    const parts = inside(extension);
    const isCritical = parts.some(({ tag, content }) => tag === BOOLEAN && content[0] !== 0);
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

export const isVersion1 = (certificate: X509Certificate): boolean => signedParts(certificate)[0]?.tag !== VERSION;

function fieldsOf(certificate: X509Certificate): Partial<Record<'algorithm' | 'issuer' | 'subject', Element>> {
  const [, algorithm, issuer, , subject] = signedParts(certificate).filter(({ tag }) => tag !== VERSION);
  return { algorithm, issuer, subject };
}

/** The names as they are encoded. */
export const issuerBytes = (certificate: X509Certificate): Buffer | undefined => fieldsOf(certificate).issuer?.content;
export const subjectBytes = (certificate: X509Certificate): Buffer | undefined =>
  fieldsOf(certificate).subject?.content;

/** The OID, and the parameters if it has any. */
export const signatureAlgorithm = (certificate: X509Certificate): Element[] => inside(fieldsOf(certificate).algorithm);

/** How many intermediates a CA allows below itself. */
export function pathLengthOf(ca: X509Certificate): number {
  const limit = inside(extensionOf(ca, 'basicConstraints')).find(({ tag }) => tag === INTEGER);
  return limit ? numberIn(limit.content) : Infinity;
}

// Small questions about one certificate, and its PEM and status.
import { X509Certificate } from 'node:crypto';
import type { CertificateStatus } from '../api/status-schema.ts';
import { isoTime } from '../lib/clock.ts';
import { pemBlocks, toPem } from './pem.ts';

export const notBefore = (certificate: X509Certificate): number => Date.parse(certificate.validFrom);
export const notAfter = (certificate: X509Certificate): number => Date.parse(certificate.validTo);

// Node gives no name at all for an empty one, which SPIFFE leaves have.
const oneLine = (name: string | undefined): string => name?.replaceAll('\n', ', ') ?? '';

export const nameOf = (certificate: X509Certificate): string =>
  oneLine(certificate.subject) || (certificate.subjectAltName ?? `serial ${certificate.serialNumber}`);

export const issuerNameOf = (certificate: X509Certificate): string => oneLine(certificate.issuer);

/** Whether it names itself as its issuer, as a root does. */
export const isSelfIssued = (certificate: X509Certificate): boolean => certificate.subject === certificate.issuer;

// Ordering a chain, EXPECT_ISSUER and the warnings each ask about the same links.
const signers = new WeakMap<X509Certificate, Map<string, boolean>>();

function verifies(certificate: X509Certificate, issuer: X509Certificate): boolean {
  try {
    return certificate.verify(issuer.publicKey);
  } catch {
    // OpenSSL loads a certificate whose public key it cannot read.
    return false;
  }
}

export function isSignedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  const known = signers.get(certificate) ?? new Map<string, boolean>();
  const isSigner = known.get(issuer.fingerprint256) ?? verifies(certificate, issuer);
  signers.set(certificate, known.set(issuer.fingerprint256, isSigner));
  return isSigner;
}

export function isIssuedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  return certificate.checkIssued(issuer) && isSignedBy(certificate, issuer);
}

/** Unlike `isIssuedBy`, it holds for a leaf whose key usage does not include signing certificates. */
export function isSelfSigned(certificate: X509Certificate): boolean {
  return isSelfIssued(certificate) && isSignedBy(certificate, certificate);
}

export const isAmong = (certificate: X509Certificate, others: readonly X509Certificate[]): boolean =>
  others.some(({ raw }) => raw.equals(certificate.raw));

export function distinct(certificates: readonly X509Certificate[]): X509Certificate[] {
  return [...new Map(certificates.map((certificate) => [certificate.fingerprint256, certificate])).values()];
}

export function certificatesToPem(certificates: readonly X509Certificate[]): Buffer {
  return Buffer.from(certificates.map(({ raw }) => toPem('CERTIFICATE', raw)).join(''));
}

/** Reads back a file of the volume. Other blocks are passed over. */
export function certificatesFromPem(pem: Buffer | string): X509Certificate[] {
  return [...pemBlocks(pem.toString())]
    .filter(({ type }) => type === 'CERTIFICATE')
    .map(({ der }) => new X509Certificate(der));
}

export function describeCertificate(certificate: X509Certificate, kind: CertificateStatus['kind']): CertificateStatus {
  return {
    kind,
    subject: oneLine(certificate.subject),
    issuer: issuerNameOf(certificate),
    // Node escapes a comma inside a name, so this split is safe.
    names: certificate.subjectAltName?.split(', ') ?? [],
    serial: certificate.serialNumber,
    notBefore: isoTime(notBefore(certificate)),
    notAfter: isoTime(notAfter(certificate)),
    fingerprint: certificate.fingerprint256,
    ...(kind !== 'ca' && { pem: toPem('CERTIFICATE', certificate.raw) }),
  };
}

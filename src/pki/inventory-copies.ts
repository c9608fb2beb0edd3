// What the files that certferry did not make itself hold: copies and templates.
import type { KeyObject, X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type { CertificateStatus, CopiedLeaf, FileStatus, Inventory } from '../api/status-schema.ts';
import { Budget, LIMITS } from '../lib/limits.ts';
import { describeCertificate, distinct, isSelfIssued } from './certificate.ts';
import { orderChain } from './chain.ts';
import { scanFile, type Scan } from './inventory-scan.ts';
import { isKeyOf } from './key.ts';
import { learnSignatures, pace } from './pace.ts';

// Nobody has asked for these files to be checked, so they get a small part of what a bundle may cost.
const MOST_ROUNDS = 1_000_000;
const MOST_LEAVES = 32;
const MOST_INTERMEDIATES = 32;

export interface Copies extends Pick<Inventory, 'cas' | 'leaves'> {
  readonly files: ReadonlyMap<string, Pick<FileStatus, 'fingerprints' | 'opaque'>>;
}

const hasKeyAmong = (certificate: X509Certificate, keys: readonly KeyObject[]): boolean =>
  keys.slice(0, MOST_LEAVES).some((key) => isKeyOf(key, certificate));

/** `openssl req -x509` marks a server's own certificate as a CA, and old roots have no such mark. */
const isLeaf = (certificate: X509Certificate, keys: readonly KeyObject[]): boolean =>
  (!certificate.ca && (!isSelfIssued(certificate) || certificate.subjectAltName !== undefined)) ||
  hasKeyAmong(certificate, keys);

async function chainOf(leaf: X509Certificate, intermediates: readonly X509Certificate[]): Promise<CertificateStatus[]> {
  let chain = [leaf];
  try {
    await learnSignatures(leaf, intermediates, []);
    chain = orderChain(leaf, intermediates);
  } catch {
    // It is longer than any client follows.
  }
  return chain.map((certificate, index) => describeCertificate(certificate, index ? 'chain' : 'leaf'));
}

/** `described` are the certificates that the bundle's status has anyway. */
export async function inspectCopies(
  contents: ReadonlyMap<string, Buffer>,
  described: readonly CertificateStatus[],
  passwords: readonly Buffer[],
): Promise<Copies> {
  const budget = new Budget();
  budget.spend('rounds', LIMITS.rounds.most - MOST_ROUNDS);
  const scans = new Map<string, Scan>();
  for (const [name, bytes] of contents) {
    // A large file takes a while, and the files of all bundles are inspected in a row. Probes must not wait for that.
    await setImmediate();
    scans.set(name, await scanFile(bytes, { passwords, budget }));
  }

  const keys = [...scans.values()].flatMap((scan) => scan.keys);
  const intermediates = distinct([...scans.values()].flatMap((scan) => scan.certificates))
    .filter((certificate) => certificate.ca && !isSelfIssued(certificate))
    .slice(0, MOST_INTERMEDIATES);
  const known = new Set(described.map(({ fingerprint }) => fingerprint));
  const checked = new Set(described.filter(({ file }) => file === undefined).map(({ fingerprint }) => fingerprint));
  const cas = new Map<string, CertificateStatus>();
  const leaves = new Map<string, CopiedLeaf>();
  const files = new Map<string, Pick<FileStatus, 'fingerprints' | 'opaque'>>();
  for (const [file, scan] of scans) {
    const certificates = distinct(scan.certificates);
    for (const [index, certificate] of certificates.entries()) {
      await pace(index);
      const fingerprint = certificate.fingerprint256;
      if (!known.has(fingerprint) && !cas.has(fingerprint) && (certificate.ca || isSelfIssued(certificate)))
        cas.set(fingerprint, { ...describeCertificate(certificate, 'ca'), file });
      if (checked.has(fingerprint) || leaves.has(fingerprint) || !isLeaf(certificate, keys)) continue;
      if (leaves.size >= MOST_LEAVES) scan.opaque = 'unreadable';
      else
        leaves.set(fingerprint, {
          file,
          hasKey: hasKeyAmong(certificate, keys),
          chain: await chainOf(certificate, intermediates),
        });
    }
    files.set(file, { fingerprints: certificates.map(({ fingerprint256 }) => fingerprint256), opaque: scan.opaque });
  }
  return { files, cas: [...cas.values()], leaves: [...leaves.values()] };
}

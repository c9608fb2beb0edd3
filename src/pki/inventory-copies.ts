// Lists the certificates in files that are neither a leaf's nor lists of CAs, such as a kubeconfig or a template's output.
// A certificate is DER wherever it lies: bare, in a container, or under base64 in PEM, JSON, YAML or a variable. So the
// scan looks for DER, and only PKCS#12 needs to be opened.
import { isUtf8 } from 'node:buffer';
import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import type { CertificateStatus, CopiedLeaf, FileStatus, Inventory, Opacity } from '../api/status-schema.ts';
import { yieldToEventLoop } from '../lib/clock.ts';
import { Fault, isFault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { describeCertificate, distinct, isSelfIssued } from './certificate.ts';
import { learnSignatures, orderChain } from './chain.ts';
import { decodeMaterial } from './decode.ts';
import { TAG, headerAt } from './der.ts';
import { KEY_TYPES, isKeyOf } from './key.ts';
import { certificateFrom, isJavaKeystore, mostBytesOfKey, pace, smallBudget } from './material.ts';

interface Scan {
  readonly certificates: X509Certificate[];
  readonly keys: KeyObject[];
  opaque?: Opacity;
}

interface ScanLimits {
  readonly passwords: readonly Buffer[];
  /** Shared by the files of one bundle. */
  readonly budget: Budget;
}

const SMALLEST_CERTIFICATE = 128;
/** A kubeconfig has PEM under base64, and may itself lie in a Secret's manifest. */
const MOST_LAYERS = 3;
const CANDIDATES_PER_TURN = 10_000;
/** Version 3, and the start of its content's type. */
const PKCS12_START = /^020103(?:30(?:80|81..|82....|83......|..))06092a864886f70d0107/;
const SIGNED_DATA = '06092a864886f70d010702';
const CERTIFICATE_MARKER = /-----BEGIN(?:TRUSTED|X509)?CERTIFICATE-----[^-]{100}/g;
const PEM_KEY = /-----BEGIN (?:RSA |EC )?PRIVATE KEY-----([^-]{40,20000})-----END (?:RSA |EC )?PRIVATE KEY-----/g;

interface Extent {
  readonly content: number;
  readonly end: number;
}

/** Where the SEQUENCE at that offset has its content, and where it ends. BER may leave its length open. */
function sequenceAt(bytes: Buffer, offset: number): Extent | undefined {
  const header = bytes[offset] === TAG.sequence ? headerAt(bytes, offset) : undefined;
  return header && { content: header.start, end: header.end ?? bytes.length };
}

/** What is signed, its algorithm and its signature, filling the SEQUENCE exactly. */
function isSigned(bytes: Buffer, { content, end }: Extent): boolean {
  const signed = sequenceAt(bytes, content);
  const algorithm = signed && sequenceAt(bytes, signed.end);
  return algorithm !== undefined && algorithm.end < end && bytes[algorithm.end] === TAG.bits;
}

function keyFrom(der: Buffer): KeyObject[] {
  if (der.length > mostBytesOfKey(der)) return [];
  for (const type of KEY_TYPES) {
    try {
      return [createPrivateKey({ key: der, format: 'der', type })];
    } catch {
      // It may have the next form.
    }
  }
  return [];
}

async function openStore(store: Buffer, scan: Scan, { passwords, budget }: ScanLimits): Promise<void> {
  try {
    const { certificates, keys, keystore } = await decodeMaterial(store, passwords, budget);
    scan.certificates.push(...certificates);
    scan.keys.push(...keys);
    if (!keystore) scan.opaque = 'unreadable';
  } catch (error) {
    scan.opaque = isFault(error, 'locked') ? 'locked' : 'unreadable';
  }
}

/** Gives the number of bytes that it recognised. */
async function scanDer(bytes: Buffer, scan: Scan, limits: ScanLimits): Promise<number> {
  let [recognised, candidates] = [0, 0];
  for (let at = bytes.indexOf(TAG.sequence); at >= 0; at = bytes.indexOf(TAG.sequence, at + 1)) {
    if (++candidates % CANDIDATES_PER_TURN === 0) await yieldToEventLoop();
    const extent = sequenceAt(bytes, at);
    if (!extent || extent.end - at < SMALLEST_CERTIFICATE) continue;
    const { content, end } = extent;
    if (bytes[content] === TAG.integer && PKCS12_START.test(bytes.toString('hex', content, content + 20))) {
      await yieldToEventLoop();
      await openStore(bytes.subarray(at, end), scan, limits);
    } else if (isSigned(bytes, extent)) {
      await pace(limits.budget.spend('certificates', 1));
      // A request or a revocation list is signed in the same way.
      const certificate = certificateFrom(bytes.subarray(at, end));
      if (!certificate) continue;
      scan.certificates.push(certificate);
    } else continue;
    recognised += end - at;
    at = end - 1;
  }
  return recognised;
}

/** Without what text may put inside base64: white space, escaped line breaks and slashes, and UTF-16's zeros. */
const compact = (text: string): string => text.replace(/[\s\0]+/g, '').replace(/\\+[nrt]?/g, '');

async function scanBase64(bytes: Buffer, scan: Scan, limits: ScanLimits, layer: number): Promise<void> {
  const original = bytes.toString('latin1');
  for (const [, body = ''] of original.matchAll(PEM_KEY)) {
    await pace(limits.budget.spend('certificates', 1));
    scan.keys.push(...keyFrom(Buffer.from(body, 'base64')));
  }
  const text = compact(original);
  const before = scan.certificates.length;
  const runs = text.split(/[^A-Za-z\d+/]+/).filter(({ length }) => length > SMALLEST_CERTIFICATE);
  for (const [index, run] of runs.entries()) {
    await pace(index);
    // Words before it have joined the run, so it may start at any of the four places in a group.
    for (let skipped = 0, found = scan.certificates.length; skipped < 4; skipped++) {
      const decoded = Buffer.from(run.slice(skipped), 'base64');
      const recognised = await scanDer(decoded, scan, limits);
      if (decoded.length - recognised < SMALLEST_CERTIFICATE) break;
      if (layer < MOST_LAYERS && scan.certificates.length === found) await scanBase64(decoded, scan, limits, layer + 1);
    }
  }
  if ((text.match(CERTIFICATE_MARKER)?.length ?? 0) > scan.certificates.length - before) scan.opaque ??= 'unreadable';
}

const isText = (bytes: Buffer): boolean =>
  (isUtf8(bytes) && !bytes.includes(0)) || ['fffe', 'feff'].includes(bytes.toString('hex', 0, 2));

/** These keep every certificate in the clear, beside things that the scan does not know. */
const isOpenContainer = (bytes: Buffer): boolean =>
  isJavaKeystore(bytes) || bytes.toString('hex', 0, 16).includes(SIGNED_DATA);

async function scanFile(bytes: Buffer, limits: ScanLimits): Promise<Scan> {
  const scan: Scan = { certificates: [], keys: [] };
  try {
    const recognised = await scanDer(bytes, scan, limits);
    if (recognised < bytes.length) await scanBase64(bytes, scan, limits, 1);
    if (isText(bytes) || isOpenContainer(bytes)) return scan;
    const keys = recognised === 0 && sequenceAt(bytes, 0)?.end === bytes.length ? keyFrom(bytes) : [];
    scan.keys.push(...keys);
    if (keys.length === 0 && bytes.length - recognised >= SMALLEST_CERTIFICATE) scan.opaque ??= 'unrecognised';
  } catch (error) {
    // It has more certificates than a bundle may.
    if (!(error instanceof Fault)) throw error;
    scan.opaque = 'unreadable';
  }
  return scan;
}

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
  const budget = smallBudget();
  const scans = new Map<string, Scan>();
  for (const [name, bytes] of contents) {
    // A large file takes a while, and the files of all bundles are inspected in a row. Probes must not wait for that.
    await yieldToEventLoop();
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

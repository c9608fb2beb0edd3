// Finds the certificates in a file of any form. A certificate is DER wherever it lies: bare, in PKCS#7, in a JKS, or
// under base64 in PEM, JSON, YAML or a variable. So the scan looks for DER, and only PKCS#12 needs to be opened.
import { isUtf8 } from 'node:buffer';
import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type { Opacity } from '../api/status-schema.ts';
import { Fault, isFault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { decodeMaterial } from './decode.ts';
import { KEY_TYPES } from './key.ts';
import { certificateFrom, isJavaKeystore, mostBytesOfKey } from './material.ts';
import { pace } from './pace.ts';

export interface Scan {
  readonly certificates: X509Certificate[];
  readonly keys: KeyObject[];
  opaque?: Opacity;
}

export interface ScanLimits {
  readonly passwords: readonly Buffer[];
  /** Shared by the files of one bundle. */
  readonly budget: Budget;
}

const SMALLEST_CERTIFICATE = 128;
/** A kubeconfig has PEM under base64, and may itself lie in a Secret's manifest. */
const MOST_LAYERS = 3;
const CANDIDATES_PER_TURN = 10_000;
const SEQUENCE = 0x30;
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
  const form = bytes[offset + 1];
  if (bytes[offset] !== SEQUENCE || form === undefined || form > 0x83) return undefined;
  const content = offset + 2 + Math.max(0, form - 0x80);
  if (content > bytes.length) return undefined;
  if (form === 0x80) return { content, end: bytes.length };
  const end = content + (form < 0x80 ? form : bytes.readUIntBE(offset + 2, form - 0x80));
  return end <= bytes.length ? { content, end } : undefined;
}

/** What is signed, its algorithm and its signature, filling the SEQUENCE exactly. */
function isSigned(bytes: Buffer, { content, end }: Extent): boolean {
  const signed = sequenceAt(bytes, content);
  const algorithm = signed && sequenceAt(bytes, signed.end);
  return algorithm !== undefined && algorithm.end < end && bytes[algorithm.end] === 0x03;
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
    const { certificates, keys, isKeystore } = await decodeMaterial(store, passwords, budget);
    scan.certificates.push(...certificates);
    scan.keys.push(...keys);
    if (!isKeystore) scan.opaque = 'unreadable';
  } catch (error) {
    scan.opaque = isFault(error, 'locked') ? 'locked' : 'unreadable';
  }
}

/** Gives the number of bytes that it recognised. */
async function scanDer(bytes: Buffer, scan: Scan, limits: ScanLimits): Promise<number> {
  let [recognised, candidates] = [0, 0];
  for (let at = bytes.indexOf(SEQUENCE); at >= 0; at = bytes.indexOf(SEQUENCE, at + 1)) {
    if (++candidates % CANDIDATES_PER_TURN === 0) await setImmediate();
    const extent = sequenceAt(bytes, at);
    if (!extent || extent.end - at < SMALLEST_CERTIFICATE) continue;
    const { content, end } = extent;
    if (bytes[content] === 0x02 && PKCS12_START.test(bytes.toString('hex', content, content + 20))) {
      await setImmediate();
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

export async function scanFile(bytes: Buffer, limits: ScanLimits): Promise<Scan> {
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

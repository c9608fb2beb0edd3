// The text of one caBundle. What certferry did not write there stays byte for byte.
import { X509Certificate } from 'node:crypto';
import { fromBase64 } from '../../../lib/base64.ts';
import { LIMITS } from '../../../lib/limits.ts';
import { toPem } from '../../../pki/pem.ts';
import { invalid, type CaField } from './target-kinds.ts';

/**
 * The line above each CA that certferry added; PEM readers skip it. It is here and not in the annotation so that it is
 * lost only together with its CA, and so that a CA can be certferry's in one webhook and somebody else's in the next.
 */
const MARK = '# added by certferry';

// As strict as Go, which reads the caBundle: it passes over a block that is indented or has lost its line breaks.
const BLOCK = new RegExp(
  `(?<![^\\n])(${MARK}\\r?\\n)?-----BEGIN CERTIFICATE-----[ \\t]*\\r?\\n([A-Za-z0-9+/= \\t\\r\\n]*\\n)-----END CERTIFICATE-----[ \\t]*(?:\\r?\\n|$)`,
  'g',
);

export interface CaEntry {
  readonly certificate: X509Certificate;
  readonly addedByCertferry: boolean;
  /** Its text, with the mark. */
  readonly text: string;
}

export interface CaBundle {
  readonly text: string;
  readonly entries: readonly CaEntry[];
}

function parseCertificate(body: string): X509Certificate | undefined {
  try {
    return new X509Certificate(Buffer.from(body, 'base64'));
  } catch {
    return undefined;
  }
}

function problemWith(rest: string, certificates: number): string | undefined {
  if (rest.includes('PRIVATE KEY-----')) return 'holds a private key';
  if (rest.startsWith('\xef\xbb\xbf-----')) return 'starts with a byte order mark, which hides its first certificate';
  if (/-----(BEGIN|END)/.test(rest)) return 'holds PEM that is not a certificate, is indented or is cut short';
  if (certificates > 0 || rest.trim() === '') return undefined;
  return rest.startsWith('LS0tLS1CRUdJTi') ? 'is encoded in base64 twice' : 'holds something other than certificates';
}

export function readCaBundle({ label, value = '' }: CaField): CaBundle {
  const refuse = (problem: string): never => {
    throw invalid(`${label} ${problem}. Empty it, or put only PEM certificates in it`);
  };
  const bytes = value === null ? Buffer.alloc(0) : typeof value === 'string' ? fromBase64(value) : undefined;
  const text = bytes?.toString('latin1') ?? refuse('is not base64');
  const blocks = [...text.matchAll(BLOCK)];
  if (blocks.length > LIMITS.certificates.most) refuse(`holds more than ${LIMITS.certificates.most} certificates`);
  const problem = problemWith(text.replace(BLOCK, ''), blocks.length);
  if (problem) refuse(problem);
  const entries = blocks.map(([block, mark, body = '']) => ({
    certificate: parseCertificate(body) ?? refuse('holds a damaged certificate'),
    addedByCertferry: mark !== undefined,
    text: block,
  }));
  return { text, entries };
}

export const holds = (bundle: CaBundle, fingerprint: string): boolean =>
  bundle.entries.some(({ certificate }) => certificate.fingerprint256 === fingerprint);

/** Appends each of `add` that is missing, and takes out each of certferry's own that `keeps` does not want. */
export function editCaBundle(
  bundle: CaBundle,
  add: readonly X509Certificate[],
  keeps: (fingerprint: string) => boolean,
): CaBundle {
  const gone = bundle.entries.filter((entry) => entry.addedByCertferry && !keeps(entry.certificate.fingerprint256));
  const added = add
    .filter(({ fingerprint256 }) => !holds(bundle, fingerprint256))
    .map((certificate) => ({
      certificate,
      addedByCertferry: true,
      text: `${MARK}\n${toPem('CERTIFICATE', certificate.raw)}`,
    }));
  if (gone.length + added.length === 0) return bundle;
  const rest = gone.reduce((text, entry) => text.replace(entry.text, ''), bundle.text);
  const start = rest.trim() === '' ? '' : rest.endsWith('\n') ? rest : `${rest}\n`;
  return {
    text: start + added.map(({ text }) => text).join(''),
    entries: [...bundle.entries.filter((entry) => !gone.includes(entry)), ...added],
  };
}

export const encodeCaBundle = ({ text }: CaBundle): string => Buffer.from(text, 'latin1').toString('base64');

// Adds a root to a field of PEM, or takes one out. Every other byte stays as it is.
import { X509Certificate } from 'node:crypto';
import { isCa } from '../../pki/path.ts';
import { toPem } from '../../pki/pem.ts';

export interface Roots {
  readonly from: X509Certificate;
  readonly to: X509Certificate;
}

// Only a block on lines of its own, perhaps after a BOM. One that is indented or escaped is part of another format.
const BLOCK =
  /(?<=^|^\xef\xbb\xbf)-----BEGIN CERTIFICATE-----(?<body>[A-Za-z\d+/=\s]+)-----END CERTIFICATE-----[ \t]*(?<lineEnd>\r?\n|$)/gm;

/** Latin-1 gives back the same bytes, whatever the comments are written in. */
const textOf = (field: Buffer): string => field.toString('latin1');
const isBlockOf = (root: X509Certificate, body = ''): boolean => root.raw.equals(Buffer.from(body, 'base64'));

function findBlock(field: Buffer, root: X509Certificate): RegExpExecArray | undefined {
  return [...textOf(field).matchAll(BLOCK)].find(({ groups }) => isBlockOf(root, groups?.body));
}

export const holdsRoot = (field: Buffer, root: X509Certificate): boolean => findBlock(field, root) !== undefined;

/** A leaf's chain may end in the root, but it is no list of what to trust. */
export function isChain(field: Buffer): boolean {
  const [first] = textOf(field).matchAll(BLOCK);
  try {
    return !isCa(new X509Certificate(Buffer.from(first?.groups?.body ?? '', 'base64')));
  } catch {
    return false;
  }
}

/** Puts the new root straight after the old one, with the same line ends. */
export function withNewRoot(field: Buffer, { from, to }: Roots): Buffer {
  const old = findBlock(field, from);
  if (!old || holdsRoot(field, to)) return field;
  const lineEnd = old[0].includes('\r\n') ? '\r\n' : '\n';
  const block = toPem('CERTIFICATE', to.raw).replaceAll('\n', lineEnd);
  const added = Buffer.from(old.groups?.lineEnd ? block : lineEnd + block);
  const end = old.index + old[0].length;
  return Buffer.concat([field.subarray(0, end), added, field.subarray(end)]);
}

export function withoutOldRoot(field: Buffer, { from }: Roots): Buffer {
  const rest = textOf(field).replace(BLOCK, (block, body: string) => (isBlockOf(from, body) ? '' : block));
  return Buffer.from(rest, 'latin1');
}

// The one reader and writer of DER. It reads an element only when asked, and takes BER's open lengths and split strings.
import { Fault } from '../lib/errors.ts';
import { LIMITS, enforce } from '../lib/limits.ts';

export const TAG = {
  boolean: 0x01,
  integer: 0x02,
  bits: 0x03,
  octets: 0x04,
  null: 0x05,
  oid: 0x06,
  bmpString: 0x1e,
  sequence: 0x30,
  set: 0x31,
  /** What ASN.1 writes as [0] and [1]. */
  context0: 0xa0,
  context1: 0xa1,
} as const;

const CONSTRUCTED = 0x20;
const OPEN_LENGTH = 0x80;
const MOST_LENGTH_BYTES = 4;
const LONGEST_OID = 32;

export interface Element {
  readonly tag: number;
  readonly content: Buffer;
  /** The whole element, with its header. */
  readonly raw: Buffer;
}

export interface Header {
  readonly tag: number;
  /** The offset of the content. */
  readonly start: number;
  /** Unset if the length is left open. */
  readonly end?: number;
}

export const malformed = (): Fault =>
  new Fault('refused', 'its DER is damaged, cut short or nested too deeply', 'ValueDamaged');

export const numberIn = (bytes: Buffer): number => bytes.reduce((value, byte) => value * 256 + byte, 0);

/** Nothing if the bytes cannot hold the element that starts at this offset. */
export function headerAt(bytes: Buffer, offset: number): Header | undefined {
  const [tag, form] = [bytes[offset], bytes[offset + 1]];
  if (tag === undefined || form === undefined) return undefined;
  if (form === OPEN_LENGTH) return tag & CONSTRUCTED ? { tag, start: offset + 2 } : undefined;
  const lengthBytes = Math.max(0, form - OPEN_LENGTH);
  const start = offset + 2 + lengthBytes;
  if (lengthBytes > MOST_LENGTH_BYTES || start > bytes.length) return undefined;
  const end = start + (lengthBytes > 0 ? bytes.readUIntBE(offset + 2, lengthBytes) : form);
  return end <= bytes.length ? { tag, start, end } : undefined;
}

/** Where the two zero bytes lie that close an element of open length. */
function closingMarkOf(bytes: Buffer, start: number): number | undefined {
  let [offset, depth] = [start, 1];
  while (depth <= LIMITS.nesting.most) {
    const header = headerAt(bytes, offset);
    if (!header) return undefined;
    if (header.end === undefined) depth++;
    else if (header.tag === 0 && header.end === offset + 2 && --depth === 0) return offset;
    offset = header.end ?? header.start;
  }
  return undefined;
}

/** Nothing if it is damaged or cut short. */
export function elementAt(bytes: Buffer, offset = 0): Element | undefined {
  const header = headerAt(bytes, offset);
  const end = header && (header.end ?? closingMarkOf(bytes, header.start));
  if (!header || end === undefined) return undefined;
  const raw = bytes.subarray(offset, header.end ?? end + 2);
  return { tag: header.tag, content: bytes.subarray(header.start, end), raw };
}

/** The elements inside one, up to the first that is damaged. For what OpenSSL has accepted already. */
export function inside(parent: Pick<Element, 'content'> | undefined): Element[] {
  const elements: Element[] = [];
  for (let offset = 0, next; parent && (next = elementAt(parent.content, offset)); offset += next.raw.length)
    enforce('elements', elements.push(next));
  return elements;
}

/** The first element in some bytes, which must be sound. */
export function parse(bytes: Buffer): Element {
  const element = elementAt(bytes);
  if (!element) throw malformed();
  return element;
}

/** The elements inside one, which must fill it. */
export function children(parent: Element | undefined): Element[] {
  if (!parent || !(parent.tag & CONSTRUCTED)) throw malformed();
  const elements = inside(parent);
  if (elements.reduce((size, { raw }) => size + raw.length, 0) !== parent.content.length) throw malformed();
  return elements;
}

/** The content of a string. BER may split one into pieces. */
export function bytesOf(element: Element | undefined, depth = 0): Buffer {
  if (!element || depth > LIMITS.nesting.most) throw malformed();
  if (!(element.tag & CONSTRUCTED)) return element.content;
  return Buffer.concat(children(element).map((piece) => bytesOf(piece, depth + 1)));
}

export function integerOf(element: Element | undefined): number {
  if (element?.tag !== TAG.integer) throw malformed();
  return numberIn(element.content);
}

/** In dotted form. Each number is stored in groups of seven bits, and the first two share one. */
export function oidOf(element: Element | undefined): string {
  if (element?.tag !== TAG.oid || element.content.length > LONGEST_OID) throw malformed();
  const numbers: number[] = [];
  let value = 0;
  for (const byte of element.content) {
    value = value * 128 + (byte & 0x7f);
    if (byte & 0x80) continue;
    numbers.push(value);
    value = 0;
  }
  const [joined = 0, ...rest] = numbers;
  const first = Math.min(2, Math.floor(joined / 40));
  return [first, joined - first * 40, ...rest].join('.');
}

/** The most significant first. */
function digitsOf(value: number, base: number): number[] {
  return value < base ? [value] : [...digitsOf(Math.floor(value / base), base), value % base];
}

export function encode(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const digits = digitsOf(content.length, 256);
  const length = content.length < OPEN_LENGTH ? digits : [OPEN_LENGTH + digits.length, ...digits];
  return Buffer.concat([Buffer.of(tag, ...length), content]);
}

export function encodeInteger(value: number): Buffer {
  const digits = digitsOf(value, 256);
  const looksNegative = (digits[0] ?? 0) >= 0x80;
  return encode(TAG.integer, Buffer.from(looksNegative ? [0, ...digits] : digits));
}

export function encodeOid(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split('.').map(Number);
  const bytes = [first * 40 + second, ...rest].flatMap((number) =>
    digitsOf(number, 128).map((digit, index, digits) => (index < digits.length - 1 ? digit | 0x80 : digit)),
  );
  return encode(TAG.oid, Buffer.from(bytes));
}

// node-forge's BER parser and DER writer, in terms of Buffers.
import type { asn1 as Asn1 } from 'node-forge';
import asn1 from 'node-forge/lib/asn1.js';
import util from 'node-forge/lib/util.js';
import { Fault } from '../lib/errors.ts';
import { LIMITS, enforce } from '../lib/limits.ts';
import { numberIn } from './extensions.ts';

export type Element = Asn1.Asn1;

const { Class, Type } = asn1;

export const malformed = (): Fault =>
  new Fault('refused', 'its DER is damaged, cut short or nested too deeply', 'ValueDamaged');

const CONSTRUCTED = 0x20;

/** Counts the first element and all inside it, by their headers alone. What is damaged is left to the parser. */
function countElements(bytes: Buffer): number {
  let [count, opened, end] = [0, 0, bytes.length];
  for (let at = 0; at < end && count <= LIMITS.elements.most; count++) {
    const tag = bytes[at++] ?? 0;
    const form = bytes[at++] ?? 0;
    let length = form < 0x80 ? form : 0;
    for (let digits = form - 0x80; digits > 0; digits--) length = length * 256 + (bytes[at++] ?? 0);
    // BER may leave a length open.
    if (count === 0 && form !== 0x80) end = Math.min(end, at + length);
    if (!(tag & CONSTRUCTED)) at += length;
    // Each of these lies in the one before, so the parser gets no further.
    opened = tag & CONSTRUCTED && (length > 0 || form === 0x80) ? opened + 1 : 0;
    if (opened > LIMITS.nesting.most) break;
  }
  return count;
}

/** The first element, and the bytes that follow it. */
export function parseFirst(bytes: Buffer): [Element, Buffer] {
  enforce('elements', countElements(bytes));
  const input = util.createBuffer(bytes.toString('latin1'));
  try {
    const options = { strict: true, parseAllBytes: false, decodeBitStrings: false, maxDepth: LIMITS.nesting.most };
    return [asn1.fromDer(input, options), bytes.subarray(bytes.length - input.length())];
  } catch {
    throw malformed();
  }
}

export const parse = (bytes: Buffer): Element => parseFirst(bytes)[0];

export const encode = (element: Element): Buffer => Buffer.from(asn1.toDer(element).getBytes(), 'latin1');

export function children(element: Element | undefined): Element[] {
  if (!Array.isArray(element?.value)) throw malformed();
  return element.value;
}

/** The content of a string. BER may split one into pieces. */
export function bytesOf(element: Element | undefined): Buffer {
  if (!element) throw malformed();
  return typeof element.value === 'string'
    ? Buffer.from(element.value, 'latin1')
    : Buffer.concat(element.value.map(bytesOf));
}

const SHAPES: Readonly<Record<number, string>> = {
  [Type.SEQUENCE]: 'sequence',
  [Type.INTEGER]: 'integer',
  [Type.OID]: 'oid',
  [Type.OCTETSTRING]: 'octets',
  [Type.BITSTRING]: 'bits',
};

/** Names an element's type: "sequence", "integer", "oid", "octets", "bits", "[0]" and so on. */
export function shapeOf(element: Element | undefined): string {
  if (element?.tagClass === Class.CONTEXT_SPECIFIC) return `[${element.type}]`;
  return (element && SHAPES[element.type]) ?? 'other';
}

export function oidOf(element: Element | undefined): string {
  if (shapeOf(element) !== 'oid' || bytesOf(element).length > 32) throw malformed();
  return asn1.derToOid(util.createBuffer(bytesOf(element).toString('latin1')));
}

export function integerOf(element: Element | undefined): number {
  if (shapeOf(element) !== 'integer') throw malformed();
  return numberIn(bytesOf(element));
}

const primitive = (type: Asn1.Type, content: string): Element => asn1.create(Class.UNIVERSAL, type, false, content);

export const sequence = (...items: Element[]): Element => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
export const set = (...items: Element[]): Element => asn1.create(Class.UNIVERSAL, Type.SET, true, items);
export const explicit = (item: Element): Element => asn1.create(Class.CONTEXT_SPECIFIC, Type.NONE, true, [item]);
export const oid = (dotted: string): Element => primitive(Type.OID, asn1.oidToDer(dotted).getBytes());
export const integer = (value: number): Element => primitive(Type.INTEGER, asn1.integerToDer(value).getBytes());
export const octets = (bytes: Buffer): Element => primitive(Type.OCTETSTRING, bytes.toString('latin1'));
export const bmpString = (text: string): Element => primitive(Type.BMPSTRING, text);
export const nothing = (): Element => primitive(Type.NULL, '');

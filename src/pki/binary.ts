// The forms that need an ASN.1 parser: bare DER, PKCS#7, PKCS#12, encrypted PKCS#8 and OpenSSL's trusted certificates.
import { Fault } from '../lib/errors.ts';
import { children, encode, malformed, oidOf, parse, parseFirst, shapeOf, type Element } from './asn1.ts';
import { addCertificate, addKey, paceDecoding, type Decoding } from './material.ts';
import { OID } from './oids.ts';
import { addEncryptedKey, addPkcs12 } from './pkcs12-read.ts';

const shapesIn = (element: Element | undefined): string => children(element).slice(0, 8).map(shapeOf).join(' ');

/** Requests and revocation lists are signed in the same way; what is signed tells them apart. */
const isCertificate = (element: Element): boolean =>
  shapesIn(element) === 'sequence sequence bits' &&
  /^(\[0\] )?integer( sequence){5}/.test(shapesIn(children(element)[0]));

async function addPkcs7(contentInfo: Element, decoding: Decoding): Promise<void> {
  const [type, wrapper] = children(contentInfo);
  if (oidOf(type) !== OID.signedData) return;
  const parts = children(children(wrapper)[0]);
  if (parts.some((part) => shapeOf(part) === '[1]' && children(part).length > 0))
    decoding.found.unread.push('a revocation list');
  const certificates = parts.find((element) => shapeOf(element) === '[0]');
  for (const certificate of certificates ? children(certificates) : []) {
    await paceDecoding(decoding);
    addCertificate(encode(certificate), decoding);
  }
}

async function addElement(element: Element, der: Buffer, decoding: Decoding): Promise<void> {
  const shapes = shapesIn(element);
  if (isCertificate(element)) addCertificate(der, decoding);
  else if (shapes.startsWith('integer sequence octets')) addKey(der, 'pkcs8', decoding);
  else if (shapes.startsWith('integer octets')) addKey(der, 'sec1', decoding);
  else if (/^(integer ?){8}$/.test(shapes)) addKey(der, 'pkcs1', decoding);
  else if (shapes === 'sequence octets') await addEncryptedKey(element, decoding);
  else if (shapes === 'oid [0]') await addPkcs7(element, decoding);
  else if (/^integer sequence( sequence)?$/.test(shapes)) await addPkcs12(element, decoding);
}

/** Adds one DER structure, or several in a row. A line break that an editor added at the end is ignored. */
export async function addDer(bytes: Buffer, decoding: Decoding): Promise<void> {
  let rest = bytes;
  while (rest[0] === 0x30) {
    await paceDecoding(decoding, rest.length);
    const before = decoding.found.certificates.length + decoding.found.keys.length;
    const [element, after] = parseFirst(rest);
    await addElement(element, rest.subarray(0, rest.length - after.length), decoding);
    if (decoding.found.certificates.length + decoding.found.keys.length === before) {
      decoding.found.unread.push('DER that is neither a certificate nor a key');
      return;
    }
    rest = after;
  }
  if (/[^\s\0]/.test(rest.toString('latin1'))) throw malformed();
}

export function addTrustedCertificate(bytes: Buffer, decoding: Decoding): void {
  const [, rules] = parseFirst(bytes);
  // Plain PEM cannot say "not for this purpose", so dropping the rules would widen the trust.
  if (rules.length > 0 && children(parse(rules)).some((rule) => shapeOf(rule) === '[0]' && children(rule).length > 0)) {
    throw new Fault(
      'refused',
      'a TRUSTED CERTIFICATE in it carries reject rules, which plain PEM cannot express. Remove it',
      'ValueUnsupported',
    );
  }
  addCertificate(bytes.subarray(0, bytes.length - rules.length), decoding);
}

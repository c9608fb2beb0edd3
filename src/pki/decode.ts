// Finds the certificates and keys in a value, whatever its form: PEM, DER, PKCS#7, PKCS#12 or JKS, bare or under base64.
import { createPrivateKey } from 'node:crypto';
import { fromBase64 } from '../lib/base64.ts';
import { Fault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { TAG, children, malformed, oidOf, parse, type Element } from './der.ts';
import { KEY_LABELS, KEY_TYPES, storedForms, type StoredForm } from './key.ts';
import {
  STRAY_BASE64,
  addCertificate,
  addKey,
  isJavaKeystore,
  locked,
  noMaterial,
  paceDecoding,
  type DecodeOptions,
  type Decoding,
  type Material,
} from './material.ts';
import { OID } from './oids.ts';
import { hasStrayBase64, looksLikePem, pemBlocks, toPem, type PemBlock } from './pem.ts';

const CONTAINERS = ['ENCRYPTEDPRIVATEKEY', 'PKCS7', 'PKCS#7SIGNEDDATA', 'CMS', 'PKCS12'];

/** A label is text from the value, so it is never shown as it is. */
const OTHER_BLOCKS: readonly (readonly [RegExp, string])[] = [
  [/REQUEST$/, 'a certificate request'],
  [/PARAMETERS$/, 'a block of key parameters'],
  [/PUBLICKEY/, 'a public key'],
  [/^OPENSSH/, "a private key in OpenSSH's format"],
  [/PRIVATEKEY/, 'a private key in a format other than PKCS#1, SEC1 or PKCS#8'],
];

// Most pods get plain PEM, and never load the code for keystores and ciphers.
const pkcs12 = (): Promise<typeof import('./pkcs12-read.ts')> => import('./pkcs12-read.ts');

const TAG_NAMES = new Map<number, string>(Object.entries(TAG).map(([name, tag]) => [tag, name]));

/** The types of the first elements inside one, such as "integer sequence octets". They tell the forms apart. */
function shapeOf(element: Element | undefined): string {
  const first = children(element).slice(0, 8);
  // BER may split a string into pieces, which sets one more bit in its tag.
  return first.map(({ tag }) => TAG_NAMES.get(tag) ?? TAG_NAMES.get(tag - 0x20) ?? 'other').join(' ');
}

/** Certificates, requests and revocation lists are signed in the same way. What is signed tells them apart. */
function addSigned(element: Element, decoding: Decoding): void {
  const shape = shapeOf(children(element)[0]);
  if (/^(context0 )?integer( sequence){5}/.test(shape)) addCertificate(element.raw, decoding);
  else if (/^(integer )?sequence sequence other/.test(shape)) decoding.found.revocationLists.push(element.raw);
}

async function addPkcs7(contentInfo: Element, decoding: Decoding): Promise<void> {
  const [type, wrapper] = children(contentInfo);
  if (oidOf(type) !== OID.signedData) return;
  const parts = children(children(wrapper)[0]);
  const itemsIn = (wanted: number): Element[] => parts.filter(({ tag }) => tag === wanted).flatMap(children);
  for (const list of itemsIn(TAG.context1)) decoding.found.revocationLists.push(list.raw);
  for (const certificate of itemsIn(TAG.context0)) {
    await paceDecoding(decoding);
    addCertificate(certificate.raw, decoding);
  }
}

async function addElement(element: Element, decoding: Decoding): Promise<void> {
  const shape = shapeOf(element);
  if (shape === 'sequence sequence bits') addSigned(element, decoding);
  else if (shape.startsWith('integer sequence octets')) addKey(element.raw, 'pkcs8', decoding);
  else if (shape.startsWith('integer octets')) addKey(element.raw, 'sec1', decoding);
  else if (/^(integer ?){8}$/.test(shape)) addKey(element.raw, 'pkcs1', decoding);
  else if (shape === 'sequence octets') await (await pkcs12()).addEncryptedKey(element, decoding);
  else if (shape === 'oid context0') await addPkcs7(element, decoding);
  else if (/^integer sequence( sequence)?$/.test(shape)) await (await pkcs12()).addPkcs12(element, decoding);
}

const countOf = ({ certificates, keys, revocationLists }: Material): number =>
  certificates.length + keys.length + revocationLists.length;

/** Adds one DER structure, or several in a row. A line break that an editor added at the end is ignored. */
async function addDer(bytes: Buffer, decoding: Decoding): Promise<void> {
  const { found } = decoding;
  let rest = bytes;
  while (rest[0] === TAG.sequence) {
    await paceDecoding(decoding, rest.length);
    const [before, element] = [countOf(found), parse(rest)];
    await addElement(element, decoding);
    if (countOf(found) === before) {
      if (!found.lock) found.unread.push('DER that is neither a certificate nor a key');
      return;
    }
    rest = rest.subarray(element.raw.length);
  }
  if (/[^\s\0]/.test(rest.toString('latin1'))) throw malformed();
}

/** OpenSSL's own form: a certificate, and then what it is and is not trusted for. */
function addTrustedCertificate(bytes: Buffer, decoding: Decoding): void {
  const { raw } = parse(bytes);
  const rules = raw.length < bytes.length ? children(parse(bytes.subarray(raw.length))) : [];
  // Plain PEM cannot say "not for this purpose", so dropping the rules would widen the trust.
  if (rules.some((rule) => rule.tag === TAG.context0 && children(rule).length > 0)) {
    throw new Fault(
      'refused',
      'a TRUSTED CERTIFICATE in it carries reject rules, which plain PEM cannot express. Remove it',
      'ValueUnsupported',
    );
  }
  addCertificate(raw, decoding);
}

function addTraditionalKey(type: StoredForm['type'], { der, dekInfo }: PemBlock, decoding: Decoding): void {
  const pem = toPem(KEY_LABELS[type], der, `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${dekInfo}\n\n`);
  decoding.budget.spend('certificates', 1);
  for (const passphrase of decoding.passphrases) {
    try {
      const key = createPrivateKey({ key: pem, passphrase });
      storedForms.set(key, { type });
      decoding.found.keys.push(key);
      return;
    } catch {
      // The next spelling of the passphrase may fit.
    }
  }
  decoding.found.lock = locked(decoding);
  decoding.found.lockedKeys.push(undefined);
}

async function addBlock(block: PemBlock, decoding: Decoding): Promise<void> {
  const { type, der } = block;
  await paceDecoding(decoding, der.length);
  const keyForm = KEY_TYPES.find((form) => KEY_LABELS[form].replaceAll(' ', '') === type);
  if (type === 'CERTIFICATE' || type === 'X509CERTIFICATE') addCertificate(der, decoding);
  else if (keyForm && block.dekInfo) addTraditionalKey(keyForm, block, decoding);
  else if (keyForm) addKey(der, keyForm, decoding);
  else if (type === 'TRUSTEDCERTIFICATE') addTrustedCertificate(der, decoding);
  else if (CONTAINERS.includes(type)) await addDer(der, decoding);
  else if (type === 'X509CRL') decoding.found.revocationLists.push(der);
  // `openssl ecparam -genkey` puts the curve before the key, which names it too.
  else if (type !== 'ECPARAMETERS')
    decoding.found.unread.push(
      OTHER_BLOCKS.find(([label]) => label.test(type))?.[1] ?? 'a PEM block of an unknown kind',
    );
}

/** A SEQUENCE that starts as certificates, keys and their containers do. A random secret almost never does. */
function looksLikeDer(bytes: Buffer): boolean {
  const [tag, length = 0] = bytes;
  const first = bytes[length > 0x80 ? length - 0x7e : 2] ?? 0;
  const plausibleLength = length < 0x80 ? length === bytes.length - 2 && length > 40 : length <= 0x84;
  return tag === 0x30 && plausibleLength && [0x30, 0x02, 0x06].includes(first);
}

/** A value that is something else gives nothing. What no passphrase opens is noted in the result, and damage throws. */
export async function readMaterial(value: Buffer, options: DecodeOptions): Promise<Material> {
  const decoding: Decoding = { ...options, found: noMaterial(), parts: 0 };
  if (value.includes('-----BEGIN', 0, 'utf16le'))
    throw new Fault('refused', 'its PEM is in UTF-16. Save it as UTF-8', 'ValueUnsupported');
  const bytes = looksLikePem(value) || looksLikeDer(value) ? value : (fromBase64(value.toString()) ?? value);
  const noteStray = (): void => void decoding.found.unread.push(STRAY_BASE64);
  if (isJavaKeystore(bytes)) await (await import('./jks.ts')).addJavaKeystore(bytes, decoding);
  else if (looksLikePem(bytes))
    for (const block of pemBlocks(bytes.toString(), noteStray)) await addBlock(block, decoding);
  else if (looksLikeDer(bytes)) await addDer(bytes, decoding);
  else if (hasStrayBase64(value.toString())) noteStray();
  return decoding.found;
}

/** The same, for a value that must open whole. */
export async function decodeMaterial(value: Buffer, passphrases: readonly Buffer[], budget: Budget): Promise<Material> {
  const material = await readMaterial(value, { passphrases, budget });
  if (material.lock) throw material.lock;
  return material;
}

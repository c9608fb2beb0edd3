import { createPrivateKey } from 'node:crypto';
import { fromBase64 } from '../lib/base64.ts';
import { Fault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { KEY_LABELS, KEY_TYPES, storedForms, type StoredForm } from './key.ts';
import {
  JAVA_KEYSTORE,
  addCertificate,
  addKey,
  isJavaKeystore,
  locked,
  noMaterial,
  paceDecoding,
  type Decoding,
  type Material,
} from './material.ts';
import { hasStrayBase64, looksLikePem, pemBlocks, toPem, type PemBlock } from './pem.ts';

const CONTAINERS = ['ENCRYPTEDPRIVATEKEY', 'PKCS7', 'PKCS#7SIGNEDDATA', 'CMS', 'PKCS12'];
const STRAY = 'a certificate or key whose BEGIN and END lines are missing or misspelt';

/** A label is text from the value, so it is never shown as it is. */
const OTHER_BLOCKS: readonly (readonly [RegExp, string])[] = [
  [/CRL$/, 'a revocation list'],
  [/REQUEST$/, 'a certificate request'],
  [/PARAMETERS$/, 'a block of key parameters'],
  [/PUBLICKEY/, 'a public key'],
  [/^OPENSSH/, "a private key in OpenSSH's format"],
  [/PRIVATEKEY/, 'a private key in a format other than PKCS#1, SEC1 or PKCS#8'],
];

// Clean PEM, which is what most pods get, needs no ASN.1 parser.
const binaryForms = (): Promise<typeof import('./binary.ts')> => import('./binary.ts');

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
  throw locked(decoding);
}

async function addBlock(block: PemBlock, decoding: Decoding): Promise<void> {
  const { type, der } = block;
  await paceDecoding(decoding, der.length);
  const keyForm = KEY_TYPES.find((form) => KEY_LABELS[form].replaceAll(' ', '') === type);
  if (type === 'CERTIFICATE' || type === 'X509CERTIFICATE') addCertificate(der, decoding);
  else if (keyForm && block.dekInfo) addTraditionalKey(keyForm, block, decoding);
  else if (keyForm) addKey(der, keyForm, decoding);
  else if (type === 'TRUSTEDCERTIFICATE') (await binaryForms()).addTrustedCertificate(der, decoding);
  else if (CONTAINERS.includes(type)) await (await binaryForms()).addDer(der, decoding);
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

/** The certificates and keys in a value, in whichever form it has them. A value that is something else has none. */
export async function decodeMaterial(value: Buffer, passphrases: readonly Buffer[], budget: Budget): Promise<Material> {
  const decoding: Decoding = { found: noMaterial(), passphrases, budget, parts: 0 };
  if (value.includes('-----BEGIN', 0, 'utf16le'))
    throw new Fault('refused', 'its PEM is in UTF-16. Save it as UTF-8', 'ValueUnsupported');
  const bytes = looksLikePem(value) || looksLikeDer(value) ? value : (fromBase64(value.toString()) ?? value);
  const { unread } = decoding.found;
  if (isJavaKeystore(bytes)) unread.push(JAVA_KEYSTORE);
  else if (looksLikePem(bytes))
    for (const block of pemBlocks(bytes.toString(), () => unread.push(STRAY))) await addBlock(block, decoding);
  else if (looksLikeDer(bytes)) await (await binaryForms()).addDer(bytes, decoding);
  else if (hasStrayBase64(value.toString())) unread.push(STRAY);
  return decoding.found;
}

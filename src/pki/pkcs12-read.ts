// Reads PKCS#12 keystores and encrypted PKCS#8 keys.
import { createPrivateKey } from 'node:crypto';
import { Fault } from '../lib/errors.ts';
import { bytesOf, children, integerOf, oidOf, parse, type Element } from './der.ts';
import { decrypt, macOf, passwordsToTry, spendRounds, type Password } from './encryption.ts';
import { addCertificate, addKey, locked, paceDecoding, type Decoding } from './material.ts';
import { HASHES, OID, PKCS12_CIPHERS } from './oids.ts';

/** The passwords that may open the file: the one that fits its MAC, or all if it has no MAC that can be checked. */
async function passwordsFor(macData: Element | undefined, content: Buffer, decoding: Decoding): Promise<Password[]> {
  const passwords = passwordsToTry(decoding.passphrases);
  if (!macData) return passwords;
  const [digestInfo, salt, count] = children(macData);
  const [algorithm, expected] = children(digestInfo);
  const digest = HASHES[oidOf(children(algorithm)[0])];
  if (!digest) return passwords;
  for (const password of passwords) {
    const rounds = spendRounds(decoding.budget, count ? integerOf(count) : 1);
    const mac = await macOf({ digest, password: password.bmp, salt: bytesOf(salt), rounds }, content);
    if (mac.equals(bytesOf(expected))) return [password];
  }
  decoding.found.lock = locked(decoding);
  return [];
}

async function unlock(
  algorithm: Element | undefined,
  data: Element | undefined,
  passwords: Password[],
  decoding: Decoding,
): Promise<Element | undefined> {
  for (const password of passwords) {
    const element = await decrypt(algorithm, bytesOf(data), password, decoding.budget);
    if (element) return element;
  }
  decoding.found.lock = locked(decoding);
  return undefined;
}

const addPkcs8 = (key: Element, decoding: Decoding): void => addKey(key.raw, 'pkcs8', decoding, false);

/** Up to here, OpenSSL holds the process for under a third of a second. Firefox uses 600,000. */
const MOST_NATIVE_ROUNDS = 1_000_000;
/** An RSA key of 4,096 bits fits. OpenSSL loads what it decrypts unseen, and a larger DSA key would take seconds. */
const LONGEST_NATIVE_KEY = 2500;

/** OpenSSL derives a 3DES key several times faster than `derive` can, but only as part of opening a private key. */
function openNatively(info: Element | undefined, passwords: Password[], decoding: Decoding): boolean {
  const [algorithm, data] = children(info);
  const [id, parameters] = children(algorithm);
  const [password, another] = passwords;
  const isTripleDes = PKCS12_CIPHERS[oidOf(id)]?.name === 'des-ede3-cbc';
  if (!info || !isTripleDes || another || !password?.bytes.length || bytesOf(data).length > LONGEST_NATIVE_KEY)
    return false;
  const rounds = integerOf(children(parameters)[1]);
  if (rounds > MOST_NATIVE_ROUNDS) return false;
  spendRounds(decoding.budget, rounds * 3);
  decoding.budget.spend('certificates', 1);
  try {
    decoding.found.keys.push(
      createPrivateKey({ key: info.raw, format: 'der', type: 'pkcs8', passphrase: password.bytes }),
    );
    return true;
  } catch {
    return false;
  }
}

export async function addEncryptedKey(
  info: Element | undefined,
  decoding: Decoding,
  passwords = passwordsToTry(decoding.passphrases),
  id?: Buffer,
): Promise<void> {
  if (openNatively(info, passwords, decoding)) return;
  const [algorithm, data] = children(info);
  const key = await unlock(algorithm, data, passwords, decoding);
  if (key) addPkcs8(key, decoding);
  else decoding.found.lockedKeys.push(id);
}

/** It lies outside the encryption. */
function localKeyIdIn(attributes: Element | undefined): Buffer | undefined {
  const pairs = attributes ? children(attributes).map(children) : [];
  const [, values] = pairs.find(([id]) => oidOf(id) === OID.localKeyId) ?? [];
  return values && bytesOf(children(values)[0]);
}

async function partsOf(bytes: Buffer, decoding: Decoding): Promise<Element[]> {
  await paceDecoding(decoding, bytes.length);
  return children(parse(bytes));
}

async function bagsIn(contentInfo: Element, passwords: Password[], decoding: Decoding): Promise<Element[]> {
  const [type, wrapper] = children(contentInfo);
  if (oidOf(type) === OID.data) return partsOf(bytesOf(wrapper), decoding);
  if (oidOf(type) !== OID.encryptedData)
    throw new Fault('refused', 'its PKCS#12 is protected by a key, not a password', 'ValueUnsupported');
  const [, algorithm, data] = children(children(children(wrapper)[0])[1]);
  const bags = await unlock(algorithm, data, passwords, decoding);
  return bags ? children(bags) : [];
}

export async function addPkcs12(pfx: Element, decoding: Decoding): Promise<void> {
  const [, authenticatedSafe, macData] = children(pfx);
  decoding.found.keystore = 'pkcs12';
  const content = bytesOf(children(authenticatedSafe)[1]);
  const passwords = await passwordsFor(macData, content, decoding);
  for (const contentInfo of await partsOf(content, decoding)) {
    for (const bag of await bagsIn(contentInfo, passwords, decoding)) {
      await paceDecoding(decoding);
      const [id, wrapper, attributes] = children(bag);
      const [value] = children(wrapper);
      const type = oidOf(id);
      if (type === OID.certBag) addCertificate(bytesOf(children(value)[1]), decoding);
      else if (type === OID.shroudedKeyBag) await addEncryptedKey(value, decoding, passwords, localKeyIdIn(attributes));
      else if (type === OID.keyBag && value) addPkcs8(value, decoding);
      else decoding.found.unread.push('a keystore entry that is neither a certificate nor a private key');
    }
  }
}

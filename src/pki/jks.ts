// Java's own keystores, JKS and JCEKS. Their certificates lie in the clear, and only the keys need the password.
import { createHash, hash } from 'node:crypto';
import { Fault } from '../lib/errors.ts';
import { bytesOf, children, oidOf, parse } from './der.ts';
import { addCertificate, addKey, locked, paceDecoding, type Decoding } from './material.ts';

const ENTRY = { privateKey: 1, trustedCertificate: 2 } as const;
const JKS_KEY_PROTECTION = '1.3.6.1.4.1.42.2.17.1.1';
const SHA1_BYTES = 20;
const DATE_BYTES = 8;

const damaged = (): Fault => new Fault('refused', 'its JKS is damaged or cut short', 'ValueDamaged');

class Reader {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  take(length: number): Buffer {
    if (this.#offset + length > this.#bytes.length) throw damaged();
    return this.#bytes.subarray(this.#offset, (this.#offset += length));
  }

  number(): number {
    return this.take(4).readUInt32BE();
  }

  block(): Buffer {
    return this.take(this.number());
  }

  skipText(): void {
    this.take(this.take(2).readUInt16BE());
  }
}

/** A protected key is a salt, the key under a stream of SHA-1 hashes, and a hash by which to tell the right password. */
function recoverKey(protectedKey: Buffer, passphrase: Buffer): Buffer | undefined {
  const password = Buffer.from(passphrase.toString(), 'utf16le').swap16();
  const digestOf = (bytes: Buffer): Buffer => createHash('sha1').update(password).update(bytes).digest();
  const key = Buffer.from(protectedKey.subarray(SHA1_BYTES, -SHA1_BYTES));
  let stream = protectedKey.subarray(0, SHA1_BYTES);
  for (let index = 0; index < key.length; index++) {
    if (index % SHA1_BYTES === 0) stream = digestOf(stream);
    key[index] = key.readUInt8(index) ^ stream.readUInt8(index % SHA1_BYTES);
  }
  return digestOf(key).equals(protectedKey.subarray(-SHA1_BYTES)) ? key : undefined;
}

function addProtectedKey(info: Buffer, leaf: Buffer | undefined, decoding: Decoding): void {
  const [algorithm, data] = children(parse(info));
  const isReadable = oidOf(children(algorithm)[0]) === JKS_KEY_PROTECTION;
  for (const passphrase of isReadable ? decoding.passphrases : []) {
    const key = recoverKey(bytesOf(data), passphrase);
    if (key) return addKey(key, 'pkcs8', decoding, false);
  }
  const unsupported = 'its key is in a JCEKS keystore. Convert it with keytool -importkeystore -deststoretype pkcs12';
  decoding.found.lock = isReadable ? locked(decoding) : new Fault('locked', unsupported, 'ValueUnsupported');
  decoding.found.lockedKeys.push(leaf && hash('sha1', leaf, 'buffer'));
}

export async function addJavaKeystore(bytes: Buffer, decoding: Decoding): Promise<void> {
  decoding.found.keystore = 'jks';
  const reader = new Reader(bytes);
  const [, version, entries] = [reader.number(), reader.number(), reader.number()];
  const nextCertificate = async (): Promise<Buffer> => {
    await paceDecoding(decoding);
    // Version 2 names the certificate's type.
    if (version > 1) reader.skipText();
    const der = reader.block();
    addCertificate(der, decoding);
    return der;
  };
  for (let entry = 0; entry < entries; entry++) {
    const type = reader.number();
    reader.skipText();
    reader.take(DATE_BYTES);
    if (type === ENTRY.trustedCertificate) await nextCertificate();
    else if (type === ENTRY.privateKey) {
      const [info, chain] = [reader.block(), [] as Buffer[]];
      decoding.budget.spend('certificates', 1);
      for (let left = reader.number(); left > 0; left--) chain.push(await nextCertificate());
      addProtectedKey(info, chain[0], decoding);
    } else {
      const message = 'its keystore holds a secret key. Convert it with keytool -importkeystore -deststoretype pkcs12';
      throw new Fault('refused', message, 'ValueUnsupported');
    }
  }
  // The hash that seals the store comes last.
  reader.take(SHA1_BYTES);
}

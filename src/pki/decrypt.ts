// Password-based encryption. Keys are derived off the main thread or in turns, so other bundles carry on meanwhile.
import { createDecipheriv, pbkdf2, scrypt, type ScryptOptions } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import rc2 from 'node-forge/lib/rc2.js';
import util from 'node-forge/lib/util.js';
import { Fault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { bytesOf, children, integerOf, malformed, oidOf, parseFirst, shapeOf, type Element } from './asn1.ts';
import { HASHES, OID, PBES2_CIPHERS, PKCS12_CIPHERS, type Cipher } from './oids.ts';
import { onSpareThread } from './pace.ts';
import { bmpPassword, derive } from './pkcs12-kdf.ts';

/** One passphrase as the two families of ciphers spell it. */
export interface Password {
  readonly bytes: Buffer;
  readonly bmp: Buffer;
}

const RC2_BYTES_PER_TURN = 4096;
const EMPTY = Buffer.alloc(0);

/** The given passphrases, then the empty one, which some programs write as no password at all. */
export function passwordsToTry(passphrases: readonly Buffer[]): Password[] {
  return [
    ...[...passphrases, EMPTY].map((bytes) => ({ bytes, bmp: bmpPassword(bytes.toString()) })),
    { bytes: EMPTY, bmp: EMPTY },
  ];
}

export function spendRounds(budget: Budget, rounds: number): number {
  if (!(rounds >= 1)) throw malformed();
  budget.spend('rounds', rounds);
  return rounds;
}

function supported<T>(table: Readonly<Record<string, T>>, id: string): T {
  const entry = table[id];
  if (!entry)
    throw new Fault(
      'refused',
      `it is encrypted with an unsupported algorithm (${id}). Export it with AES`,
      'ValueUnsupported',
    );
  return entry;
}

async function pbes2Key(
  function_: Element | undefined,
  { bytes }: Password,
  length: number,
  budget: Budget,
): Promise<Buffer> {
  const [id, parameters] = children(function_);
  const [salt, cost, ...rest] = children(parameters);
  if (oidOf(id) === OID.scrypt) {
    const [N, r, p] = [integerOf(cost), integerOf(rest[0]), integerOf(rest[1])];
    spendRounds(budget, N * r * p);
    const derivation = promisify<Buffer, Buffer, number, ScryptOptions, Buffer>(scrypt);
    const saltBytes = bytesOf(salt);
    try {
      return await onSpareThread(N * r * p, () => derivation(bytes, saltBytes, length, { N, r, p }));
    } catch {
      throw new Fault(
        'refused',
        'its scrypt parameters are invalid or need over 32 MiB. Export it with PBKDF2',
        'ValueUnsupported',
      );
    }
  }
  const prf = rest.find((element) => shapeOf(element) === 'sequence');
  const digest = supported(HASHES, oidOf(id) !== OID.pbkdf2 ? oidOf(id) : prf ? oidOf(children(prf)[0]) : OID.hmacSha1);
  const rounds = spendRounds(budget, integerOf(cost));
  return onSpareThread(rounds, () => promisify(pbkdf2)(bytes, bytesOf(salt), rounds, length, digest));
}

async function cipherFor(
  algorithm: Element | undefined,
  password: Password,
  budget: Budget,
): Promise<[Cipher, Buffer, Buffer]> {
  const [id, parameters] = children(algorithm);
  const [first, second] = children(parameters);
  if (oidOf(id) === OID.pbes2) {
    const [cipherId, iv] = children(second);
    const cipher = supported(PBES2_CIPHERS, oidOf(cipherId));
    return [cipher, await pbes2Key(first, password, cipher.keyLength, budget), bytesOf(iv)];
  }
  const cipher = supported(PKCS12_CIPHERS, oidOf(id));
  const derivation = { digest: 'sha1', password: password.bmp, salt: bytesOf(first), rounds: integerOf(second) };
  // The key takes up to two passes and the IV one.
  spendRounds(budget, derivation.rounds * 3);
  return [cipher, await derive(derivation, 'key', cipher.keyLength), await derive(derivation, 'iv', 8)];
}

async function decipher({ name }: Cipher, key: Buffer, iv: Buffer, data: Buffer): Promise<Buffer> {
  if (name !== 'rc2') {
    const stream = createDecipheriv(name, key, iv);
    return Buffer.concat([stream.update(data), stream.final()]);
  }
  // Node's OpenSSL leaves RC2 out.
  const stream = rc2.createDecryptionCipher(key.toString('latin1'), key.length * 8);
  stream.start(iv.toString('latin1'));
  for (let start = 0; start < data.length; start += RC2_BYTES_PER_TURN) {
    if (start > 0) await setImmediate();
    stream.update(util.createBuffer(data.toString('latin1', start, start + RC2_BYTES_PER_TURN)));
  }
  stream.finish();
  return Buffer.from(stream.output.getBytes(), 'latin1');
}

/** The decrypted structure, or nothing if the password is wrong. */
export async function decrypt(
  algorithm: Element | undefined,
  data: Buffer,
  password: Password,
  budget: Budget,
): Promise<Element | undefined> {
  // A store of many entries, each of few rounds, must take turns too.
  await setImmediate();
  const [cipher, key, iv] = await cipherFor(algorithm, password, budget);
  try {
    // A wrong key gives valid padding once in 256 times, so the structure is checked as well.
    const [element, rest] = parseFirst(await decipher(cipher, key, iv, data));
    return rest.length === 0 && shapeOf(element) === 'sequence' ? element : undefined;
  } catch {
    return undefined;
  }
}

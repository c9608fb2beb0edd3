// Password-based encryption. Keys are derived off the main thread or in turns, so other bundles carry on meanwhile.
import { createDecipheriv, createHmac, hash, pbkdf2, scrypt, type ScryptOptions } from 'node:crypto';
import { promisify } from 'node:util';
import { yieldToEventLoop } from '../lib/clock.ts';
import { Fault } from '../lib/errors.ts';
import type { Budget } from '../lib/limits.ts';
import { TAG, bytesOf, children, integerOf, malformed, oidOf, parse, type Element } from './der.ts';
import { HASHES, OID, PBES2_CIPHERS, PKCS12_CIPHERS, type Cipher } from './oids.ts';

const PURPOSES = { key: 1, iv: 2, mac: 3 } as const;
const ROUNDS_PER_TURN = 5000;

export interface Derivation {
  readonly digest: string;
  /** As `bmpPassword` gives it, or empty for "no password". */
  readonly password: Buffer;
  readonly salt: Buffer;
  readonly rounds: number;
}

export const bmpPassword = (text: string): Buffer => Buffer.from(`${text}\0`, 'utf16le').swap16();

/** A browser's export takes millions of rounds. A string costs less than a new Buffer, and hex needs no option checked. */
function rehash(digest: string, block: Buffer, rounds: number): void {
  for (let round = 0; round < rounds; round++) block.write(hash(digest, block), 'hex');
}

/** RFC 7292, appendix B.2. Node does not expose it, and node-forge's blocks the process while it runs. */
async function derive(
  { digest, password, salt, rounds }: Derivation,
  purpose: keyof typeof PURPOSES,
  length: number,
): Promise<Buffer> {
  const blockSize = digest === 'sha384' || digest === 'sha512' ? 128 : 64;
  const fill = (bytes: Buffer): Buffer =>
    bytes.length ? Buffer.alloc(Math.ceil(bytes.length / blockSize) * blockSize, bytes) : bytes;
  const input = Buffer.concat([fill(salt), fill(password)]);
  let output = Buffer.alloc(0);
  for (;;) {
    const block = hash(digest, Buffer.concat([Buffer.alloc(blockSize, PURPOSES[purpose]), input]), 'buffer');
    for (let left = rounds - 1; left > 0; left -= ROUNDS_PER_TURN) {
      rehash(digest, block, Math.min(left, ROUNDS_PER_TURN));
      if (left >= ROUNDS_PER_TURN) await yieldToEventLoop();
    }
    output = Buffer.concat([output, block]);
    if (output.length >= length) return output.subarray(0, length);
    for (let start = 0; start < input.length; start += blockSize) {
      for (let index = blockSize - 1, carry = 1; index >= 0; index--) {
        carry += input.readUInt8(start + index) + block.readUInt8(index % block.length);
        input[start + index] = carry & 0xff;
        carry >>= 8;
      }
    }
  }
}

export async function macOf(derivation: Derivation, content: Buffer): Promise<Buffer> {
  const key = await derive(derivation, 'mac', hash(derivation.digest, '', 'buffer').length);
  return createHmac(derivation.digest, key).update(content).digest();
}

const FEW_ROUNDS = 100_000;
/** Node has four threads for crypto and DNS. One stays free of long work. */
let freeThreads = 3;
const waitingForThread: (() => void)[] = [];

/** For a key derivation that runs on one of Node's threads. */
async function onSpareThread<T>(rounds: number, derive: () => Promise<T>): Promise<T> {
  if (rounds <= FEW_ROUNDS) return derive();
  if (--freeThreads < 0) await new Promise<void>((resolve) => waitingForThread.push(resolve));
  try {
    return await derive();
  } finally {
    freeThreads++;
    waitingForThread.shift()?.();
  }
}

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
  derivation: Element | undefined,
  { bytes }: Password,
  length: number,
  budget: Budget,
): Promise<Buffer> {
  const [id, parameters] = children(derivation);
  const [salt, cost, ...rest] = children(parameters);
  if (oidOf(id) === OID.scrypt) {
    const [N, r, p] = [integerOf(cost), integerOf(rest[0]), integerOf(rest[1])];
    spendRounds(budget, N * r * p);
    const deriveKey = promisify<Buffer, Buffer, number, ScryptOptions, Buffer>(scrypt);
    const saltBytes = bytesOf(salt);
    try {
      return await onSpareThread(N * r * p, () => deriveKey(bytes, saltBytes, length, { N, r, p }));
    } catch {
      throw new Fault(
        'refused',
        'its scrypt parameters are invalid or need over 32 MiB. Export it with PBKDF2',
        'ValueUnsupported',
      );
    }
  }
  const prf = rest.find((element) => element.tag === TAG.sequence);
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
  const { default: rc2 } = await import('node-forge/lib/rc2.js');
  const { default: util } = await import('node-forge/lib/util.js');
  const stream = rc2.createDecryptionCipher(key.toString('latin1'), key.length * 8);
  stream.start(iv.toString('latin1'));
  for (let start = 0; start < data.length; start += RC2_BYTES_PER_TURN) {
    if (start > 0) await yieldToEventLoop();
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
  await yieldToEventLoop();
  const [cipher, key, iv] = await cipherFor(algorithm, password, budget);
  try {
    // A wrong key gives valid padding once in 256 times, so the structure is checked as well.
    const plain = await decipher(cipher, key, iv, data);
    const element = parse(plain);
    children(element);
    return element.tag === TAG.sequence && element.raw.length === plain.length ? element : undefined;
  } catch {
    return undefined;
  }
}

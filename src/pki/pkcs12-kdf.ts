import { createHmac, hash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';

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
export async function derive(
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
      if (left >= ROUNDS_PER_TURN) await setImmediate();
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

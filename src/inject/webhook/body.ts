import type { IncomingMessage } from 'node:http';
import { Fault } from '../../lib/errors.ts';
import { LIMITS, type Limit } from '../../lib/limits.ts';

/** Nearly every pod is smaller. Larger bodies share a few places, so that they cannot exhaust the memory together. */
const ORDINARY_BYTES = 256 * 1024;
const ORDINARY_VALUES = 20_000;
const MOST_LARGE_BODIES = 4;

/** A request that is turned away with an HTTP status, as there is no review to answer. */
export class BadRequest extends Fault {
  readonly status: number;

  constructor(status: number, message: string) {
    super('refused', message);
    this.status = status;
  }
}

/** About how many values parsing would make: `{}` is two bytes here, and thirty times that in memory. */
const valuesIn = (json: Buffer): number =>
  json
    .toString('latin1')
    .replace(/\\./g, '')
    .replace(/"[^"]*"|[^",[{]+|"/g, '').length;

export class BodyReader {
  #large = 0;

  /**
   * Refuses by the declared length where there is one, and so before reading a byte.
   * A large body keeps its place until `use` is done with it.
   */
  async read<T>(request: IncomingMessage, use: (body: Buffer) => Promise<T>): Promise<T> {
    if (!/^application\/json\b/i.test(request.headers['content-type'] ?? ''))
      throw new BadRequest(415, 'send the review as application/json');
    let isLarge = false;
    const admit = (limit: Limit, amount: number, ordinary: number): void => {
      const { most, of } = LIMITS[limit];
      if (amount > most) throw new BadRequest(413, `over the limit of ${most} ${of}`);
      if (amount <= ordinary || isLarge) return;
      if (this.#large >= MOST_LARGE_BODIES) throw new BadRequest(429, 'too many large reviews at once; try again');
      isLarge = true;
      this.#large++;
    };
    try {
      admit('reviewBytes', Number(request.headers['content-length'] ?? 0), ORDINARY_BYTES);
      const chunks: Buffer[] = [];
      let size = 0;
      // The connection must outlive a refusal, to carry the answer.
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        size += chunk.length;
        admit('reviewBytes', size, ORDINARY_BYTES);
        chunks.push(chunk);
      }
      const body = Buffer.concat(chunks.splice(0));
      if (size > ORDINARY_VALUES) admit('reviewValues', valuesIn(body), ORDINARY_VALUES);
      return await use(body);
    } finally {
      if (isLarge) this.#large--;
    }
  }
}

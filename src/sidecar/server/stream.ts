import type { ServerResponse } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import type { Turns } from './turns.ts';

const BATCH = 32 * 1024;
const MOST_STALLED = 16;

/** It is shorter than BATCH only if it is the last. */
function nextBatch(chunks: Iterator<string>): string {
  let batch = '';
  while (batch.length < BATCH) {
    const chunk = chunks.next();
    if (chunk.done) break;
    batch += chunk.value;
  }
  return batch;
}

/** Sends long replies no faster than their clients read, so that memory stays bounded and probes get their turn. */
export class ReplyStreamer {
  readonly #stalled = new Set<ServerResponse>();
  readonly #turns: Turns;

  constructor(turns: Turns) {
    this.#turns = turns;
  }

  async send(response: ServerResponse, chunks: Iterator<string>): Promise<void> {
    for (;;) {
      const batch = await this.#turns.take(() => (response.destroyed ? '' : nextBatch(chunks)));
      if (response.destroyed) return;
      if (batch.length < BATCH) return void response.end(batch);
      await this.#write(response, batch);
    }
  }

  async sendBytes(response: ServerResponse, bytes: Buffer): Promise<void> {
    if (bytes.length < BATCH) return void response.end(bytes);
    await this.#write(response, bytes);
    response.end();
  }

  async #write(response: ServerResponse, data: string | Buffer): Promise<void> {
    const written = new Promise<boolean>((resolve) => {
      const done = (): void => {
        response.off('close', done);
        resolve(true);
      };
      response.once('close', done).write(data, done);
    });
    // A client that keeps up has taken the data after one turn of the event loop.
    if (await Promise.race([written, setImmediate(false)])) return;
    this.#stalled.add(response);
    const [longest] = this.#stalled;
    if (longest && this.#stalled.size > MOST_STALLED) {
      this.#stalled.delete(longest);
      longest.destroy();
    }
    await written;
    this.#stalled.delete(response);
  }
}

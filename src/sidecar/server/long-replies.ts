// Makes and sends the status and metrics of thousands of bundles, without holding up probes and swaps.
import type { ServerResponse } from 'node:http';
import { sleep, yieldToEventLoop, type Clock } from '../../lib/clock.ts';

const QUICK_STEP = 10;
const LONGEST_PAUSE = 50;
const BATCH_SIZE = 32 * 1024;
const MOST_STALLED_CLIENTS = 16;

/** Lets the replies of all clients together take one step in each turn of the event loop. */
export class ReplyScheduler {
  readonly #clock: Clock;
  #next: Promise<void> = Promise.resolve();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A pause follows a slow step, since a probe or a swap needs several turns of the event loop. */
  run<T>(step: () => T): Promise<T> {
    const clock = this.#clock;
    let started = 0;
    const result = this.#next.then(() => {
      started = clock.elapsed();
      return step();
    });
    const pause = (): Promise<void> => {
      const took = clock.elapsed() - started;
      return took > QUICK_STEP ? sleep(clock, Math.min(took, LONGEST_PAUSE)) : yieldToEventLoop();
    };
    this.#next = result.then(pause, pause);
    return result;
  }
}

/** Only the last batch is shorter than BATCH_SIZE. */
function nextBatch(chunks: Iterator<string>): string {
  let batch = '';
  while (batch.length < BATCH_SIZE) {
    const chunk = chunks.next();
    if (chunk.done) break;
    batch += chunk.value;
  }
  return batch;
}

/** Sends long replies no faster than their clients read, so that memory stays bounded and probes get their turn. */
export class ReplyStreamer {
  readonly #stalled = new Set<ServerResponse>();
  readonly #scheduler: ReplyScheduler;

  constructor(scheduler: ReplyScheduler) {
    this.#scheduler = scheduler;
  }

  async send(response: ServerResponse, chunks: Iterator<string>): Promise<void> {
    for (;;) {
      const batch = await this.#scheduler.run(() => (response.destroyed ? '' : nextBatch(chunks)));
      if (response.destroyed) return;
      if (batch.length < BATCH_SIZE) return void response.end(batch);
      await this.#write(response, batch);
    }
  }

  async sendBytes(response: ServerResponse, bytes: Buffer): Promise<void> {
    if (bytes.length < BATCH_SIZE) return void response.end(bytes);
    await this.#write(response, bytes);
    response.end();
  }

  async #write(response: ServerResponse, data: string | Buffer): Promise<void> {
    const written = new Promise<true>((resolve) => {
      const done = (): void => {
        response.off('close', done);
        resolve(true);
      };
      response.once('close', done).write(data, done);
    });
    // A client that keeps up has taken the data after one turn of the event loop.
    if (await Promise.race([written, yieldToEventLoop()])) return;
    this.#stalled.add(response);
    const [longest] = this.#stalled;
    if (longest && this.#stalled.size > MOST_STALLED_CLIENTS) {
      this.#stalled.delete(longest);
      longest.destroy();
    }
    await written;
    this.#stalled.delete(response);
  }
}

import { Backoff } from '../../../lib/backoff.ts';
import type { Runtime } from '../../../lib/runtime.ts';
import type { Timing } from './timing.ts';

// One upgrade may write a target several times.
const MENDED_AT_ONCE = 3;

/** Notices another controller undoing the same target again and again. Every replica sees that, so all back off. */
export class Contest {
  readonly #runtime: Runtime;
  readonly #calm: number;
  readonly #backoff: Backoff;
  #undone = 0;
  #resumesAt = -Infinity;

  constructor(runtime: Runtime, { calm, longestRetry }: Timing) {
    this.#runtime = runtime;
    this.#calm = calm;
    this.#backoff = new Backoff(1000, longestRetry, runtime.random);
  }

  noteUndoing(): void {
    const now = this.#runtime.clock.elapsed();
    if (now >= this.#resumesAt + this.#calm) {
      this.#undone = 0;
      this.#backoff.reset();
    }
    this.#resumesAt = now + (++this.#undone > MENDED_AT_ONCE ? this.#backoff.next() : 0);
  }

  /** No patch is to be sent before this. */
  get resumesAt(): number {
    return this.#resumesAt;
  }

  /** When the fight counts as over, if nothing more is undone. */
  get endsAt(): number {
    return this.#undone > MENDED_AT_ONCE ? this.#resumesAt + this.#calm : -Infinity;
  }
}

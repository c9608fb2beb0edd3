// Every period that follows from the settings, and how to back off when another controller undoes a target.
import { LIST_DEADLINE, longestRetry } from '../../../kube/list-watch.ts';
import { Backoff } from '../../../lib/backoff.ts';
import type { Runtime } from '../../../lib/runtime.ts';
import type { BundleSpec } from '../../../config/spec.ts';

export type PublisherSettings = Pick<BundleSpec, 'publishCa' | 'publishDelay' | 'caOverlap'>;

export interface Timing {
  readonly resync: number;
  readonly publishDelay: number;
  /** How far ahead a renewal puts a lease. With one resync to notice its end, a CA leaves within ten. */
  readonly lease: number;
  /** A lease with less than this left is renewed. So a target is patched once in two resyncs, by any one replica. */
  readonly renewBelow: number;
  /** For one request. */
  readonly deadline: number;
  readonly longestRetry: number;
  /** How long after an outage every replica has had its turn: a request that hung, the pause after it, and to spare. */
  readonly grace: number;
  /** How long a target must be left alone before its resets no longer count. */
  readonly quietPeriod: number;
}

export function timingOf({ publishDelay, caOverlap }: PublisherSettings, resync: number): Timing {
  const deadline = Math.min(Math.max(resync, 5000), LIST_DEADLINE);
  return {
    resync,
    publishDelay,
    lease: caOverlap + 7 * resync,
    renewBelow: caOverlap + 5 * resync,
    deadline,
    longestRetry: longestRetry(resync),
    grace: deadline + longestRetry(resync) + resync,
    quietPeriod: Math.min(5 * resync, 60_000),
  };
}

// One upgrade may write a target several times.
const REPAIRED_AT_ONCE = 3;

/** Notices another controller undoing the same target again and again. Every replica sees that, so all back off. */
export class ResetBackoff {
  readonly #runtime: Runtime;
  readonly #quietPeriod: number;
  readonly #backoff: Backoff;
  #resetCount = 0;
  #resumesAt = -Infinity;

  constructor(runtime: Runtime, { quietPeriod, longestRetry }: Timing) {
    this.#runtime = runtime;
    this.#quietPeriod = quietPeriod;
    this.#backoff = new Backoff(1000, longestRetry, runtime.random);
  }

  noteReset(): void {
    const now = this.#runtime.clock.elapsed();
    if (now >= this.#resumesAt + this.#quietPeriod) {
      this.#resetCount = 0;
      this.#backoff.reset();
    }
    this.#resumesAt = now + (++this.#resetCount > REPAIRED_AT_ONCE ? this.#backoff.next() : 0);
  }

  /** No patch is to be sent before this. */
  get resumesAt(): number {
    return this.#resumesAt;
  }

  /** When the conflict counts as over, if nothing more is undone. */
  get endsAt(): number {
    return this.#resetCount > REPAIRED_AT_ONCE ? this.#resumesAt + this.#quietPeriod : -Infinity;
  }
}

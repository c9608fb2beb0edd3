// The list-and-watch loop behind all that certferry follows in the Kubernetes API.
import { Backoff } from '../lib/backoff.ts';
import { sleep } from '../lib/clock.ts';
import { codeOf } from '../lib/errors.ts';
import type { Runtime } from '../lib/runtime.ts';
import { ApiError, hasStatus } from './request.ts';
import type { WatchRequest } from './watch.ts';

export const LIST_DEADLINE = 15_000;
const LONGEST_RETRY = 30_000;
/** A watch that lived this long was healthy, even if a load balancer then cut it, so its end starts the back-off afresh. */
const STABLE_WATCH = 10_000;

export type Verb = 'list' | 'watch';

/** What is listed and watched. It reports what it reads by itself. */
export interface Watchable {
  /** Resolves to the version from which to watch, or to nothing if there is nothing to watch. It keeps its own deadline. */
  list(): Promise<string | undefined>;
  watch(request: Omit<WatchRequest, 'onEvent'>): Promise<void>;
  /** Everything works, so an earlier failure is over. */
  working(): void;
  failed(verb: Verb, error: unknown): void;
  /** The round is over, and no change is seen until the next list. */
  paused(): void;
}

export interface ListWatchContext extends Runtime {
  readonly resyncInterval: number;
  /** The ceiling of the back-off, for whoever needs a lower one. */
  readonly longestRetry?: number;
}

export const longestRetry = (resyncInterval: number): number => Math.min(LONGEST_RETRY, resyncInterval);

/** An expired version and a dropped stream are routine. If the server is gone, the next list says so. */
const isRoutineEnd = (error: unknown): boolean => hasStatus(error, 410) || codeOf(error) === 'ECONNRESET';

/** Each round lists once and then watches until the resync is due, so no watch can stay dead for longer. */
export class ListWatch {
  readonly #context: ListWatchContext;
  readonly #backoff: Backoff;
  #wasHealthy = false;

  constructor(context: ListWatchContext) {
    this.#context = context;
    this.#backoff = new Backoff(1000, context.longestRetry ?? longestRetry(context.resyncInterval), context.random);
  }

  /** Resolves when the next round is due, which `interrupt` makes now. */
  async round(subject: Watchable, interrupt: AbortSignal): Promise<void> {
    const { clock, random, resyncInterval } = this.#context;
    // Pods that connect together would otherwise list together for ever.
    const interval = resyncInterval * (this.#wasHealthy ? 1 : 1 - random() / 2);
    let verb: Verb = 'list';
    let retryAfter = 0;
    this.#wasHealthy = false;
    try {
      const version = await subject.list();
      verb = 'watch';
      if (version === undefined) subject.working();
      else this.#wasHealthy = await this.#watch(subject, version, interval, interrupt);
    } catch (error) {
      if (error instanceof ApiError) retryAfter = error.retryAfter;
      if (verb === 'list' || !isRoutineEnd(error)) subject.failed(verb, error);
    } finally {
      subject.paused();
    }
    if (!this.#wasHealthy) await sleep(clock, retryAfter + this.#backoff.next(), interrupt);
  }

  /** True if this end closed the watch, false if the server did. */
  async #watch(subject: Watchable, version: string, interval: number, interrupt: AbortSignal): Promise<boolean> {
    const { clock } = this.#context;
    const started = clock.elapsed();
    const closing = new AbortController();
    const close = (): void => closing.abort();
    const cancel = clock.after(interval, close);
    interrupt.addEventListener('abort', close);
    try {
      if (interrupt.aborted) return true;
      await subject.watch({
        version,
        seconds: Math.ceil(interval / 1000) + 5,
        signal: closing.signal,
        onOpen: () => subject.working(),
      });
    } catch (error) {
      if (!closing.signal.aborted) throw error;
    } finally {
      cancel();
      if (closing.signal.aborted || clock.elapsed() - started > STABLE_WATCH) this.#backoff.reset();
    }
    return closing.signal.aborted;
  }
}

import { Backoff } from '../../lib/backoff.ts';
import { withDeadline, type Cancel } from '../../lib/clock.ts';
import { isFault } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';

const DEADLINE = 10_000;
// Long enough for bundles that one event changes to be written; they then share a try.
const GATHER = 5;
const LONGEST_GATHER = 1000;

export interface Attempted {
  readonly delay?: number;
  /** Withdraws the request. */
  readonly signal: AbortSignal;
  readonly onFailure: (error: unknown) => void;
}

export interface Attempt<Request, Result> {
  run(requests: readonly [Request, ...Request[]], signal: AbortSignal): Promise<Result>;
  readonly deadline?: number;
  /** The least time from this result to the next try. */
  spacingAfter(result: Result): number;
  /** Whether more requests are about to come. */
  moreExpected(): boolean;
}

/** One try at a time, for all who are waiting, until it works. */
export class RetryQueue<Request extends Attempted, Result> {
  readonly #runtime: Runtime;
  readonly #attempt: Attempt<Request, Result>;
  readonly #waiting = new Map<Request, (result: Result | undefined) => void>();
  readonly #afterFailure: Backoff;
  readonly #whileWaiting: Backoff;
  #busy = false;
  #notBefore = -Infinity;
  #due = Infinity;
  #cancel?: Cancel;

  constructor(runtime: Runtime, attempt: Attempt<Request, Result>) {
    this.#runtime = runtime;
    this.#attempt = attempt;
    this.#afterFailure = new Backoff(1000, 30_000, runtime.random);
    this.#whileWaiting = new Backoff(100, 2000, runtime.random);
  }

  get idle(): boolean {
    return !this.#busy && this.#waiting.size === 0 && this.#notBefore < this.#runtime.clock.elapsed();
  }

  /** Resolves once a try has worked, or with nothing once the request is withdrawn. */
  add(request: Request): Promise<Result | undefined> {
    if (request.signal.aborted) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const withdraw = (): void => finish(undefined);
      const finish = (result: Result | undefined): void => {
        this.#waiting.delete(request);
        request.signal.removeEventListener('abort', withdraw);
        resolve(result);
      };
      this.#waiting.set(request, finish);
      request.signal.addEventListener('abort', withdraw);
      this.#schedule(Math.max(request.delay ?? 0, GATHER));
    });
  }

  /** The earliest time wins, so a stream of changes cannot put a splayed delivery off for ever. */
  #schedule(delay: number): void {
    const due = Math.max(this.#runtime.clock.elapsed() + delay, this.#notBefore);
    if (due >= this.#due) return;
    this.#due = due;
    if (!this.#busy) this.#arm();
  }

  #arm(): void {
    const { clock } = this.#runtime;
    this.#cancel?.();
    if (this.#due < Infinity)
      this.#cancel = clock.after(Math.max(this.#due, this.#notBefore) - clock.elapsed(), () => void this.#try());
  }

  async #try(): Promise<void> {
    const { clock } = this.#runtime;
    if (this.#attempt.moreExpected() && clock.elapsed() < this.#due + LONGEST_GATHER) {
      this.#cancel = clock.after(GATHER, () => void this.#try());
      return;
    }
    // Whoever joins during the try changed files that the application may not have seen, and so waits for the next.
    const [first, ...others] = this.#waiting.keys();
    this.#due = Infinity;
    if (!first) return;
    const served = [first, ...others] as const;
    this.#busy = true;
    try {
      const result = await withDeadline(clock, this.#attempt.deadline ?? DEADLINE, (signal) =>
        this.#attempt.run(served, signal),
      );
      this.#notBefore = clock.elapsed() + this.#attempt.spacingAfter(result);
      this.#afterFailure.reset();
      this.#whileWaiting.reset();
      for (const request of served) this.#waiting.get(request)?.(result);
    } catch (error) {
      for (const request of served) if (this.#waiting.has(request)) request.onFailure(error);
      this.#schedule((isFault(error, 'waiting') ? this.#whileWaiting : this.#afterFailure).next());
    }
    this.#busy = false;
    this.#arm();
  }
}

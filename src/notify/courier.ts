import { Backoff } from '../core/backoff.ts';
import { withDeadline, type Cancel } from '../core/clock.ts';
import { isFault, within, type Fault } from '../core/errors.ts';
import type { Runtime } from '../core/runtime.ts';
import type { Change, Notifier, Outcome } from './notifier.ts';

const DEADLINE = 10_000;
// Long enough for bundles that one event changes to be written; they then share a delivery.
const GATHER = 5;
const SPACING = 500;

export interface Errand {
  readonly notifier: Notifier;
  readonly change: Change;
  readonly delay: number;
  /** Withdraws the errand. */
  readonly signal: AbortSignal;
  readonly onFailure: (fault: Fault) => void;
}

interface Waiting extends Errand {
  readonly resolve: (outcome: Outcome | undefined) => void;
}

/** Delivers to one target: one try at a time, for all who are waiting, until it works. */
class Courier {
  readonly #runtime: Runtime;
  readonly #waiting = new Set<Waiting>();
  readonly #afterFailure: Backoff;
  readonly #whileAbsent: Backoff;
  #busy = false;
  #notBefore = -Infinity;
  #due = Infinity;
  #cancel?: Cancel;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#afterFailure = new Backoff(1000, 30_000, runtime.random);
    this.#whileAbsent = new Backoff(100, 2000, runtime.random);
  }

  get idle(): boolean {
    return !this.#busy && this.#waiting.size === 0 && this.#notBefore < this.#runtime.clock.elapsed();
  }

  add(errand: Errand): Promise<Outcome | undefined> {
    return new Promise((done) => {
      const withdraw = (): void => waiting.resolve(undefined);
      const waiting: Waiting = {
        ...errand,
        resolve: (outcome) => {
          this.#waiting.delete(waiting);
          errand.signal.removeEventListener('abort', withdraw);
          done(outcome);
        },
      };
      this.#waiting.add(waiting);
      errand.signal.addEventListener('abort', withdraw);
      this.#schedule(Math.max(errand.delay, GATHER));
    });
  }

  /** The earliest time wins, so a stream of changes cannot put a splayed delivery off for ever. */
  #schedule(delay: number): void {
    const { clock } = this.#runtime;
    const due = Math.max(clock.elapsed() + delay, this.#notBefore);
    if (due >= this.#due) return;
    this.#due = due;
    if (!this.#busy) this.#arm();
  }

  #arm(): void {
    const { clock } = this.#runtime;
    this.#cancel?.();
    if (this.#due < Infinity)
      this.#cancel = clock.after(Math.max(this.#due, this.#notBefore) - clock.elapsed(), () => void this.#attempt());
  }

  async #attempt(): Promise<void> {
    const { clock, log } = this.#runtime;
    // Whoever joins during the try changed files that the application may not have seen, and so waits for the next.
    const served = [...this.#waiting];
    this.#due = Infinity;
    if (!served[0]) return;
    const { notifier } = served[0];
    const change = {
      first: served.every((errand) => errand.change.first),
      swapTicks: Math.max(...served.map((errand) => errand.change.swapTicks)),
    };
    this.#busy = true;
    try {
      const outcome = await withDeadline(clock, DEADLINE, (signal) => notifier.deliver(change, signal));
      if (outcome !== 'unneeded') {
        log.info({ notifier: notifier.kind }, `notified: ${notifier.target}`);
        this.#notBefore = clock.elapsed() + SPACING;
      }
      this.#afterFailure.reset();
      this.#whileAbsent.reset();
      for (const errand of served) errand.resolve(outcome);
    } catch (error) {
      for (const errand of served)
        if (this.#waiting.has(errand)) errand.onFailure(within(`cannot deliver ${notifier.target}`, error));
      this.#schedule((isFault(error, 'not-running') ? this.#whileAbsent : this.#afterFailure).next());
    }
    this.#busy = false;
    this.#arm();
  }
}

/** A courier for each target, so that bundles that share one share a delivery, and a slow target delays no other. */
export class Couriers {
  readonly #runtime: Runtime;
  readonly #byKey = new Map<string, Courier>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Resolves once the errand is done, or with nothing once it is withdrawn. */
  async send(errand: Errand): Promise<Outcome | undefined> {
    if (errand.signal.aborted) return undefined;
    let courier = this.#byKey.get(errand.notifier.key);
    if (!courier) {
      for (const [key, other] of this.#byKey) if (other.idle) this.#byKey.delete(key);
      this.#byKey.set(errand.notifier.key, (courier = new Courier(this.#runtime)));
    }
    return courier.add(errand);
  }
}

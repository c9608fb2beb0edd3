// Delivers notifications, and confirms that they could be delivered, until it works.
import { Backoff } from '../../lib/backoff.ts';
import { withDeadline, type Cancel } from '../../lib/clock.ts';
import { isFault } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';
import type { Change, Delivery, Notifier } from './notifier.ts';

/** The least time between two reloads of one target. */
const SPACING = 500;
const DEADLINE = 10_000;
/** Long enough for all the bundles that one event changes to be written, so that they share a try. */
const GATHER = 5;
const LONGEST_GATHER = 1000;

interface QueuedRequest {
  readonly delay?: number;
  /** Withdraws the request. */
  readonly signal: AbortSignal;
  readonly onFailure: (error: unknown) => void;
}

interface QueueJob<Request, Result> {
  run(requests: readonly [Request, ...Request[]], signal: AbortSignal): Promise<Result>;
  readonly deadline?: number;
  /** The least time from this result to the next try. */
  spacingAfter(result: Result): number;
  /** Whether more requests are about to come. */
  moreExpected(): boolean;
}

/** One try at a time, for all who are waiting, until it works. */
class RetryQueue<Request extends QueuedRequest, Result> {
  readonly #runtime: Runtime;
  readonly #job: QueueJob<Request, Result>;
  readonly #waiting = new Map<Request, (result: Result | undefined) => void>();
  readonly #afterFailure: Backoff;
  readonly #whileWaiting: Backoff;
  #busy = false;
  #notBefore = -Infinity;
  #due = Infinity;
  #cancel?: Cancel;

  constructor(runtime: Runtime, job: QueueJob<Request, Result>) {
    this.#runtime = runtime;
    this.#job = job;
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
    if (this.#job.moreExpected() && clock.elapsed() < this.#due + LONGEST_GATHER) {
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
      const result = await withDeadline(clock, this.#job.deadline ?? DEADLINE, (signal) =>
        this.#job.run(served, signal),
      );
      this.#notBefore = clock.elapsed() + this.#job.spacingAfter(result);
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

export interface NotifyRequest extends QueuedRequest {
  readonly notifier: Notifier;
  readonly change: Change;
}

export interface ConfirmRequest extends QueuedRequest {
  readonly notifier: Notifier;
  readonly receipt: string;
}

const targetOf = ({ key, place }: Notifier): string => JSON.stringify([key, place]);

/** One change that stands for several. A process that needs a notification for any of them gets one. */
function merged(changes: readonly Change[]): Change {
  const firsts = new Set(changes.map(({ first }) => first));
  return {
    first: firsts.has(undefined) ? undefined : firsts.has('late') ? 'late' : 'early',
    swapTicks: Math.max(...changes.map(({ swapTicks }) => swapTicks)),
  };
}

/** Keeps a queue for each target, so that bundles that share one share each try, and a slow target delays no other. */
export class NotifyQueue {
  readonly #runtime: Runtime;
  readonly #moreExpected: () => boolean;
  readonly #deliveries = new Map<string, RetryQueue<NotifyRequest, Delivery>>();
  readonly #confirmations = new Map<string, RetryQueue<ConfirmRequest, true>>();

  /** `moreExpected` says whether other bundles are still being written, so that they can share a try. */
  constructor(runtime: Runtime, moreExpected: () => boolean) {
    this.#runtime = runtime;
    this.#moreExpected = moreExpected;
  }

  /** Resolves once the target is told, or with nothing once the request is withdrawn. */
  deliver(request: NotifyRequest): Promise<Delivery | undefined> {
    return this.#queueFor(this.#deliveries, targetOf(request.notifier), {
      run: async (requests, signal) => {
        const [{ notifier }] = requests;
        const delivery = await notifier.deliver(merged(requests.map(({ change }) => change)), signal);
        if (delivery.sent) this.#runtime.log.info({ notifier: notifier.kind }, `notified: ${notifier.target}`);
        return delivery;
      },
      deadline: request.notifier.deadline,
      spacingAfter: ({ sent }) => (sent ? SPACING : 0),
      moreExpected: this.#moreExpected,
    }).add(request);
  }

  /** Resolves to true once the target is confirmed, or with nothing once the request is withdrawn. */
  confirm(request: ConfirmRequest): Promise<true | undefined> {
    return this.#queueFor(this.#confirmations, `${request.receipt} ${targetOf(request.notifier)}`, {
      run: ([{ notifier, receipt }], signal) => notifier.confirm(receipt, signal).then(() => true),
      deadline: request.notifier.deadline,
      spacingAfter: () => 0,
      moreExpected: this.#moreExpected,
    }).add(request);
  }

  #queueFor<Request extends QueuedRequest, Result>(
    queues: Map<string, RetryQueue<Request, Result>>,
    key: string,
    job: QueueJob<Request, Result>,
  ): RetryQueue<Request, Result> {
    let queue = queues.get(key);
    if (!queue) {
      for (const [otherKey, other] of queues) if (other.idle) queues.delete(otherKey);
      queues.set(key, (queue = new RetryQueue(this.#runtime, job)));
    }
    return queue;
  }
}

import type { Runtime } from '../../lib/runtime.ts';
import type { Change, Delivery, Notifier } from './notifier.ts';
import { RetryQueue, type Attempt, type Attempted } from './retry-queue.ts';

const SPACING = 500;

export interface NotifyRequest extends Attempted {
  readonly notifier: Notifier;
  readonly change: Change;
}

export interface ConfirmRequest extends Attempted {
  readonly notifier: Notifier;
  readonly receipt: string;
}

const targetOf = ({ key, place }: Notifier): string => JSON.stringify([key, place]);

/** The change that stands for several: whoever would need word of any of them gets it. */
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
      spacingAfter: () => 0,
      moreExpected: this.#moreExpected,
    }).add(request);
  }

  #queueFor<Request extends Attempted, Result>(
    queues: Map<string, RetryQueue<Request, Result>>,
    key: string,
    attempt: Attempt<Request, Result>,
  ): RetryQueue<Request, Result> {
    let queue = queues.get(key);
    if (!queue) {
      for (const [otherKey, other] of queues) if (other.idle) queues.delete(otherKey);
      queues.set(key, (queue = new RetryQueue(this.#runtime, attempt)));
    }
    return queue;
  }
}

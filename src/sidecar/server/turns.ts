import { setImmediate } from 'node:timers/promises';
import { sleep, type Clock } from '../../lib/clock.ts';

const QUICK_STEP = 10;
const LONGEST_REST = 50;

/** Lets the replies of all clients together take one step in each turn of the event loop. */
export class Turns {
  readonly #clock: Clock;
  #next: Promise<void> = Promise.resolve();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A rest follows a slow step, since a probe or a swap needs several turns and must not wait that long for each. */
  take<T>(step: () => T): Promise<T> {
    const clock = this.#clock;
    let started = 0;
    const result = this.#next.then(() => {
      started = clock.elapsed();
      return step();
    });
    const rest = (): Promise<void> => {
      const took = clock.elapsed() - started;
      return took > QUICK_STEP ? sleep(clock, Math.min(took, LONGEST_REST)) : setImmediate();
    };
    this.#next = result.then(rest, rest);
    return result;
  }
}

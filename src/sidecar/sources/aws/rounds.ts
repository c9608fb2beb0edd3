import { sleep, type Clock } from '../../../lib/clock.ts';
import type { Observer, Source } from '../source.ts';

/**
 * Turns a poll, which gives the time until the next one, into rounds. A wait is spread over rounds of `longest` each,
 * since the liveness probe takes a round that outlasts the poll interval for a stuck one.
 */
export function inRounds(
  clock: Clock,
  longest: number,
  poll: (observer: Observer) => Promise<number>,
): Source['round'] {
  let left = 0;
  return async (observer, interrupt) => {
    if (left <= 0) left = await poll(observer);
    await sleep(clock, Math.min(left, longest), interrupt);
    left = interrupt.aborted ? 0 : left - longest;
  };
}

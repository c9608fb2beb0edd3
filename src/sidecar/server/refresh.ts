import type { Clock } from '../../lib/clock.ts';

const SPACING = 10_000;

/** Lets a refresh through once in ten seconds. Requests in between merge into one at the end of that time. */
export function limitRefresh(refresh: () => void, clock: Clock): () => void {
  let last = -Infinity;
  let scheduled = false;
  const run = (): void => {
    last = clock.elapsed();
    scheduled = false;
    refresh();
  };
  return () => {
    if (scheduled) return;
    const wait = last + SPACING - clock.elapsed();
    if (wait <= 0) return run();
    scheduled = true;
    clock.after(wait, run);
  };
}

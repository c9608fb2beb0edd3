import { Fault } from './errors.ts';

export type Cancel = () => void;

export interface Clock {
  /** Wall time in milliseconds. It can jump. */
  now(): number;
  /** Milliseconds since some fixed point. It never jumps. */
  elapsed(): number;
  after(delay: number, callback: () => void): Cancel;
}

// Node fires a longer timer at once.
const LONGEST_TIMER = 2 ** 31 - 1;
const WALL_CLOCK_CHECK = 15_000;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => process.uptime() * 1000,
  after(delay, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > LONGEST_TIMER
          ? setTimeout(arm, LONGEST_TIMER, left - LONGEST_TIMER)
          : setTimeout(callback, Math.max(0, Math.ceil(left)));
    };
    arm(delay);
    return () => clearTimeout(timer);
  },
};

/** Calls back at a wall time. Timers do not follow a clock that jumps, so it looks at the clock now and then. */
export function at(clock: Clock, time: number, callback: () => void): Cancel {
  let cancel: Cancel;
  const arm = (): void => {
    cancel = clock.after(Math.min(time - clock.now(), WALL_CLOCK_CHECK), () => {
      if (clock.now() >= time) callback();
      else arm();
    });
  };
  arm();
  return () => cancel();
}

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(delay, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Gives up after `limit`, whether or not the work heeds its signal. */
export async function withDeadline<T>(
  clock: Clock,
  limit: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  let cancel: Cancel | undefined;
  const expired = new Promise<never>((_, reject) => {
    cancel = clock.after(limit, () => {
      reject(new Fault('failed', `no answer within ${limit / 1000}s`));
      controller.abort();
    });
  });
  try {
    return await Promise.race([work(controller.signal), expired]);
  } finally {
    cancel?.();
  }
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

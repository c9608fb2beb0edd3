import { setImmediate } from 'node:timers/promises';
import { Fault } from './errors.ts';

export type Cancel = () => void;

export interface Clock {
  /** Wall time in milliseconds. It can jump. */
  now(): number;
  /** Milliseconds since some fixed point. It never jumps. */
  elapsed(): number;
  /** The milliseconds of CPU that this process has had. They stand still while others have the node. */
  cpuTime(): number;
  after(delay: number, callback: () => void): Cancel;
}

// Node fires a longer timer at once.
const LONGEST_TIMER = 2 ** 31 - 1;
const WALL_CLOCK_CHECK = 15_000;
const SMALLEST_JUMP = 1000;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => process.uptime() * 1000,
  cpuTime() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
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

/** Calls back again and again. */
export function every(clock: Clock, interval: number, callback: () => void): Cancel {
  let cancel: Cancel;
  const arm = (): void => {
    cancel = clock.after(interval, () => {
      arm();
      callback();
    });
  };
  arm();
  return () => cancel();
}

/** Timers do not follow a wall clock that is set, so whoever waits for a wall time must hear of that. */
export function onClockJump(clock: Clock, callback: () => void): Cancel {
  let offset = clock.now() - clock.elapsed();
  return every(clock, WALL_CLOCK_CHECK, () => {
    const found = clock.now() - clock.elapsed();
    if (Math.abs(found - offset) < SMALLEST_JUMP) return;
    offset = found;
    callback();
  });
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

/** Call it between the steps of a long computation, so that probes, watches and other bundles are served meanwhile. */
export function yieldToEventLoop(): Promise<void> {
  return setImmediate();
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

/** The first of those times that lie after `start`. */
export function earliest(times: readonly (number | undefined)[], start = -Infinity): number | undefined {
  const later = times.filter((time): time is number => time !== undefined && time > start);
  return later.length > 0 ? Math.min(...later) : undefined;
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

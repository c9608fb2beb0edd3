import { setImmediate } from 'node:timers/promises';

export function virtualClock(start = Date.now()) {
  const timers = new Set();
  let [elapsed, offset] = [0, start];
  return {
    now: () => offset + elapsed,
    elapsed: () => elapsed,
    cpuTime: () => elapsed,
    after(delay, callback) {
      const timer = { due: elapsed + Math.max(1, Math.ceil(delay)), callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    /** Moves the wall clock alone. */
    jump: (by) => void (offset += by),
    cancelAll: () => timers.clear(),
    /** Runs each timer that falls due, and all the promises that it sets off. `atRest` is called after each. */
    async advance(by, atRest) {
      const end = elapsed + by;
      for (;;) {
        await setImmediate();
        atRest?.();
        let next;
        for (const timer of timers) if (timer.due <= end && !(next?.due <= timer.due)) next = timer;
        if (!next) break;
        timers.delete(next);
        elapsed = next.due;
        next.callback();
      }
      elapsed = end;
    },
  };
}

export function recordingLog(lines = []) {
  const write = (details, message) => lines.push(`${message} ${JSON.stringify(details)}`);
  const log = { lines, debug: write, info: write, warn: write, error: write, child: () => log };
  return log;
}

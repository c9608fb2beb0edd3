import { sleep, type Clock } from '../src/lib/clock.ts';
import { writeTerminationMessage } from '../src/lib/termination.ts';
import { writeOnce } from '../src/sidecar/once.ts';
import { lockFolder } from '../src/sidecar/volume/lock.ts';
import { start, stopSignal, withEvents, type Flags } from './start.ts';

// A sidecar answers a refresh within ten seconds.
const LONGEST_FOLLOW = 15_000;
const LOCK_PAUSE = 100;

/** Takes the lock, or finds a sidecar that has it. Another `init` is waited for. */
async function modeFor(dir: string, deadline: number, clock: Clock, stop: AbortSignal): Promise<'init' | 'follow'> {
  for (;;) {
    const lock = await lockFolder(dir);
    lock?.on('connection', (socket) => socket.destroy());
    if (lock) return 'init';
    const { requestRefresh } = await import('../src/sidecar/inspect/sidecar-client.ts');
    if ((await requestRefresh(dir)) || clock.elapsed() > deadline || stop.aborted) return 'follow';
    await sleep(clock, LOCK_PAUSE);
  }
}

export async function main(flags: Flags): Promise<number> {
  const { options, dependencies: plain } = start(flags);
  const stop = new AbortController();
  void stopSignal().then((signal) => stop.abort(`stopped by ${signal}`));
  const dependencies = await withEvents(options, plain);
  const { clock, log } = dependencies;

  const mode = await modeFor(options.dir, clock.elapsed() + options.timeout, clock, stop.signal);
  const timeout = mode === 'follow' ? Math.min(options.timeout, LONGEST_FOLLOW) : options.timeout;
  const missing = stop.signal.aborted ? [] : await writeOnce({ ...options, timeout }, dependencies, mode, stop.signal);
  if (stop.signal.aborted) missing.unshift(String(stop.signal.reason));

  for (const problem of missing) log.error({}, `giving up: ${problem}`);
  if (missing.length > 0) writeTerminationMessage(missing.join('\n'));
  await dependencies.flushEvents?.();
  return missing.length === 0 ? 0 : 1;
}

// AWS has no watch, and its single-user rotation ends the old password before any poll sees the new one. The
// application is the first to notice, so when its health check starts to fail, the AWS sources are read at once.
import type { BundleSpec } from '../../../config/spec.ts';
import { sleep } from '../../../lib/clock.ts';
import type { WatchedSource } from '../../sources/watcher.ts';
import { checkHealth } from '../../verify/health-check.ts';
import type { Dependencies } from '../dependencies.ts';

const INTERVAL = 5000;
const FIRST_PAUSE = 1000;

/** For each source, while health stays down. Bundles that share a source share its pauses. */
const nextReads = new WeakMap<WatchedSource, { readonly at: number; readonly pause: number }>();

/** Gives the time of the next read. The pauses double, and soon leave the reading to the source's own polls. */
function readIfDue(source: WatchedSource, elapsed: number): number {
  const { at, pause } = nextReads.get(source) ?? { at: elapsed, pause: FIRST_PAUSE };
  if (elapsed < at) return at;
  source.readNow?.();
  nextReads.set(source, { at: elapsed + pause, pause: 2 * pause });
  return elapsed + pause;
}

/** Runs until the signal aborts. */
export async function readWhenUnhealthy(
  sources: readonly WatchedSource[],
  spec: BundleSpec,
  dependencies: Dependencies,
  signal: AbortSignal,
): Promise<void> {
  const { clock } = dependencies;
  // An application that is still starting has lost no password.
  let wasHealthy = false;
  while (!signal.aborted) {
    const nextCheckAt = clock.elapsed() + INTERVAL;
    const isHealthy = (await checkHealth(dependencies, spec)) === undefined;
    wasHealthy ||= isHealthy;
    if (isHealthy) for (const source of sources) nextReads.delete(source);
    const mustRead = wasHealthy && !isHealthy && !signal.aborted;
    const nextReadTimes = mustRead ? sources.map((source) => readIfDue(source, clock.elapsed())) : [];
    await sleep(clock, Math.min(nextCheckAt, ...nextReadTimes) - clock.elapsed(), signal);
  }
}

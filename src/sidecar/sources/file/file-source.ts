import type { FileOrigin } from '../../../config/spec.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { sleep } from '../../../lib/clock.ts';
import { codeOf, explain } from '../../../lib/errors.ts';
import type { Source, SourceContext } from '../source.ts';
import { PathWatcher } from './path-watcher.ts';
import { readPath, readRefreshMark } from './read-path.ts';

// A file that is rewritten in place is empty or partial for a moment, so a read waits for the events to stop.
const QUIET = 25;
const MOST_WAITS = 40;

export function fileSource({ path }: FileOrigin, { clock, log, random, resyncInterval }: SourceContext): Source {
  const backoff = new Backoff(100, Math.min(5000, resyncInterval), random);
  let changed = new AbortController();
  const watcher = new PathWatcher(path, {
    onEvent: () => changed.abort(),
    onError: (error) =>
      log.warn({ path }, `cannot watch ${path} (${explain(error)}); changes are found by the resync only`),
  });

  return {
    async round(observer, interrupt) {
      let waits = 0;
      do {
        const wasChanged = changed.signal.aborted;
        changed = new AbortController();
        if (wasChanged) await sleep(clock, QUIET);
        await watcher.aim();
      } while (changed.signal.aborted && ++waits < MOST_WAITS);

      let delay = resyncInterval;
      try {
        // In this order, so that the files are at least as new as the mark.
        const refreshedAt = readRefreshMark(path);
        observer.read(readPath(path), clock.now(), refreshedAt);
        observer.working();
        backoff.reset();
      } catch (error) {
        const hint =
          codeOf(error) === 'EACCES' ? ". Let this container's user read it, for instance through fsGroup" : '';
        observer.failed(`cannot read ${path}: ${explain(error)}${hint}`);
        delay = backoff.next();
      }
      interrupt.addEventListener('abort', () => changed.abort());
      if (!interrupt.aborted) await sleep(clock, delay, changed.signal);
    },
    check: () => Promise.resolve([]),
    close: () => watcher.close(),
  };
}

// A file:// source: one file, or a folder such as a mounted Secret.
import { existsSync, readFileSync, readdirSync, realpathSync, statSync, type Stats } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { REFRESH_MARK } from '../../../api/refresh-mark.ts';
import type { FileOrigin } from '../../../config/spec.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { isoTime, sleep } from '../../../lib/clock.ts';
import type { Reading } from '../../../lib/data.ts';
import { Fault, codeOf, explain } from '../../../lib/errors.ts';
import { enforce } from '../../../lib/limits.ts';
import { readingOf, type Source, type SourceContext } from '../source.ts';
import { PathWatcher } from './path-watcher.ts';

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
        await watcher.update();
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

const LONGEST_MARK = 64;

interface Found {
  readonly path: string;
  readonly stats: Stats;
}

function filesIn(folder: string): Found[] {
  // A mounted Secret is read from one generation, so that a swap cannot mix two.
  const link = join(folder, '..data');
  const root = existsSync(link) ? realpathSync(link) : folder;
  return readdirSync(root)
    .filter((name) => !name.startsWith('..'))
    .map((name) => ({ path: join(root, name), stats: statSync(join(root, name)) }))
    .filter(({ stats }) => stats.isFile());
}

/** The annotation that the kubelet wrote together with a mounted source. Nothing if the volume does not project it. */
export function readRefreshMark(path: string): string | undefined {
  for (const folder of [path, dirname(path)]) {
    try {
      const mark = readFileSync(join(folder, '..data', REFRESH_MARK), 'utf8');
      // Whoever may annotate the pod chooses it, and it goes into the status.
      return mark.slice(0, LONGEST_MARK);
    } catch {
      // The path may be one file of the volume.
    }
  }
  return undefined;
}

/** A file is one field; a folder has a field for each file in it. The version is the newest modification time. */
export function readPath(path: string): Reading {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats && !stats.isFile() && !stats.isDirectory()) throw new Fault('failed', 'it is neither a file nor a folder');
  const files = !stats ? [] : stats.isDirectory() ? filesIn(path) : [{ path, stats }];
  if (files.length === 0) return { state: 'absent' };
  const reading = readingOf(isoTime(files.reduce((newest, file) => Math.max(newest, file.stats.mtimeMs), 0)), () => {
    enforce('fields', files.length);
    for (const file of files) enforce('valueBytes', file.stats.size);
    const size = files.reduce((total, file) => total + file.stats.size, 0);
    enforce('sourceBytes', size);
    return new Map(files.map((file) => [basename(file.path), readFileSync(file.path)]));
  });
  const modes = new Map(files.map((file) => [basename(file.path), file.stats.mode & 0o777]));
  return reading.state === 'present' ? { ...reading, modes } : reading;
}

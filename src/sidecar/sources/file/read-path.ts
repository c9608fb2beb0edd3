import { existsSync, readFileSync, readdirSync, realpathSync, statSync, type Stats } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { REFRESH_MARK } from '../../../api/refresh-mark.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { Reading } from '../../../lib/data.ts';
import { Fault } from '../../../lib/errors.ts';
import { enforce } from '../../../lib/limits.ts';
import { readingOf } from '../source.ts';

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
  return readingOf(isoTime(files.reduce((newest, file) => Math.max(newest, file.stats.mtimeMs), 0)), () => {
    enforce('fields', files.length);
    for (const file of files) enforce('valueBytes', file.stats.size);
    const size = files.reduce((total, file) => total + file.stats.size, 0);
    enforce('sourceBytes', size);
    return new Map(files.map((file) => [basename(file.path), readFileSync(file.path)]));
  });
}

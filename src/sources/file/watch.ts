import { realpathSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { watch, type FSWatcher } from 'chokidar';
import { Fault } from '../../core/errors.ts';

interface Spot {
  readonly folder: string;
  /** Tells a folder that was made anew from the one that is watched. */
  readonly identity: string;
  /** The entries that matter, if not all do. */
  readonly only?: readonly string[];
}

function spotAt(path: string, only?: readonly string[]): Spot[] {
  try {
    const stats = statSync(path);
    return stats.isDirectory()
      ? [{ folder: realpathSync(path), identity: `${stats.ino}@${stats.birthtimeMs}`, only }]
      : [];
  } catch {
    // A folder that cannot be seen cannot be watched. The read reports why.
    return [];
  }
}

/** The nearest folder above the path that exists: there the path is created, replaced or swapped by the kubelet. */
function spotAbove(path: string): Spot[] {
  if (dirname(path) === path) return [];
  const found = spotAt(dirname(path), [basename(path), '..data']);
  return found.length > 0 ? found : spotAbove(dirname(path));
}

/** Says "look again" when anything happens to a path, which need not exist. */
export class PathWatcher {
  readonly #path: string;
  readonly #onEvent: () => void;
  readonly #onError: (error: unknown) => void;
  #watchers: FSWatcher[] = [];
  #watched = '';

  constructor(path: string, onEvent: () => void, onError: (error: unknown) => void) {
    this.#path = path;
    this.#onEvent = onEvent;
    this.#onError = onError;
  }

  /** Moves the watch if folders have come or gone. */
  async aim(): Promise<void> {
    const spots = [...spotAbove(this.#path), ...spotAt(this.#path)];
    if (JSON.stringify(spots) === this.#watched) return;
    await this.close();
    this.#watched = JSON.stringify(spots);
    await Promise.all(spots.map((spot) => this.#watch(spot)));
  }

  async close(): Promise<void> {
    await Promise.all(this.#watchers.splice(0).map((watcher) => watcher.close()));
  }

  #watch({ folder, only }: Spot): Promise<void> {
    if (this.#path.includes('\\')) this.#onError(new Fault('failed', 'chokidar reads a backslash as a slash'));
    const matters = (path: string): boolean => path === folder || !only || only.includes(basename(path));
    const options = { depth: 0, followSymlinks: false, ignoreInitial: true, atomic: false };
    const watcher = watch(folder, { ...options, ignored: (path) => !matters(path) });
    this.#watchers.push(watcher);
    watcher.on('all', this.#onEvent).on('error', this.#onError);
    // Raw events are neither throttled nor delayed.
    watcher.on('raw', (_, name) => {
      if (!name || matters(name)) this.#onEvent();
    });
    return new Promise((resolve) => watcher.once('ready', resolve).once('error', () => resolve()));
  }
}

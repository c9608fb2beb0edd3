import { realpathSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../../lib/errors.ts';
import { SharedWatch, type Listener, type Spot } from './shared-watch.ts';

function spotAt(path: string, only?: readonly string[]): Spot[] {
  try {
    const stats = statSync(path);
    if (stats.isDirectory())
      return [{ folder: realpathSync(path), identity: `${stats.ino}@${stats.birthtimeMs}`, only }];
    // The path may be a link, and a write is heard only where the file really is.
    const real = realpathSync(path);
    return only ? [] : spotAt(dirname(real), [basename(real)]);
  } catch {
    // What cannot be seen cannot be watched. The read reports why.
    return [];
  }
}

/** The nearest folder above the path that exists: there the path is created, replaced or swapped by the kubelet. */
function spotAbove(path: string): Spot[] {
  if (dirname(path) === path) return [];
  const found = spotAt(dirname(path), [basename(path), '..data']);
  return found.length > 0 ? found : spotAbove(dirname(path));
}

const spotsFor = (path: string): Spot[] => [...spotAbove(path), ...spotAt(path)];

/** Says "look again" when anything happens to a path, which need not exist. */
export class PathWatcher {
  readonly #path: string;
  readonly #listener: Listener;
  #joined: SharedWatch[] = [];

  constructor(path: string, listener: Listener) {
    this.#path = path;
    this.#listener = listener;
    if (path.includes('\\')) listener.onError(new Fault('failed', 'chokidar reads a backslash as a slash'));
  }

  /** Moves the watch if files or folders have come or gone. */
  async aim(): Promise<void> {
    const spots = spotsFor(this.#path);
    const joined = spots.map((spot) => SharedWatch.join(spot, this.#listener));
    for (const old of this.#joined) if (!joined.includes(old)) old.leave(this.#listener);
    this.#joined = joined;
    await Promise.all(joined.map(({ ready }) => ready));
    // What came or went while the watches were starting has raised no event.
    if (!isDeepStrictEqual(spots, spotsFor(this.#path))) this.#listener.onEvent();
  }

  close(): void {
    for (const shared of this.#joined) shared.leave(this.#listener);
  }
}

// Watches a path that may not exist yet, or may be replaced together with its folder.
import { realpathSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { watch, type FSWatcher } from 'chokidar';
import { Fault } from '../../../lib/errors.ts';

function foldersAt(path: string, only?: readonly string[]): WatchedFolder[] {
  try {
    const stats = statSync(path);
    if (stats.isDirectory())
      return [{ folder: realpathSync(path), identity: `${stats.ino}@${stats.birthtimeMs}`, only }];
    // The path may be a link, and a write is heard only where the file really is.
    const real = realpathSync(path);
    return only ? [] : foldersAt(dirname(real), [basename(real)]);
  } catch {
    // What cannot be seen cannot be watched. The read reports why.
    return [];
  }
}

/** The nearest folder above the path that exists: there the path is created, replaced or swapped by the kubelet. */
function foldersAbove(path: string): WatchedFolder[] {
  if (dirname(path) === path) return [];
  const found = foldersAt(dirname(path), [basename(path), '..data']);
  return found.length > 0 ? found : foldersAbove(dirname(path));
}

const foldersFor = (path: string): WatchedFolder[] => [...foldersAbove(path), ...foldersAt(path)];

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
  async update(): Promise<void> {
    const folders = foldersFor(this.#path);
    const joined = folders.map((watched) => SharedWatch.join(watched, this.#listener));
    for (const old of this.#joined) if (!joined.includes(old)) old.leave(this.#listener);
    this.#joined = joined;
    await Promise.all(joined.map(({ ready }) => ready));
    // What came or went while the watches were starting has raised no event.
    if (!isDeepStrictEqual(folders, foldersFor(this.#path))) this.#listener.onEvent();
  }

  close(): void {
    for (const shared of this.#joined) shared.leave(this.#listener);
  }
}

interface WatchedFolder {
  readonly folder: string;
  /** Tells a folder that was made anew from the one that is watched. */
  readonly identity: string;
  /** For a folder above the source: the entries that matter. */
  readonly only?: readonly string[];
}

interface Listener {
  readonly onEvent: () => void;
  readonly onError: (error: unknown) => void;
}

const watches = new Map<string, SharedWatch>();
// chokidar shares handles by path, so a watch that is still open on what used to be there would leave a new one deaf.
let closing: Promise<unknown> = Promise.resolve();

const keyOf = (folder: string, isAbove: boolean): string => `${isAbove ? 'above' : 'whole'} ${folder}`;

/** One watch for each folder, however many sources need it. Each would otherwise scan the folder that holds them all. */
class SharedWatch {
  readonly ready: Promise<void>;
  readonly #watched: WatchedFolder;
  /** Each with the entries that it has asked for. */
  readonly #listeners = new Map<Listener, ReadonlySet<string>>();
  #watcher?: FSWatcher;
  /** A watcher that is closed during its scan never says that it is ready. */
  #stopWaiting?: () => void;

  private constructor(watched: WatchedFolder) {
    this.#watched = watched;
    this.ready = this.#open();
  }

  static join(watched: WatchedFolder, listener: Listener): SharedWatch {
    for (const isAbove of [true, false]) {
      const other = watches.get(keyOf(watched.folder, isAbove));
      if (other && other.#watched.identity !== watched.identity) other.#close();
    }
    const key = keyOf(watched.folder, Boolean(watched.only));
    const shared = watches.get(key) ?? new SharedWatch(watched);
    watches.set(key, shared);
    shared.#listeners.set(listener, new Set([...(shared.#listeners.get(listener) ?? []), ...(watched.only ?? [])]));
    return shared;
  }

  leave(listener: Listener): void {
    if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#close();
  }

  async #open(): Promise<void> {
    for (let awaited; awaited !== closing;) await (awaited = closing);
    if (this.#listeners.size === 0) return;
    const { folder, only } = this.#watched;
    const options = { depth: 0, followSymlinks: false, ignoreInitial: true, atomic: false };
    // A folder above may hold anything, so its entries are not followed; its raw events name them.
    const watcher = watch(folder, { ...options, ignored: (path) => Boolean(only) && path !== folder });
    this.#watcher = watcher;
    watcher.on('all', () => this.#notify());
    // Raw events are neither throttled nor delayed.
    watcher.on('raw', (_, name) => this.#notify(name ? basename(name) : undefined));
    watcher.on('error', (error) => this.#listeners.forEach((_, listener) => listener.onError(error)));
    await new Promise<void>((resolve) => {
      this.#stopWaiting = resolve;
      watcher.once('ready', resolve).once('error', () => resolve());
    });
  }

  #notify(entry?: string): void {
    // What happens to the folder itself is reported under its own name.
    const concernsAll = !entry || !this.#watched.only || entry === basename(this.#watched.folder);
    for (const [listener, entries] of this.#listeners) if (concernsAll || entries.has(entry)) listener.onEvent();
  }

  #close(): void {
    watches.delete(keyOf(this.#watched.folder, Boolean(this.#watched.only)));
    closing = Promise.allSettled([closing, this.#watcher?.close()]).then(() => undefined);
    this.#stopWaiting?.();
    this.#notify();
    this.#listeners.clear();
  }
}

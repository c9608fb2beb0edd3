// One watch for each folder, however many sources need it. Each would otherwise scan the folder that holds them all.
import { basename } from 'node:path';
import { watch, type FSWatcher } from 'chokidar';

export interface Spot {
  readonly folder: string;
  /** Tells a folder that was made anew from the one that is watched. */
  readonly identity: string;
  /** For a folder above the source: the entries that matter. */
  readonly only?: readonly string[];
}

export interface Listener {
  readonly onEvent: () => void;
  readonly onError: (error: unknown) => void;
}

const watches = new Map<string, SharedWatch>();
// chokidar shares handles by path, so a watch that is still open on what used to be there would leave a new one deaf.
let closing: Promise<unknown> = Promise.resolve();

const keyOf = (folder: string, isAbove: boolean): string => `${isAbove ? 'above' : 'whole'} ${folder}`;

export class SharedWatch {
  readonly ready: Promise<void>;
  readonly #spot: Spot;
  /** Each with the entries that it has asked for. */
  readonly #listeners = new Map<Listener, ReadonlySet<string>>();
  #watcher?: FSWatcher;
  /** A watcher that is closed during its scan never says that it is ready. */
  #stopWaiting?: () => void;

  private constructor(spot: Spot) {
    this.#spot = spot;
    this.ready = this.#open();
  }

  static join(spot: Spot, listener: Listener): SharedWatch {
    for (const isAbove of [true, false]) {
      const other = watches.get(keyOf(spot.folder, isAbove));
      if (other && other.#spot.identity !== spot.identity) other.#close();
    }
    const key = keyOf(spot.folder, Boolean(spot.only));
    const shared = watches.get(key) ?? new SharedWatch(spot);
    watches.set(key, shared);
    shared.#listeners.set(listener, new Set([...(shared.#listeners.get(listener) ?? []), ...(spot.only ?? [])]));
    return shared;
  }

  leave(listener: Listener): void {
    if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#close();
  }

  async #open(): Promise<void> {
    for (let awaited; awaited !== closing;) await (awaited = closing);
    if (this.#listeners.size === 0) return;
    const { folder, only } = this.#spot;
    const options = { depth: 0, followSymlinks: false, ignoreInitial: true, atomic: false };
    // A folder above may hold anything, so its entries are not followed; its raw events name them.
    const watcher = watch(folder, { ...options, ignored: (path) => Boolean(only) && path !== folder });
    this.#watcher = watcher;
    watcher.on('all', () => this.#tell());
    // Raw events are neither throttled nor delayed.
    watcher.on('raw', (_, name) => this.#tell(name ? basename(name) : undefined));
    watcher.on('error', (error) => this.#listeners.forEach((_, listener) => listener.onError(error)));
    await new Promise<void>((resolve) => {
      this.#stopWaiting = resolve;
      watcher.once('ready', resolve).once('error', () => resolve());
    });
  }

  #tell(entry?: string): void {
    // What happens to the folder itself is reported under its own name.
    const concernsAll = !entry || !this.#spot.only || entry === basename(this.#spot.folder);
    for (const [listener, entries] of this.#listeners) if (concernsAll || entries.has(entry)) listener.onEvent();
  }

  #close(): void {
    watches.delete(keyOf(this.#spot.folder, Boolean(this.#spot.only)));
    closing = Promise.allSettled([closing, this.#watcher?.close()]).then(() => undefined);
    this.#stopWaiting?.();
    this.#tell();
    this.#listeners.clear();
  }
}

import { isAws } from '../../config/reference.ts';
import type { Origin, Reference, Role } from '../../config/spec.ts';
import type { Reading } from '../../lib/data.ts';
import type { Runtime } from '../../lib/runtime.ts';
import type { Source } from './source.ts';
import { SourceWatcher, type SourceListener, type WatchedSource } from './watcher.ts';

export type OpenSource = (origin: Origin, role: Role) => Promise<Source>;

export interface Subscription<Watcher extends WatchedSource = WatchedSource> {
  readonly watcher: Watcher;
  readonly end: () => void;
}

export interface Sources {
  subscribe(reference: Reference, role: Role, listener: SourceListener): Subscription;
}

/** Runs each source once, however many bundles use it, and for only as long as one does. */
export class SourceRegistry implements Sources {
  readonly #open: OpenSource;
  readonly #runtime: Runtime;
  readonly #byKey = new Map<string, SourceWatcher>();

  constructor(open: OpenSource, runtime: Runtime) {
    this.#open = open;
    this.#runtime = runtime;
  }

  get watchers(): SourceWatcher[] {
    return [...this.#byKey.values()];
  }

  subscribe({ label, origin }: Reference, role: Role, listener: SourceListener): Subscription<SourceWatcher> {
    // A value that one role has read must never reach a bundle that declares another.
    const key = JSON.stringify([label, isAws(origin) && [role.roleArn, role.externalId]]);
    const watcher = this.#byKey.get(key) ?? new SourceWatcher(label, this.#open(origin, role), this.#runtime);
    const own: SourceListener = (event) => listener(event);
    this.#byKey.set(key, watcher);
    watcher.listeners.add(own);
    const end = (): void => {
      if (!watcher.listeners.delete(own) || watcher.listeners.size > 0) return;
      watcher.stop();
      this.#byKey.delete(key);
    };
    return { watcher, end };
  }
}

/** The readings of those sources that have answered, by label. */
export function readingsOf(watchers: readonly WatchedSource[]): Map<string, Reading> {
  return new Map(watchers.flatMap(({ label, reading }) => (reading ? [[label, reading] as const] : [])));
}

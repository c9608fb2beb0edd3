import type { Warning } from '../../api/conditions.ts';
import type { SourceStatus } from '../../api/status-schema.ts';
import type { Reading } from '../../lib/data.ts';
import type { Subscription } from '../sources/registry.ts';
import { versionOf, type SourceListener, type WatchedSource } from '../sources/watcher.ts';
import { secretOf } from './bundle-names.ts';

/** One Secret that has a bundle. It has no connection: it stands and falls with the watch of its namespace. */
export class DiscoveredSecret implements WatchedSource {
  /** Its bundle's name. */
  readonly name: string;
  readonly label: string;
  readonly #watch: WatchedSource;
  /** While it is missing: a list that starts at this time or later, and lacks it, removes it. */
  removableFrom?: number;
  #reading?: Reading;
  #listener?: SourceListener;

  constructor(name: string, watch: WatchedSource) {
    this.name = name;
    this.label = `secret://${secretOf(name)}`;
    this.#watch = watch;
  }

  get reading(): Reading | undefined {
    return this.#reading;
  }

  get failure(): Warning | undefined {
    return this.#watch.failure;
  }

  get refreshing(): boolean {
    return this.#watch.refreshing;
  }

  status(): SourceStatus {
    return { ...this.#watch.status(), reference: this.label, version: versionOf(this.#reading) };
  }

  subscribe(listener: SourceListener): Subscription {
    this.#listener = listener;
    return { watcher: this, end: () => (this.#listener = undefined) };
  }

  read(reading: Reading): void {
    this.#reading = reading;
    this.#listener?.('changed');
  }
}

import { withDeadline } from '../lib/clock.ts';
import { LIST_DEADLINE, ListWatch, type ListWatchContext, type Watchable } from './list-watch.ts';
import type { Listing, ObjectReader } from './object-reader.ts';
import type { KubeObject } from './watch-events.ts';

export interface ObjectObserver extends Pick<Watchable, 'working' | 'failed' | 'paused'> {
  /** Anything may have happened since the last report. `sentAt` is by `clock.elapsed`. */
  listed(listing: Listing, sentAt: number): void;
  /** The very next state after the last report. */
  changed(object: KubeObject | undefined): void;
}

/** Follows one named object, such as a webhook configuration or a Lease, from `run` until `stop`. */
export class ObjectWatcher {
  readonly #loop: ListWatch;
  readonly #subject: Watchable;
  #round = new AbortController();
  /** Only a list that began after the request can answer it. */
  #refresh?: 'requested' | 'begun';
  #stopped = false;

  constructor(api: ObjectReader, observer: ObjectObserver, context: ListWatchContext, deadline = LIST_DEADLINE) {
    const { clock } = context;
    this.#loop = new ListWatch(context);
    this.#subject = {
      list: async () => {
        const sentAt = clock.elapsed();
        this.#refresh &&= 'begun';
        const listing = await withDeadline(clock, deadline, (signal) => api.list(signal)).finally(() => {
          if (this.#refresh === 'begun') this.#refresh = undefined;
        });
        observer.listed(listing, sentAt);
        return listing.version;
      },
      watch: (request) =>
        api.watch({
          ...request,
          onEvent({ type, object }) {
            if (type !== 'BOOKMARK') observer.changed(type === 'DELETED' ? undefined : object);
          },
        }),
      working: () => observer.working(),
      failed: (verb, error) => observer.failed(verb, error),
      paused() {
        api.close?.();
        observer.paused();
      },
    };
  }

  /** From `refresh` until a later list has ended. Until then, what was last seen may be out of date. */
  get refreshing(): boolean {
    return this.#refresh !== undefined;
  }

  async run(): Promise<void> {
    while (!this.#stopped) {
      this.#round = new AbortController();
      await this.#loop.round(this.#subject, this.#round.signal);
    }
  }

  relist(): void {
    this.#round.abort();
  }

  refresh(): void {
    this.#refresh = 'requested';
    this.relist();
  }

  stop(): void {
    this.#stopped = true;
    this.#round.abort();
  }
}

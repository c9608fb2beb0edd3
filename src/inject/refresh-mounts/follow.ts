// Follows one collection for the life of the process. Each watch resumes where the last one ended, so the collection is
// listed only at the start, and when the API server no longer has the changes since then.
import { withConnection, type Connection } from '../../kube/connection.ts';
import { listPages } from '../../kube/list-pages.ts';
import { LIST_DEADLINE, ListWatch, type Verb, type Watchable } from '../../kube/list-watch.ts';
import { explainRequest, hasStatus, open } from '../../kube/request.ts';
import { asObject, pathOf, watchAll, type Collection, type KubeObject, type WatchEvent } from '../../kube/watch.ts';
import { withDeadline } from '../../lib/clock.ts';
import { ErrorLatch } from '../../lib/error-latch.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readReply, type Reply } from '../../lib/net/http.ts';
import type { Environment, Runtime } from '../../lib/runtime.ts';

/** A page of pods is parsed at once, so this decides the peak of memory. */
const PAGE_SIZE = 50;
/** A watch is renewed this often, so that a connection which died in silence is noticed. */
const WATCH_LIFETIME = 120_000;
/** The kubelet catches up by itself within about a minute, so a longer pause would gain nothing. */
const LONGEST_RETRY = 10_000;

/** There is no second choice, so an API server that cannot leave out the data sends nothing. */
export const metadataOnly = (kind: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): string =>
  `application/json;as=${kind};g=meta.k8s.io;v=v1`;

export interface Context extends Runtime {
  readonly environment: Environment;
}

export interface Subscription {
  readonly collection: Collection;
  readonly selectors?: Readonly<Record<string, string>>;
  readonly isMetadataOnly?: boolean;
  /** Takes what exists now. `since` is the version up to which changes were seen; it is unset at the start. */
  onList(objects: AsyncIterable<KubeObject>, since: string | undefined): Promise<void>;
  onEvent(event: WatchEvent): void;
}

export class Follower implements Watchable {
  readonly #subscription: Subscription;
  readonly #context: Context;
  readonly #failure: ErrorLatch;
  #version?: string;
  #mustList = true;
  #hasWatched = false;

  constructor(subscription: Subscription, context: Context) {
    this.#subscription = subscription;
    this.#context = context;
    this.#failure = new ErrorLatch((message) => context.log.warn({}, message));
  }

  get isWorking(): boolean {
    return this.#hasWatched && this.#failure.message === undefined;
  }

  /** It never ends. */
  async run(): Promise<void> {
    const loop = new ListWatch({ ...this.#context, resyncInterval: WATCH_LIFETIME, longestRetry: LONGEST_RETRY });
    for (;;) await loop.round(this, new AbortController().signal);
  }

  async list(): Promise<string | undefined> {
    if (!this.#mustList) return this.#version;
    this.#version = await withConnection(this.#context.environment, async (connection) => {
      const read = (query: object): Promise<Reply> => this.#readPage(connection, query);
      const pages = listPages({ size: PAGE_SIZE, mostBytes: LIMITS.replyBytes.most, read });
      const first = await pages.next();
      async function* objects(): AsyncGenerator<KubeObject> {
        for (let page = first; !page.done; page = await pages.next()) yield* page.value.items.map(asObject);
      }
      await this.#subscription.onList(objects(), this.#version);
      // All pages are of one version.
      return asObject(first.value).metadata.resourceVersion;
    });
    this.#mustList = false;
    return this.#version;
  }

  async watch(request: Parameters<Watchable['watch']>[0]): Promise<void> {
    const { collection, selectors = {}, isMetadataOnly } = this.#subscription;
    const accept = isMetadataOnly ? metadataOnly('PartialObjectMetadata') : undefined;
    const onEvent = (event: WatchEvent): void => {
      this.#version = event.object.metadata.resourceVersion;
      if (event.type !== 'BOOKMARK') this.#subscription.onEvent(event);
    };
    try {
      await withConnection(this.#context.environment, (connection) =>
        watchAll(connection, pathOf(collection), selectors, { ...request, accept, onEvent }),
      );
    } catch (error) {
      if (hasStatus(error, 410)) this.#mustList = true;
      throw error;
    }
  }

  working(): void {
    this.#hasWatched = true;
    if (this.#failure.clear()) this.#context.log.info({}, `watching ${this.#label} again`);
  }

  failed(verb: Verb, error: unknown): void {
    const cause = explainRequest(error, verb, `Grant list and watch on ${this.#label}`);
    this.#failure.raise(`cannot ${verb} ${this.#label}, so pods get their changes at the kubelet's pace: ${cause}`);
  }

  paused(): void {
    // The next watch resumes from the same version, so nothing is missed.
  }

  get #label(): string {
    const { resource, namespace } = this.#subscription.collection;
    return `${resource} in ${namespace ?? 'all namespaces'}`;
  }

  #readPage(connection: Connection, paging: object): Promise<Reply> {
    const { collection, selectors, isMetadataOnly } = this.#subscription;
    const accept = isMetadataOnly ? metadataOnly('PartialObjectMetadataList') : undefined;
    const request = { path: pathOf(collection), query: { ...selectors, ...paging }, accept };
    return withDeadline(this.#context.clock, LIST_DEADLINE, async (signal) =>
      readReply(await open(connection, { ...request, signal })),
    );
  }
}

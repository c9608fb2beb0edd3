// One named object, such as a Secret or a Lease: how to list, watch, get and patch it.
import { withDeadline } from '../lib/clock.ts';
import { readReply } from '../lib/net/http.ts';
import type { Environment } from '../lib/runtime.ts';
import { connect, withConnection, type ApiRequest, type Connection } from './connection.ts';
import { LIST_DEADLINE, ListWatch, type ListWatchContext, type Watchable } from './list-watch.ts';
import { call, garbled, open, parseList } from './request.ts';
import { asObject, pathOf, watchAll, type KubeObject, type Target, type WatchRequest } from './watch.ts';

/** Takes the pod's own namespace, which only a connection knows. */
export type TargetIn = (namespace: string) => Target;

export interface Listing {
  /** The object as it is now, if it exists. */
  readonly object?: KubeObject;
  /** From which to watch. Unset if the cluster does not have the kind. */
  readonly version?: string;
  /** The API server's time, in whole seconds. */
  readonly date?: number;
}

export interface ObjectReader {
  list(signal: AbortSignal): Promise<Listing>;
  watch(request: WatchRequest): Promise<void>;
  /** Ends the connection of the last list. */
  close?(): void;
}

// With this selector, a Role that is limited by resourceNames also covers list and watch.
const selectorOf = ({ name }: Target): Record<string, string> => ({ fieldSelector: `metadata.name=${name}` });

export async function listOne(connection: Connection, target: Target, signal: AbortSignal): Promise<Listing> {
  const reply = await open(connection, { path: pathOf(target), query: selectorOf(target), signal });
  const { body, date } = await readReply(reply);
  const list = parseList(body);
  const [object, ...others] = list.items.map(asObject);
  if (others.length > 0 || (object && object.metadata.name !== target.name)) throw garbled();
  return { object, version: asObject(list).metadata.resourceVersion, date };
}

/** Each list has a new connection, and so the newest token and cluster CA. A watch uses its list's. */
export function objectReader(environment: Environment, targetIn: TargetIn): ObjectReader {
  let connection: Connection | undefined;
  return {
    async list(signal) {
      connection?.close();
      connection = await connect(environment);
      return listOne(connection, targetIn(connection.namespace), signal);
    },
    async watch(request) {
      connection ??= await connect(environment);
      const target = targetIn(connection.namespace);
      return watchAll(connection, pathOf(target), selectorOf(target), {
        ...request,
        onEvent(event) {
          if (event.type !== 'BOOKMARK' && event.object.metadata.name !== target.name) throw garbled();
          request.onEvent(event);
        },
      });
    },
    close() {
      connection?.close();
      connection = undefined;
    },
  };
}

/** Each `get`, `patch` and `apply` has a connection of its own, so that the watch goes on. */
export interface ObjectApi extends ObjectReader {
  get(signal: AbortSignal): Promise<KubeObject>;
  /** Applies a merge patch and gives the result. */
  patch(body: object, signal: AbortSignal): Promise<KubeObject>;
  /** Creates the object by server-side apply, which unlike a POST can be granted for one name. `type` is its kind. */
  apply(type: { apiVersion: string; kind: string }, signal: AbortSignal): Promise<KubeObject>;
}

export function objectApi(environment: Environment, targetIn: TargetIn): ObjectApi {
  const send = (request: Omit<ApiRequest, 'path'>): Promise<KubeObject> =>
    withConnection(environment, async (connection) => {
      const target = targetIn(connection.namespace);
      return asObject(await call(connection, { ...request, path: `${pathOf(target)}/${target.name}` }));
    });
  return {
    ...objectReader(environment, targetIn),
    get: (signal) => send({ signal }),
    patch: (body, signal) => send({ method: 'PATCH', patchType: 'merge', body, signal }),
    apply(type, signal) {
      const body = { ...type, metadata: { name: targetIn('').name } };
      return send({ method: 'PATCH', patchType: 'apply', query: { fieldManager: 'certferry' }, body, signal });
    },
  };
}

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

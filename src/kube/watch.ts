import { readReply } from '../net/http.ts';
import type { Connection } from './connection.ts';
import { asObject, readEvents, type KubeObject, type WatchEvent } from './watch-events.ts';
import { garbled, open, parseList } from './request.ts';

export interface Target {
  /** Such as apps/v1. Unset, it is the core group's v1. */
  readonly groupVersion?: string;
  readonly resource: string;
  /** Unset for an object that belongs to the cluster. */
  readonly namespace?: string;
  readonly name: string;
}

/** The path of the collection that holds the target. */
export function pathOf({ groupVersion, namespace, resource }: Omit<Target, 'name'>): string {
  return `${groupVersion ? `/apis/${groupVersion}` : '/api/v1'}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`;
}

// With this selector, a Role that is limited by resourceNames also covers list and watch.
const selectorOf = ({ name }: Target): Record<string, string> => ({ fieldSelector: `metadata.name=${name}` });

export interface Listing {
  /** The object as it is now, if it exists. */
  readonly object?: KubeObject;
  /** From which to watch. Unset if the cluster does not have the kind. */
  readonly version?: string;
  /** The API server's time, in whole seconds. */
  readonly date?: number;
}

export async function listOne(connection: Connection, target: Target, signal: AbortSignal): Promise<Listing> {
  const reply = await open(connection, { path: pathOf(target), query: selectorOf(target), signal });
  const { body, date } = await readReply(reply);
  const list = parseList(body);
  const [object, ...others] = list.items.map(asObject);
  if (others.length > 0 || (object && object.metadata.name !== target.name)) throw garbled();
  return { object, version: asObject(list).metadata.resourceVersion, date };
}

export interface WatchRequest {
  readonly version: string;
  /** When the server should drop the watch, should this end vanish without a word. */
  readonly seconds: number;
  readonly signal: AbortSignal;
  readonly onOpen: () => void;
  readonly onEvent: (event: WatchEvent) => void;
}

/** Resolves when the server ends the stream. */
export async function watchAll(
  connection: Connection,
  path: string,
  selectors: Readonly<Record<string, string>>,
  request: WatchRequest,
): Promise<void> {
  const query = {
    ...selectors,
    watch: 'true',
    allowWatchBookmarks: 'true',
    resourceVersion: request.version,
    timeoutSeconds: String(request.seconds),
  };
  const stream = await open(connection, { path, query, signal: request.signal });
  request.onOpen();
  await readEvents(stream, request.onEvent);
}

export function watchOne(connection: Connection, target: Target, request: WatchRequest): Promise<void> {
  return watchAll(connection, pathOf(target), selectorOf(target), {
    ...request,
    onEvent(event) {
      if (event.type !== 'BOOKMARK' && event.object.metadata.name !== target.name) throw garbled();
      request.onEvent(event);
    },
  });
}

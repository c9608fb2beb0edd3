// Where objects are in the API, and the request that watches them.
import type { Connection } from './connection.ts';
import { open } from './request.ts';
import { readEvents, type WatchEvent } from './watch-events.ts';

export interface Collection {
  /** Unset for the core group. */
  readonly group?: string;
  /** Unset, it is v1. */
  readonly version?: string;
  readonly resource: string;
  /** Unset for objects that belong to the cluster, or for those of all namespaces. */
  readonly namespace?: string;
}

export interface Target extends Collection {
  readonly name: string;
}

export function pathOf({ group, version = 'v1', namespace, resource }: Collection): string {
  return `${group ? `/apis/${group}` : '/api'}/${version}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`;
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

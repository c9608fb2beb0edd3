// Where objects are in the API, and the request that watches them.
import { enforce } from '../lib/limits.ts';
import type { Connection } from './connection.ts';
import { ApiError, garbled, open, parseObject } from './request.ts';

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
  /** The Accept header, as for a watch of metadata alone. */
  readonly accept?: string;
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
  const stream = await open(connection, { path, query, accept: request.accept, signal: request.signal });
  request.onOpen();
  await readEvents(stream, request.onEvent);
}

export interface KubeObject {
  readonly metadata: { readonly name?: string; readonly namespace?: string; readonly resourceVersion: string };
  readonly data?: unknown;
  readonly binaryData?: unknown;
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

const EVENT_TYPES: readonly unknown[] = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK'];

export function asObject(value: unknown): KubeObject {
  const version = (value as Partial<KubeObject> | null | undefined)?.metadata?.resourceVersion;
  if (typeof version !== 'string' || !/^\w{1,64}$/.test(version)) throw garbled();
  return value as KubeObject;
}

function parseEvent(line: Buffer): WatchEvent {
  const { type, object } = parseObject(line) as { type?: unknown; object?: { code?: unknown } | null };
  if (type === 'ERROR') throw new ApiError(typeof object?.code === 'number' ? object.code : 500);
  if (!EVENT_TYPES.includes(type)) throw garbled();
  return { type: type as WatchEvent['type'], object: asObject(object) };
}

/** Reads a watch stream: one JSON event a line. An ERROR event is thrown; an unfinished last line is dropped. */
export async function readEvents(stream: AsyncIterable<Buffer>, onEvent: (event: WatchEvent) => void): Promise<void> {
  let pieces: Buffer[] = [];
  let size = 0;
  const keep = (piece: Buffer): void => {
    enforce('replyBytes', (size += piece.length));
    if (piece.length > 0) pieces.push(piece);
  };
  for await (const chunk of stream) {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end >= 0; end = chunk.indexOf(0x0a, start)) {
      keep(chunk.subarray(start, end));
      if (size > 0) onEvent(parseEvent(Buffer.concat(pieces)));
      pieces = [];
      size = 0;
      start = end + 1;
    }
    keep(chunk.subarray(start));
  }
}

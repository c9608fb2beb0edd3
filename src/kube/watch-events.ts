import { enforce } from '../lib/limits.ts';
import { ApiError, garbled, parseObject } from './request.ts';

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

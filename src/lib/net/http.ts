// The HTTP client of every part. Built-in fetch would cost each sidecar several MiB.
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { Fault, isFault } from '../errors.ts';
import { enforce } from '../limits.ts';

/** Resolves when the headers of the reply arrive. */
export function send(url: URL, options: RequestOptions, body?: string | Uint8Array): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    (url.protocol === 'https:' ? https : http).request(url, options, resolve).on('error', reject).end(body);
  });
}

/** Refuses a body that is over `mostBytes` or, without that, over the limit for any reply. */
export async function readBody(reply: AsyncIterable<Buffer>, mostBytes?: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply) {
    size += chunk.length;
    if (mostBytes === undefined) enforce('replyBytes', size);
    else if (size > mostBytes) throw new Fault('refused', `the reply is over ${mostBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export const isTooLarge = (error: unknown): boolean => isFault(error, 'refused');

export interface Reply {
  readonly body: Buffer;
  /** By the clock of whoever answered, in whole seconds. */
  readonly date?: number;
}

export async function readReply(reply: IncomingMessage, mostBytes?: number): Promise<Reply> {
  return { body: await readBody(reply, mostBytes), date: Date.parse(reply.headers.date ?? '') || undefined };
}

export const succeeded = ({ statusCode = 0 }: IncomingMessage): boolean => statusCode >= 200 && statusCode < 300;

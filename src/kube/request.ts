import type { IncomingMessage } from 'node:http';
import { Fault } from '../lib/errors.ts';
import { readBody, succeeded } from '../lib/net/http.ts';
import { explainNetwork } from '../lib/net/network-errors.ts';
import type { ApiRequest, Connection } from './connection.ts';

const LONGEST_RETRY_AFTER = 300_000;

/** The API server said no. Its own words are not kept: a garbled reply could hold anything. */
export class ApiError extends Fault {
  readonly status: number;
  readonly retryAfter: number;
  /** Who was refused, ready to start a sentence. */
  readonly caller: string;

  constructor(status: number, retryAfterSeconds = 0, body = '') {
    super(
      'failed',
      status === 401 ? 'the API server does not accept the credentials (401)' : `the API server answered ${status}`,
    );
    this.status = status;
    this.retryAfter = Math.min(retryAfterSeconds * 1000 || 0, LONGEST_RETRY_AFTER);
    const account = /system:serviceaccount:([a-z0-9-]{1,63}):([a-z0-9.-]{1,253})/.exec(body);
    this.caller = account ? `the service account ${account[1]}/${account[2]}` : 'this user';
  }
}

export function hasStatus(error: unknown, status: number): error is ApiError {
  return error instanceof ApiError && error.status === status;
}

/** Why a request about one object failed. `fix` says what to grant, should it be a right that is lacking. */
export const explainRequest = (error: unknown, verb: string, fix: string): string =>
  hasStatus(error, 403) ? `${error.caller} may not "${verb}" it. ${fix}` : explainNetwork(error);

export function parseObject(bytes: Buffer): object {
  try {
    const value: unknown = JSON.parse(bytes.toString());
    if (typeof value === 'object' && value !== null) return value;
  } catch {
    // Reported below, without the parser's message, which quotes the text.
  }
  throw garbled();
}

export interface List {
  readonly items: readonly unknown[];
  readonly metadata?: { readonly continue?: unknown };
}

export function parseList(bytes: Buffer): List {
  const list: { readonly items?: unknown } = parseObject(bytes);
  // That is how the API server writes an empty list of metadata.
  if (list.items === null) return { ...list, items: [] };
  if (!Array.isArray(list.items)) throw garbled();
  return list as List;
}

export const garbled = (): Fault => new Fault('failed', "the API server's reply is garbled");

/** Sends a request and gives the reply's stream if it succeeded. */
export async function open(connection: Connection, request: ApiRequest): Promise<IncomingMessage> {
  const reply = await connection.send(request);
  if (succeeded(reply)) return reply;
  const body = (await readBody(reply)).toString();
  throw new ApiError(reply.statusCode ?? 0, Number(reply.headers['retry-after']), body);
}

export async function call<Reply>(connection: Connection, request: ApiRequest): Promise<Reply> {
  return parseObject(await readBody(await open(connection, request))) as Reply;
}

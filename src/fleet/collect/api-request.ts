// Requests to the API server, and through it to a sidecar.
import type { IncomingMessage } from 'node:http';
import type { ApiRequest, Connection } from '../../kube/connection.ts';
import { ApiError } from '../../kube/request.ts';
import { sleep, withDeadline, type Clock } from '../../lib/clock.ts';
import { Fault } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readBody, readReply, succeeded, type Reply } from '../../lib/net/http.ts';

// As many as client-go makes. It would wait for any length of time, which --timeout could not cut short.
const MOST_RETRIES = 10;
const LONGEST_RETRYING = 60_000;

export interface Api {
  readonly connection: Connection;
  readonly clock: Clock;
}

export interface Request extends Omit<ApiRequest, 'signal'> {
  /** The right that it takes, to name in a refusal: `"list" on pods`. */
  readonly right: string;
  readonly deadline: number;
  readonly mostBytes?: number;
}

/** The API server has asked to be asked again later. */
class Throttled extends ApiError {}

export async function refusalIn(
  reply: IncomingMessage,
  { path, right }: Pick<Request, 'path' | 'right'>,
): Promise<Fault> {
  const body = (await readBody(reply)).toString();
  const status = reply.statusCode ?? 0;
  const retryAfter = reply.headers['retry-after']?.trim() ?? '';
  // The pod's proxy also passes on the refusals of whatever holds the port, such as a service mesh.
  const isPods = path.includes('/proxy/') && !/"kind": ?"Status"/.test(body);
  if (/^\d+$/.test(retryAfter) && (status === 429 || (status >= 500 && !isPods)))
    return new Throttled(status, Number(retryAfter));
  if (isPods) return new Fault('failed', `the answer was ${status}`);
  const error = new ApiError(status, 0, body);
  if (status === 401) return new Fault('failed', `${error.message}. Log in again`, 'LoginRejected');
  if (status !== 403) return error;
  return new Fault('failed', `${error.caller} lacks a right. Ask for ${right}`, 'PodsForbidden');
}

/** Gives each try its own deadline, and tries again for as long as the API server says `Retry-After`. */
export async function withRetries<Result>(
  clock: Clock,
  deadline: number,
  attempt: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  let waited = 0;
  for (let retries = 0; ; retries++) {
    try {
      return await withDeadline(clock, deadline, attempt);
    } catch (error) {
      if (!(error instanceof Throttled)) throw error;
      waited += error.retryAfter;
      if (retries >= MOST_RETRIES || waited > LONGEST_RETRYING) throw error;
      await sleep(clock, error.retryAfter);
    }
  }
}

export function request({ connection, clock }: Api, wanted: Request): Promise<Reply> {
  return withRetries(clock, wanted.deadline, async (signal) => {
    const reply = await connection.send({ ...wanted, signal });
    if (!succeeded(reply)) throw await refusalIn(reply, wanted);
    return readReply(reply, wanted.mostBytes ?? LIMITS.replyBytes.most);
  });
}

export const isForbidden = (error: unknown): boolean => error instanceof Fault && error.reason === 'PodsForbidden';

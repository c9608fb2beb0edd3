// Requests to the API server, and through it to a sidecar.
import type { IncomingMessage } from 'node:http';
import type { ApiRequest, Connection } from '../../kube/connection.ts';
import { listPages } from '../../kube/list-pages.ts';
import { ApiError, hasStatus } from '../../kube/request.ts';
import { sleep, withDeadline, type Clock } from '../../lib/clock.ts';
import { Fault } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readBody, readReply, succeeded, type Reply } from '../../lib/net/http.ts';

// As many as client-go makes. It would wait for any length of time, which --timeout could not cut short.
const MOST_RETRIES = 10;
const LONGEST_RETRYING = 60_000;
// A page is in memory as bytes, text and objects at once, and no pod is asked until the first has arrived.
const PAGE_SIZE = 200;
const PAGE_BYTES = 16 * 1024 * 1024;
const PAGE_DEADLINE = 30_000;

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

export interface PodName {
  readonly namespace: string;
  readonly name: string;
}

export interface PodPort {
  readonly pod: PodName;
  readonly port: number;
}

/** An HTTP request to a port of a pod. */
export interface PodRequest extends PodPort {
  readonly method: 'GET' | 'POST';
  readonly route: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly deadline: number;
  readonly mostBytes: number;
}

export const podPath = ({ namespace, name }: PodName): string => `/api/v1/namespaces/${namespace}/pods/${name}`;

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

export interface ListRequest {
  /** Such as `apps/v1`. The default is the core group. */
  readonly apiVersion?: string;
  /** Such as `pods`. */
  readonly resource: string;
  /** None means all of them. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  readonly accept?: string;
}

export interface Page<Item> {
  readonly items: readonly Item[];
  /** When it was served, by the cluster's clock. */
  readonly date?: number;
}

/** Lists objects a page at a time, so that only one page is in memory. */
export function listObjects<Item>(api: Api, wanted: ListRequest): AsyncIterable<Page<Item>> {
  const { apiVersion, resource, namespace, labelSelector = '', fieldSelector = '', accept } = wanted;
  const group = apiVersion ? `/apis/${apiVersion}` : '/api/v1';
  return listPages({
    size: PAGE_SIZE,
    mostBytes: PAGE_BYTES,
    read: (page) =>
      request(api, {
        path: `${group}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`,
        query: { fieldSelector, labelSelector, ...page },
        accept,
        right: `"list" on ${resource}${namespace ? '' : ' in all namespaces, or name yours with -n'}`,
        deadline: PAGE_DEADLINE,
        mostBytes: PAGE_BYTES,
      }).catch((error: unknown) => {
        if (!hasStatus(error, 400) || !labelSelector || page.continue) throw error;
        throw new Fault('settings', '--selector: it is not a label selector; write one such as app=web');
      }),
  }) as AsyncIterable<Page<Item>>;
}

/** A pod that has ended uses no credential. */
export const UNFINISHED_PODS = 'status.phase!=Succeeded,status.phase!=Failed';

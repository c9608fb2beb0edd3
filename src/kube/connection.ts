import type { IncomingMessage } from 'node:http';
import type { RequestOptions } from 'node:https';
import { createSecureContext, type SecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { Fault, explain } from '../lib/errors.ts';
import { send } from '../lib/net/http.ts';
import { checkServerIdentity } from '../lib/net/tls.ts';
import type { Environment } from '../lib/runtime.ts';
import { findCluster } from './config.ts';

export interface ApiRequest {
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly method?: 'GET' | 'POST' | 'PATCH';
  /** How a PATCH's body is to be understood. */
  readonly patchType?: 'merge' | 'json' | 'strategic-merge' | 'apply';
  readonly accept?: string;
  readonly body?: object;
  readonly signal: AbortSignal;
}

/** Credentials and trust as they were when it was made. Make a new one to pick up a new token or cluster CA. */
export interface Connection {
  readonly namespace: string;
  /** The address of a path and the options that reach it, for a client other than `send`. */
  locate(path: string, query?: ApiRequest['query']): { readonly url: URL; readonly options: RequestOptions };
  send(request: ApiRequest): Promise<IncomingMessage>;
  close(): void;
}

let lastTrust: { readonly inputs: object; readonly context: SecureContext } | undefined;

/** Each source has a connection of its own, but they share this for as long as the CA and the client's key stay. */
function secureContextFor({ ca, cert, key }: RequestOptions): SecureContext {
  const inputs = { ca, cert, key };
  if (lastTrust && isDeepStrictEqual(inputs, lastTrust.inputs)) return lastTrust.context;
  try {
    // Like kubectl, trust a CA that is an intermediate without asking for its root.
    lastTrust = { inputs, context: createSecureContext({ ...inputs, allowPartialTrustChain: true }) };
    return lastTrust.context;
  } catch (error) {
    throw new Fault('failed', `cannot load the credentials or the CA of the cluster (${explain(error)})`);
  }
}

function contentType(patchType: ApiRequest['patchType']): string {
  // JSON is YAML too, and server-side apply has no other type.
  if (patchType === 'apply') return 'application/apply-patch+yaml';
  return patchType ? `application/${patchType}-patch+json` : 'application/json';
}

export async function connect(environment: Environment, context?: string): Promise<Connection> {
  const { server, namespace, options: given } = await findCluster(environment, context);
  const options = { ...given, secureContext: secureContextFor(given) };
  // A list and the watch after it then share one TLS handshake. Node's default would probe the idle watch each second.
  const agent = Object.assign(options.agent, { keepAlive: true, keepAliveMsecs: 30_000 });
  // On the agent, because Node reuses no socket for a request that brings a check of its own.
  Object.assign(agent.options, { checkServerIdentity });
  const locate: Connection['locate'] = (path, query) => {
    const url = new URL(`${server}${path}`);
    url.search = new URLSearchParams(query).toString();
    return { url, options: { ...options, headers: { ...options.headers, 'user-agent': 'certferry' } } };
  };
  return {
    namespace: namespace?.trim() || 'default',
    locate,
    send({ path, query, method = 'GET', patchType, accept, body, signal }) {
      const { url, options: common } = locate(path, query);
      const headers = {
        ...common.headers,
        ...(accept && { accept }),
        ...(body && { 'content-type': contentType(patchType) }),
      };
      return send(url, { ...common, method, headers, signal }, body && JSON.stringify(body));
    },
    close: () => agent.destroy(),
  };
}

export async function withConnection<T>(
  environment: Environment,
  work: (connection: Connection) => Promise<T>,
  context?: string,
): Promise<T> {
  const connection = await connect(environment, context);
  try {
    return await work(connection);
  } finally {
    connection.close();
  }
}

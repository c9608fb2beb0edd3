// The plain HTTP server on which each long-running command answers probes and Prometheus.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo, Server as NetServer } from 'node:net';
import { showAddress, type Address } from '../../config/spec.ts';
import { Fault, codeOf, explain, reportBug } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import type { Log } from '../logger.ts';
import { limitConnections } from './connection-limit.ts';

const REQUEST_TIMEOUT = 10_000;
const PLAIN_TEXT = 'text/plain; charset=utf-8';

export const METRICS_HEADERS = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };

export interface Reply {
  readonly code: number;
  /** The text, or a function that writes a long reply and ends it. */
  readonly body: string | ((response: ServerResponse) => Promise<void>);
  readonly headers?: Readonly<Record<string, string>>;
}

export interface Route {
  /** Unset, they are GET and HEAD. */
  readonly methods?: readonly string[];
  reply(query: URLSearchParams): Reply | Promise<Reply>;
}

/** By path. */
export type Routes = Readonly<Record<`/${string}`, Route>>;

/** `problem` is the body of the reply while the probe fails. */
export const probeRoute = (passes: () => boolean, problem = ''): Route => ({
  reply: () => (passes() ? { code: 200, body: 'ok\n' } : { code: 503, body: `${problem}\n` }),
});

export const metricsRoute = (render: () => string): Route => ({
  reply: () => ({ code: 200, body: render(), headers: METRICS_HEADERS }),
});

function replyTo(request: IncomingMessage, routes: ReadonlyMap<string, Route>): Reply | Promise<Reply> {
  const { url = '', method = '', headers } = request;
  if (Number(headers['content-length']) > LIMITS.requestBytes.most)
    return { code: 413, body: 'no route takes a body\n' };
  const [path = '', query] = url.split('?');
  const route = routes.get(path);
  if (!route) return { code: 404, body: `try ${[...routes.keys()].join(', ')}\n` };
  const { methods = ['GET', 'HEAD'] } = route;
  if (!methods.includes(method)) return { code: 405, body: 'wrong method\n', headers: { allow: methods.join(', ') } };
  return route.reply(new URLSearchParams(query));
}

/** The server does not listen yet. It closes each connection after one reply, and so never reads a request's body. */
export function createHealthServer(routes: Routes, log: Log): Server {
  const routesByPath = new Map(Object.entries(routes));

  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const { code, body, headers } = await replyTo(request, routesByPath);
      response.statusCode = code;
      response.setHeaders(new Map(Object.entries({ 'content-type': PLAIN_TEXT, connection: 'close', ...headers })));
      if (request.method === 'HEAD') response.end();
      else if (typeof body === 'string') response.end(body);
      else await body(response);
    } catch (error) {
      const { message } = reportBug(error, log);
      if (response.headersSent) response.destroy();
      else response.writeHead(500, { 'content-type': PLAIN_TEXT }).end(`${message}\n`);
    }
  }

  const options = { maxHeaderSize: LIMITS.requestBytes.most, requestTimeout: REQUEST_TIMEOUT };
  const server = createServer(options, (request, response) => void respond(request, response));
  // Requests that a client pipelines behind its first then cost no work.
  server.maxRequestsPerSocket = 1;
  limitConnections(server);
  return server.setTimeout(REQUEST_TIMEOUT);
}

/** Gives the port. `fix` is the advice for an address that cannot be used. */
export async function listen(server: NetServer, address: Address, fix: string): Promise<number> {
  try {
    await once(server.listen({ host: address.host || undefined, port: address.port }), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'the port is taken (EADDRINUSE)' : explain(error);
    throw new Fault('failed', `cannot listen on ${showAddress(address)}: ${cause}. ${fix}`);
  }
}

import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { LazyStatus } from '../../api/status-schema.ts';
import { showAddress, type Address } from '../../config/spec.ts';
import { isoTime } from '../../lib/clock.ts';
import { Fault, codeOf, explain, reportBug } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { limitConnections } from '../../lib/net/connection-limit.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { renderMetrics } from './metrics.ts';
import { limitRefresh } from './refresh.ts';
import { statusChunks } from './status-reply.ts';
import { ReplyStreamer } from './stream.ts';
import { Turns } from './turns.ts';

export interface Subject {
  readonly healthy: boolean;
  probeReady(): boolean;
  status(): LazyStatus;
  expectRefresh(): void;
  refresh(): void;
}

interface Reply {
  readonly code: number;
  readonly body: string | Generator<string> | Buffer;
  readonly headers?: Record<string, string>;
}

type Routes = ReadonlyMap<
  string,
  { readonly methods: readonly string[]; readonly reply: (query: URLSearchParams) => Reply | Promise<Reply> }
>;

const JSON_TYPE = { 'content-type': 'application/json' };

function routesFor(subject: Subject, { clock }: Runtime, turns: Turns): Routes {
  const methods = ['GET', 'HEAD'];
  const requestRefresh = limitRefresh(() => subject.refresh(), clock);
  let rendering: Promise<Buffer> | undefined;
  const probe = (passes: boolean, problem: string): Reply =>
    passes ? { code: 200, body: 'ok\n' } : { code: 503, body: `${problem}\n` };
  const refresh = (): Reply => {
    const requestedAt = isoTime(clock.now());
    subject.expectRefresh();
    requestRefresh();
    return { code: 202, body: `${JSON.stringify({ requestedAt })}\n`, headers: JSON_TYPE };
  };
  const status = (query: URLSearchParams): Reply => ({
    code: 200,
    body: statusChunks(() => subject.status(), query.get('continue')),
    headers: JSON_TYPE,
  });
  const metrics = async (): Promise<Reply> => ({
    code: 200,
    // Scrapes that overlap share one text.
    body: await (rendering ??= renderMetrics(subject.status(), turns).finally(() => (rendering = undefined))),
    headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' },
  });
  return new Map([
    ['/healthz', { methods, reply: () => probe(subject.healthy, 'a source has stopped making attempts') }],
    [
      '/readyz',
      { methods, reply: () => probe(subject.probeReady(), 'a required bundle has no files yet; see /status') },
    ],
    ['/status', { methods, reply: status }],
    ['/metrics', { methods, reply: metrics }],
    ['/refresh', { methods: ['POST'], reply: refresh }],
  ]);
}

function answer({ url = '', method = '', headers }: IncomingMessage, routes: Routes): Reply | Promise<Reply> {
  const [path = '', query] = url.split('?');
  const route = routes.get(path);
  if (Number(headers['content-length']) > LIMITS.requestBytes.most)
    return { code: 413, body: 'no route takes a body\n' };
  if (!route) return { code: 404, body: `try ${[...routes.keys()].join(', ')}\n` };
  if (!route.methods.includes(method))
    return { code: 405, body: 'wrong method\n', headers: { allow: route.methods.join(', ') } };
  return route.reply(new URLSearchParams(query));
}

/** A server for the routes. It does not listen yet. */
export function createRouteServer(subject: Subject, runtime: Runtime): Server {
  const turns = new Turns(runtime.clock);
  const routes = routesFor(subject, runtime, turns);
  const streamer = new ReplyStreamer(turns);
  const respond = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { code, body, headers } = await answer(request, routes);
    response.statusCode = code;
    // Closing means that a body of any length is never read.
    response.setHeaders(
      new Map(Object.entries({ 'content-type': 'text/plain; charset=utf-8', connection: 'close', ...headers })),
    );
    if (request.method === 'HEAD') response.end();
    else if (typeof body === 'string') response.end(body);
    else await (Buffer.isBuffer(body) ? streamer.sendBytes(response, body) : streamer.send(response, body));
  };
  const server = createServer(
    { maxHeaderSize: LIMITS.requestBytes.most, requestTimeout: 10_000 },
    (request, response) => {
      respond(request, response).catch((error: unknown) => {
        const { message } = reportBug(error, runtime.log);
        if (response.headersSent) response.destroy();
        else response.writeHead(500, { 'content-type': 'text/plain; charset=utf-8' }).end(`${message}\n`);
      });
    },
  );
  // Each connection is closed after one reply, so requests that are sent behind it need no work.
  server.maxRequestsPerSocket = 1;
  limitConnections(server);
  return server.setTimeout(10_000);
}

export async function listen(server: Server, address: Address): Promise<void> {
  try {
    await once(server.listen({ host: address.host || undefined, port: address.port }), 'listening');
  } catch (error) {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'the port is taken (EADDRINUSE)' : explain(error);
    throw new Fault(
      'failed',
      `cannot listen on ${showAddress(address)}: ${cause}. Set CERTFERRY_LISTEN to another address, or to off`,
    );
  }
}

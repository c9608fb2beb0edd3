import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { isoTime, type Clock } from '../core/clock.ts';
import { Fault, codeOf, explain } from '../core/errors.ts';
import { LIMITS } from '../core/limits.ts';
import { showAddress, type Address } from '../core/spec.ts';
import type { Status } from '../core/status.ts';
import { renderMetrics } from './metrics.ts';
import { limitRefresh } from './refresh.ts';

export interface Subject {
  readonly ready: boolean;
  readonly healthy: boolean;
  status(): Status;
  refresh(): void;
}

interface Reply {
  readonly code: number;
  readonly body: string;
  readonly headers?: Record<string, string>;
}

type Routes = ReadonlyMap<string, { readonly methods: readonly string[]; readonly reply: () => Reply }>;

const json = (code: number, value: object): Reply => ({
  code,
  body: `${JSON.stringify(value)}\n`,
  headers: { 'content-type': 'application/json' },
});

function routesFor(subject: Subject, clock: Clock): Routes {
  const methods = ['GET', 'HEAD'];
  const requestRefresh = limitRefresh(() => subject.refresh(), clock);
  const probe = (passes: boolean, problem: string): Reply =>
    passes ? { code: 200, body: 'ok\n' } : { code: 503, body: `${problem}\n` };
  const refresh = (): Reply => {
    const requestedAt = isoTime(clock.now());
    requestRefresh();
    return json(202, { requestedAt });
  };
  const metrics = (): Reply => ({
    code: 200,
    body: renderMetrics(subject.status()),
    headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' },
  });
  return new Map([
    ['/healthz', { methods, reply: () => probe(subject.healthy, 'a source has stopped making attempts') }],
    ['/readyz', { methods, reply: () => probe(subject.ready, 'a required bundle has no files yet; see /status') }],
    ['/status', { methods, reply: () => json(200, subject.status()) }],
    ['/metrics', { methods, reply: metrics }],
    ['/refresh', { methods: ['POST'], reply: refresh }],
  ]);
}

function answer({ url = '', method = '', headers }: IncomingMessage, routes: Routes): Reply {
  const route = routes.get(url.split('?')[0] ?? '');
  if (Number(headers['content-length']) > LIMITS.requestBytes.most)
    return { code: 413, body: 'no route takes a body\n' };
  if (!route) return { code: 404, body: `try ${[...routes.keys()].join(', ')}\n` };
  if (!route.methods.includes(method))
    return { code: 405, body: 'wrong method\n', headers: { allow: route.methods.join(', ') } };
  try {
    return route.reply();
  } catch (error) {
    return { code: 500, body: `${explain(error)}\n` };
  }
}

export async function serve(address: Address, subject: Subject, clock: Clock): Promise<Server> {
  const routes = routesFor(subject, clock);
  const server = createServer(
    { maxHeaderSize: LIMITS.requestBytes.most, requestTimeout: 10_000 },
    (request, response) => {
      const { code, body, headers } = answer(request, routes);
      // Closing means that a body of any length is never read.
      response
        .writeHead(code, { 'content-type': 'text/plain; charset=utf-8', connection: 'close', ...headers })
        .end(body);
    },
  );
  server.setTimeout(10_000);
  try {
    await once(server.listen({ host: address.host || undefined, port: address.port }), 'listening');
    return server;
  } catch (error) {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'the port is taken (EADDRINUSE)' : explain(error);
    throw new Fault(
      'failed',
      `cannot listen on ${showAddress(address)}: ${cause}. Set CERTFERRY_LISTEN to another address, or to off`,
    );
  }
}

// The HTTPS server that the API server calls.
import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { createServer, type Server } from 'node:https';
import { sleep } from '../../lib/clock.ts';
import { explain } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { limitConnections } from '../../lib/net/connection-limit.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { BadRequest, BodyReader } from './body.ts';
import { parseReview, renderReview, type AdmissionRequest, type Verdict } from './review.ts';
import type { ServingCertificate } from './serving-certificate.ts';
import type { Route, WebhookMetrics } from './webhook-metrics.ts';

/** The API server never repeats a review. It must be the one to close an idle connection, which it does after 90 s. */
const KEEP_ALIVE = 120_000;
/** The API server waits no longer than this for any webhook. */
const LONGEST_REVIEW = 30_000;
/** Otherwise the API server would stay with one replica for good. */
const REVIEWS_PER_CONNECTION = 100;

const ROUTES = new Map<string | undefined, Route>([
  ['/mutate', 'mutate'],
  ['/validate', 'validate'],
]);

export interface ServerContext extends Runtime {
  readonly certificate: ServingCertificate;
  readonly metrics: WebhookMetrics;
  readonly admit: (route: Route, request: AdmissionRequest) => Promise<Verdict>;
}

type Reply = readonly [status: number, headers: OutgoingHttpHeaders, body: string];

/** Closing means that the rest of a body is never read. */
const refusal = (status: number, text: string, headers?: OutgoingHttpHeaders): Reply => [
  status,
  { 'content-type': 'text/plain; charset=utf-8', connection: 'close', ...headers },
  `${text}\n`,
];

export class AdmissionServer {
  readonly server: Server;
  readonly #context: ServerContext;
  readonly #bodies = new BodyReader();
  #draining = false;

  constructor(context: ServerContext) {
    this.#context = context;
    const options = {
      ...context.certificate.pair,
      maxHeaderSize: LIMITS.requestBytes.most,
      keepAliveTimeout: KEEP_ALIVE,
      handshakeTimeout: LONGEST_REVIEW,
      requestTimeout: LONGEST_REVIEW,
    };
    this.server = createServer(options, (request, response) => {
      void this.#answer(request).then(([status, headers, body]) => {
        const closing = this.#draining && { connection: 'close' };
        response.writeHead(status, { ...headers, ...closing, 'content-length': Buffer.byteLength(body) }).end(body);
      });
    });
    limitConnections(this.server);
    this.server.maxRequestsPerSocket = REVIEWS_PER_CONNECTION;
    // Connections are few and long. Looking at the files before each handshake needs no watch and misses no change.
    this.server.prependListener('connection', () => this.reloadCertificate());
  }

  get draining(): boolean {
    return this.#draining;
  }

  reloadCertificate(): void {
    const { certificate } = this.#context;
    if (certificate.reload()) this.server.setSecureContext(certificate.pair);
  }

  /**
   * The Service sends reviews here for a while after SIGTERM, and the API server keeps using a connection for as long
   * as it is open. So the server goes on answering for `delay`, ends each connection with an answer, and then stops.
   */
  async drain(delay: number): Promise<void> {
    const { clock } = this.#context;
    this.#draining = true;
    await sleep(clock, delay);
    await Promise.race([once(this.server.close(), 'close'), sleep(clock, LONGEST_REVIEW / 3)]);
  }

  async #answer(request: IncomingMessage): Promise<Reply> {
    const { clock, log, metrics, admit } = this.#context;
    const route = ROUTES.get(request.url?.split('?')[0]);
    if (!route) return refusal(404, `try ${[...ROUTES.keys()].join(', ')}`);
    if (request.method !== 'POST') return refusal(405, 'wrong method', { allow: 'POST' });
    const started = clock.elapsed();
    const seconds = (): number => (clock.elapsed() - started) / 1000;
    try {
      return await this.#bodies.read<Reply>(request, async (bytes) => {
        const review = parseReview(bytes);
        const verdict = await admit(route, review);
        const body = renderReview(review, verdict);
        metrics.reviewed(route, verdict.result, seconds());
        return [200, { 'content-type': 'application/json' }, body];
      });
    } catch (error) {
      metrics.reviewed(route, 'malformed', seconds());
      log.warn({ route, from: request.socket.remoteAddress }, `refused a request: ${explain(error)}`);
      return refusal(error instanceof BadRequest ? error.status : 400, explain(error));
    }
  }
}

// The HTTPS server that the API server calls.
import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { createServer, type Server } from 'node:https';
import { sleep } from '../../lib/clock.ts';
import { Fault, explain } from '../../lib/errors.ts';
import { LIMITS, type Limit } from '../../lib/limits.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { limitConnections } from '../../lib/server/connection-limit.ts';
import { parseReview, renderReview, type AdmissionRequest, type Decision } from './review.ts';
import type { ServingCertificate } from './serving-certificate.ts';
import type { Route, WebhookMetrics } from './webhook-metrics.ts';

/** The API server never repeats a review. It must be the one to close an idle connection, which it does after 90 s. */
const KEEP_ALIVE = 120_000;
/** The API server waits no longer than this for any webhook. */
const LONGEST_REVIEW = 30_000;
/** Otherwise the API server would stay with one replica for good. */
const REVIEWS_PER_CONNECTION = 100;

/** Nearly every pod is smaller. Only a few larger bodies are read at once, so that they cannot exhaust the memory. */
const ORDINARY_BYTES = 256 * 1024;
const ORDINARY_VALUES = 20_000;
const MOST_LARGE_BODIES = 4;

const ROUTES = new Map<string | undefined, Route>([
  ['/mutate', 'mutate'],
  ['/validate', 'validate'],
]);

export interface ServerContext extends Runtime {
  readonly certificate: ServingCertificate;
  readonly metrics: WebhookMetrics;
  readonly admit: (route: Route, request: AdmissionRequest) => Promise<Decision>;
}

type Reply = readonly [status: number, headers: OutgoingHttpHeaders, body: string];

/** A refusal closes the connection, so the rest of a body is never read. */
const refusal = (status: number, text: string, headers?: OutgoingHttpHeaders): Reply => [
  status,
  { 'content-type': 'text/plain; charset=utf-8', connection: 'close', ...headers },
  `${text}\n`,
];

/** A request that is turned away with an HTTP status, as there is no review to answer. */
class BadRequest extends Fault {
  readonly status: number;

  constructor(status: number, message: string) {
    super('refused', message);
    this.status = status;
  }
}

/** About how many values parsing would make: `{}` is two bytes here, and thirty times that in memory. */
const countValues = (json: Buffer): number =>
  json
    .toString('latin1')
    .replace(/\\./g, '')
    .replace(/"[^"]*"|[^",[{]+|"/g, '').length;

class BodyReader {
  #largeBodies = 0;

  /**
   * Refuses by the declared length where there is one, and so before reading a byte.
   * A large body counts against MOST_LARGE_BODIES until `use` is done with it.
   */
  async read<T>(request: IncomingMessage, use: (body: Buffer) => Promise<T>): Promise<T> {
    if (!/^application\/json\b/i.test(request.headers['content-type'] ?? ''))
      throw new BadRequest(415, 'send the review as application/json');
    let isLarge = false;
    const checkSize = (limit: Limit, amount: number, ordinary: number): void => {
      const { most, of } = LIMITS[limit];
      if (amount > most) throw new BadRequest(413, `over the limit of ${most} ${of}`);
      if (amount <= ordinary || isLarge) return;
      if (this.#largeBodies >= MOST_LARGE_BODIES)
        throw new BadRequest(429, 'too many large reviews at once; try again');
      isLarge = true;
      this.#largeBodies++;
    };
    try {
      checkSize('reviewBytes', Number(request.headers['content-length'] ?? 0), ORDINARY_BYTES);
      const chunks: Buffer[] = [];
      let size = 0;
      // The connection must outlive a refusal, to carry the answer.
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        size += chunk.length;
        checkSize('reviewBytes', size, ORDINARY_BYTES);
        chunks.push(chunk);
      }
      const body = Buffer.concat(chunks.splice(0));
      if (size > ORDINARY_VALUES) checkSize('reviewValues', countValues(body), ORDINARY_VALUES);
      return await use(body);
    } finally {
      if (isLarge) this.#largeBodies--;
    }
  }
}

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
        const decision = await admit(route, review);
        const body = renderReview(review, decision);
        metrics.reviewed(route, decision.result, seconds());
        return [200, { 'content-type': 'application/json' }, body];
      });
    } catch (error) {
      metrics.reviewed(route, 'malformed', seconds());
      log.warn({ route, from: request.socket.remoteAddress }, `refused a request: ${explain(error)}`);
      return refusal(error instanceof BadRequest ? error.status : 400, explain(error));
    }
  }
}

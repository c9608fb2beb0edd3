// An API server with one webhook configuration, on a virtual clock. Requests and events take time, and can fail.
import { sleep } from '../../../src/lib/clock.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { ApiError } from '../../../src/kube/request.ts';
import { base64, fromBase64 } from '../../support/ca-targets.ts';

/** The longest that a request, a reply or an event is under way. */
export const LATENCY = 100;
/** How long a change may take to reach the slowest API server. */
export const PROPAGATION = 3000;

export class ApiServer {
  /** 'refuses', 'hangs', 'refuses patches' or 'loses replies'. */
  fault;
  /** The next patch arrives only after its sender has given up on it. */
  delaysNextPatch = false;
  /** When the last such patch was sent. */
  delayedAt = -Infinity;
  patches = 0;
  onChange = () => {};
  #clock;
  #random;
  /** Every version of the object. Its resourceVersion is its index. */
  #versions = [];
  #watches = new Set();

  constructor(clock, random) {
    this.#clock = clock;
    this.#random = random;
  }

  get object() {
    return this.#versions.at(-1).object;
  }

  /** What installing the chart does: these CAs alone, and with a replace, no annotation either. */
  install(pem, { keepAnnotations = false } = {}) {
    const webhooks = ['a', 'b'].map((name) => ({ name, clientConfig: { caBundle: base64(pem) } }));
    this.#save(webhooks, keepAnnotations ? this.object.metadata.annotations : undefined);
  }

  /** Whether every webhook holds the CA, and has done for `duration`. */
  holds(ca, duration = 0) {
    const first = this.#versions.findLastIndex(({ at }) => at <= this.#clock.elapsed() - duration);
    return this.#versions.slice(Math.max(first, 0)).every(({ texts }) => texts.every((text) => text.includes(ca.cert)));
  }

  cutWatches() {
    for (const watch of this.#watches) watch.end(Object.assign(new Error('cut'), { code: 'ECONNRESET' }));
  }

  #save(webhooks, annotations) {
    const object = { metadata: { resourceVersion: String(this.#versions.length), annotations }, webhooks };
    const texts = webhooks.map(({ clientConfig }) => fromBase64(clientConfig.caBundle));
    this.#versions.push({ object, texts, at: this.#clock.elapsed() });
    for (const watch of this.#watches) watch.send(object);
    this.onChange();
    return object;
  }

  /** The three requests, for a client whose timers are on `clock` and so end with it. */
  client(clock) {
    const travel = () => sleep(clock, this.#random() * LATENCY);
    const exchange = async (work, isLate) => {
      await (isLate ? sleep(this.#clock, 20_000) : travel());
      if (this.fault === 'refuses') throw new Fault('failed', 'the connection was refused');
      if (this.fault === 'hangs') await new Promise(() => {});
      const result = work();
      await travel();
      return result;
    };
    return {
      list: () =>
        exchange(() => ({
          object: this.object,
          version: this.object.metadata.resourceVersion,
          date: Math.floor(this.#clock.now() / 1000) * 1000,
        })),
      patch: (body) => {
        const isLate = this.delaysNextPatch;
        this.delaysNextPatch = false;
        if (isLate) this.delayedAt = this.#clock.elapsed();
        return exchange(() => this.#patch(body), isLate);
      },
      watch: (request) => this.#watch(request, travel),
    };
  }

  #patch({ metadata, webhooks }) {
    if (this.fault === 'refuses patches') throw new ApiError(500);
    const { resourceVersion } = this.object.metadata;
    if ((metadata.resourceVersion ?? resourceVersion) !== resourceVersion) throw new ApiError(409);
    this.patches++;
    const saved = this.#save(webhooks ?? this.object.webhooks, metadata.annotations);
    if (this.fault === 'loses replies') throw new ApiError(504);
    return saved;
  }

  #watch({ version, signal, onOpen, onEvent }, travel) {
    return new Promise((_, reject) => {
      let [queue, isStalled] = [Promise.resolve(), false];
      // In order, and never past something that was lost.
      const deliver = (action) => {
        queue = Promise.all([queue, travel()]).then(() => {
          isStalled ||= this.fault === 'hangs';
          if (this.#watches.has(watch) && !isStalled) action();
        });
      };
      const watch = {
        send: (object) => deliver(() => onEvent({ type: 'MODIFIED', object })),
        end: (error) => (this.#watches.delete(watch), reject(error)),
      };
      if (this.fault === 'refuses') return reject(new Fault('failed', 'the connection was refused'));
      this.#watches.add(watch);
      signal.addEventListener('abort', () => watch.end(signal.reason));
      deliver(onOpen);
      for (const { object } of this.#versions.slice(Number(version) + 1)) watch.send(object);
    });
  }
}

// An API server with one Lease and the kept Secret. Requests, replies and events take time, and each client can be cut off.
import { Fault } from '../../../src/lib/errors.ts';
import { ApiError } from '../../../src/kube/request.ts';

const LATENCY = 60;
export const SERVER_START = Date.parse('2030-01-01T00:00:00Z');

export class LeaseServer {
  /** For every client: `refuses`, `hangs`, `forbids` or `loses replies`. */
  fault;
  /** As with a Role that lacks `create`. */
  forbidsCreating = false;
  writes = 0;
  /** Takes the records before and after a pod's write. */
  onWrite = () => {};
  /** Takes the Secret's kept sets, by bundle, before and after a pod's write. */
  onKeep = () => {};
  #secret = { metadata: { resourceVersion: '0' }, data: {} };
  #timeline;
  #random;
  /** Each state of the Lease, or nothing while it is deleted. Its resourceVersion is its index. */
  #versions = [];
  #watches = new Set();

  constructor(timeline, random) {
    this.#timeline = timeline;
    this.#random = random;
    this.replace();
  }

  get records() {
    return JSON.parse(this.#lease?.metadata.annotations?.['certferry/canary'] ?? '[]');
  }

  get kept() {
    const parse = ([key, text]) => [key.replace('.json', ''), JSON.parse(atob(text))];
    return Object.fromEntries(Object.entries(this.#secret.data).map(parse));
  }

  /** As `kubectl replace` with the empty manifest does. */
  emptySecret() {
    this.#saveSecret({});
  }

  #saveSecret(data) {
    this.#secret = { metadata: { resourceVersion: String(Number(this.#secret.metadata.resourceVersion) + 1) }, data };
  }

  get #lease() {
    return this.#versions.at(-1);
  }

  /** With no annotations, this is what `kubectl replace` or `kubectl create` does. */
  replace(annotations) {
    this.#save({ metadata: { resourceVersion: String(this.#versions.length), annotations } });
  }

  delete() {
    this.#save(undefined);
  }

  /** Ends the watches that a new fault breaks. */
  applyFaults() {
    for (const watch of this.#watches) watch.check();
  }

  #save(lease) {
    this.#versions.push(lease);
    for (const watch of this.#watches) watch.send(lease);
  }

  /** `link.fault` is this client's own. A request that is under way arrives even if its sender has died. */
  client(link, clock) {
    const fault = () => link.fault ?? this.fault;
    const latency = () => this.#random() * LATENCY;
    const refusal = () => {
      if (fault() === 'refuses') return new Fault('failed', 'the connection was refused');
      return fault() === 'forbids' ? new ApiError(403) : undefined;
    };
    const exchange = (work) =>
      new Promise((resolve, reject) => {
        this.#timeline.after(latency(), () => {
          if (fault() === 'hangs') return;
          try {
            if (refusal()) throw refusal();
            const result = work();
            clock.after(latency(), () => resolve(result));
          } catch (error) {
            clock.after(latency(), () => reject(error));
          }
        });
      });
    const existing = () => {
      if (!this.#lease) throw new ApiError(404);
      return this.#lease;
    };
    const patchSecret = ({ metadata, data }) => {
      const { resourceVersion } = this.#secret.metadata;
      if ((metadata.resourceVersion ?? resourceVersion) !== resourceVersion) throw new ApiError(409);
      const before = this.kept;
      this.writes++;
      this.#saveSecret({ ...this.#secret.data, ...data });
      this.onKeep(before, this.kept);
    };
    return {
      exchange,
      secret: { get: () => exchange(() => this.#secret), patch: (body) => exchange(() => patchSecret(body)) },
      apply: () =>
        exchange(() => {
          if (this.forbidsCreating) throw new ApiError(403);
          if (!this.#lease) this.replace();
        }),
      get: () => exchange(existing),
      list: () =>
        exchange(() => ({
          object: this.#lease,
          version: String(this.#versions.length - 1),
          date: Math.floor((SERVER_START + this.#timeline.elapsed) / 1000) * 1000,
        })),
      patch: ({ metadata }) =>
        exchange(() => {
          const { resourceVersion } = existing().metadata;
          if ((metadata.resourceVersion ?? resourceVersion) !== resourceVersion) throw new ApiError(409);
          const before = this.records;
          this.writes++;
          this.replace(metadata.annotations);
          this.onWrite(before, this.records);
          if (fault() === 'loses replies') throw new ApiError(504);
          return this.#lease;
        }),
      watch: ({ version, signal, onOpen, onEvent }) =>
        new Promise((_, reject) => {
          let [lastDue, isStalled] = [0, false];
          // In order, and never past something that was lost.
          const deliver = (action) => {
            isStalled ||= fault() === 'hangs';
            if (isStalled) return;
            lastDue = Math.max(lastDue, Math.ceil(this.#timeline.elapsed + 1 + latency() + (link.watchLag ?? 0)));
            clock.after(lastDue - this.#timeline.elapsed, () => this.#watches.has(watch) && action());
          };
          const end = (error) => (this.#watches.delete(watch), reject(error));
          const watch = {
            send: (object) => deliver(() => onEvent({ type: object ? 'MODIFIED' : 'DELETED', object })),
            check: () => refusal() && end(refusal()),
          };
          this.#watches.add(watch);
          signal.addEventListener('abort', () => end(signal.reason));
          deliver(onOpen);
          for (const lease of this.#versions.slice(Number(version) + 1)) watch.send(lease);
          watch.check();
        }),
    };
  }
}

// The Secrets of an API server on a virtual clock, behind the product's own Connection: pages, watches and faults.
import { Readable } from 'node:stream';
import { sleep } from '../../../src/lib/clock.ts';
import { toData } from '../../support/kube.ts';

const networkError = (code) => Object.assign(new Error(code), { code });
const replyWith = (statusCode, body = {}) =>
  Object.assign(Readable.from([Buffer.from(JSON.stringify(body))]), { statusCode, headers: {} });
const line = (type, object) => `${JSON.stringify({ type, object })}\n`;

export class SecretsApi {
  /** The Secrets that match, by NAMESPACE_NAME. */
  matching = new Map();
  /** 'down', 'later pages' (they fail), 'silent watch', or a namespace that is forbidden. */
  faults = new Set();
  /** A server may give fewer than the limit. */
  pageSize = 2;
  /** Hears of each list whose last page has been sent: `{namespace, names, startedAt}`. */
  onListed = () => {};
  #version = 0;
  #compacted = 0;
  #events = [];
  #snapshots = [];
  #watches = new Set();

  constructor(random) {
    this.random = random;
  }

  put(bundle, fields) {
    const [namespace, name] = bundle.split('_');
    const object = { metadata: { namespace, name, resourceVersion: String(++this.#version) }, data: toData(fields) };
    const type = this.matching.has(bundle) ? 'MODIFIED' : 'ADDED';
    this.matching.set(bundle, { object, fields });
    this.#emit(type, object);
  }

  /** A watch with a selector shows a deletion and the loss of the label alike. */
  unmatch(bundle) {
    const { object } = this.matching.get(bundle) ?? {};
    if (!object) return;
    this.matching.delete(bundle);
    this.#emit('DELETED', { ...object, metadata: { ...object.metadata, resourceVersion: String(++this.#version) } });
  }

  /** Every open watch, and every version and page token so far, gets a 410. */
  compact() {
    this.#compacted = ++this.#version;
    for (const { stream } of this.#watches) stream.push(line('ERROR', { code: 410 }));
    this.#watches.clear();
  }

  cut() {
    for (const { stream } of this.#watches) stream.destroy(networkError('ECONNRESET'));
    this.#watches.clear();
  }

  connect(clock) {
    const send = async ({ path, query, signal }) => {
      const sentAt = clock.elapsed();
      await sleep(clock, this.random() * 400);
      const namespace = /namespaces\/([^/]+)/.exec(path)?.[1];
      if (this.faults.has('down')) throw networkError('ECONNREFUSED');
      if (this.faults.has(namespace)) return replyWith(403);
      return query.watch
        ? this.#watch(namespace, Number(query.resourceVersion), signal)
        : this.#page(namespace, query, sentAt);
    };
    return { namespace: 'a', send, close() {} };
  }

  #page(namespace, { limit, continue: token }, startedAt) {
    if (!token) {
      const names = [...this.matching.keys()].filter((name) => !namespace || name.startsWith(`${namespace}_`)).sort();
      const objects = names.map((name) => this.matching.get(name).object);
      this.#snapshots.push({ namespace, names, objects, startedAt, version: this.#version });
    }
    const [index, from] = token ? token.split('/').map(Number) : [this.#snapshots.length - 1, 0];
    const snapshot = this.#snapshots[index];
    if (snapshot.version < this.#compacted) return replyWith(410);
    if (token && this.faults.has('later pages')) return replyWith(500);
    const to = from + Math.min(Number(limit), this.pageSize);
    const next = to < snapshot.objects.length ? `${index}/${to}` : undefined;
    if (!next) this.onListed(snapshot);
    const metadata = { resourceVersion: String(snapshot.version), continue: next };
    return replyWith(200, { metadata, items: snapshot.objects.slice(from, to) });
  }

  #watch(namespace, version, signal) {
    if (version < this.#compacted) return replyWith(410);
    const stream = Object.assign(
      new Readable({ read() {} }).on('error', () => {}),
      { statusCode: 200, headers: {} },
    );
    const watch = { namespace, stream };
    const close = () => (this.#watches.delete(watch), stream.destroy(networkError('ABORT_ERR')));
    this.#watches.add(watch);
    for (const event of this.#events) if (event.version > version) this.#send(watch, event);
    if (signal.aborted) close();
    else signal.addEventListener('abort', close);
    return stream;
  }

  #emit(type, object) {
    const event = { type, object, version: this.#version };
    this.#events.push(event);
    for (const watch of this.#watches) this.#send(watch, event);
  }

  #send(watch, { type, object }) {
    watch.isSilent ||= this.faults.has('silent watch');
    if (watch.isSilent || (watch.namespace && watch.namespace !== object.metadata.namespace)) return;
    watch.stream.push(line(type, object));
  }
}

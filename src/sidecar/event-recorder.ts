// EVENTS: what happens to the bundles, as Events on the pod.
import { randomBytes } from 'node:crypto';
import type { Warning } from '../api/conditions.ts';
import { withConnection, type Connection } from '../kube/connection.ts';
import { call, hasStatus } from '../kube/request.ts';
import { isoTime, sleep, withDeadline } from '../lib/clock.ts';
import { ErrorLatch } from '../lib/error-latch.ts';
import { wrongSetting } from '../lib/errors.ts';
import { explainNetwork } from '../lib/net/network-errors.ts';
import { podIdentity, type PodIdentity } from '../lib/pod-identity.ts';
import type { Environment, Runtime } from '../lib/runtime.ts';

const DEADLINE = 5000;
const KEPT = 64;
const LONGEST_MESSAGE = 1024;
// A burst goes out at once. After it, repeats merge while they wait, so a flapping source cannot flood the API server.
const BURST = 25;
const REFILL = 10_000;

interface Series extends Warning {
  readonly type: 'Normal' | 'Warning';
  readonly name: string;
  readonly firstTimestamp: string;
  lastTimestamp: string;
  count: number;
  created: boolean;
}

export class EventRecorder {
  readonly #runtime: Runtime;
  readonly #environment: Environment;
  readonly #pod: PodIdentity;
  readonly #failure: ErrorLatch;
  readonly #series = new Map<string, Series>();
  readonly #unsent = new Set<Series>();
  #sending?: Promise<void>;
  #creditAt = -Infinity;

  constructor(runtime: Runtime, environment: Environment) {
    this.#runtime = runtime;
    this.#environment = environment;
    this.#pod = podIdentity(environment);
    this.#failure = new ErrorLatch((message) => runtime.log.warn({}, message));
    if (!this.#pod.name || !this.#pod.uid)
      throw wrongSetting(
        'CERTFERRY_EVENTS needs POD_NAME and POD_UID. Set them from metadata.name and metadata.uid, with fieldRef',
      );
  }

  /** Returns at once. */
  readonly record = (type: Series['type'], { reason, message }: Warning): void => {
    const [key, now] = [`${reason} ${message}`, isoTime(this.#runtime.clock.now())];
    const name = `${this.#pod.name?.slice(0, 230).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`;
    const series = this.#series.get(key) ?? {
      type,
      reason,
      message: message.slice(0, LONGEST_MESSAGE),
      name,
      firstTimestamp: now,
      lastTimestamp: now,
      count: 0,
      created: false,
    };
    series.count++;
    series.lastTimestamp = now;
    this.#series.delete(key);
    this.#series.set(key, series);
    this.#unsent.add(series);
    if (this.#series.size > KEPT) this.#forgetOne();
    this.#sending ??= this.#sendAll();
  };

  /** Waits a little for what is unsent, before the process ends. */
  async flush(): Promise<void> {
    const done = new AbortController();
    await Promise.race([this.#sending, sleep(this.#runtime.clock, 2000, done.signal)]);
    done.abort();
  }

  /** Good news goes first, so that a thousand swaps cannot push out one refusal. */
  #forgetOne(): void {
    const all = [...this.#series];
    const [key, series] =
      all.find(([, one]) => !this.#unsent.has(one)) ?? all.find(([, { type }]) => type === 'Normal') ?? all[0] ?? [];
    if (key === undefined || !series) return;
    this.#series.delete(key);
    this.#unsent.delete(series);
  }

  async #sendAll(): Promise<void> {
    const { clock } = this.#runtime;
    // The swap's notification goes first.
    await sleep(clock, 10);
    while (this.#unsent.size > 0) {
      this.#creditAt = Math.max(this.#creditAt, clock.elapsed() - BURST * REFILL) + REFILL;
      if (this.#creditAt > clock.elapsed()) await sleep(clock, this.#creditAt - clock.elapsed());
      const unsent = [...this.#unsent];
      const series = unsent.find(({ type }) => type === 'Warning') ?? unsent[0];
      if (!series) break;
      this.#unsent.delete(series);
      try {
        await withDeadline(clock, DEADLINE, (signal) =>
          withConnection(this.#environment, (connection) => this.#send(series, connection, signal)),
        );
        this.#failure.clear();
      } catch (error) {
        const cause = hasStatus(error, 403)
          ? `${error.caller} may not. Grant create and patch on events`
          : explainNetwork(error);
        this.#failure.raise(`cannot record Events: ${cause}`);
      }
    }
    this.#sending = undefined;
  }

  async #send(series: Series, connection: Connection, signal: AbortSignal): Promise<void> {
    const { name: podName, uid, namespace = connection.namespace } = this.#pod;
    const { type, reason, message, name, count, firstTimestamp, lastTimestamp } = series;
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/events`;
    try {
      if (series.created) {
        await call(connection, {
          method: 'PATCH',
          patchType: 'merge',
          path: `${path}/${encodeURIComponent(name)}`,
          body: { count, lastTimestamp },
          signal,
        });
        return;
      }
    } catch (error) {
      // The API server keeps an Event for an hour.
      if (!hasStatus(error, 404)) throw error;
    }
    const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace, name: podName, uid };
    const body = {
      metadata: { name },
      involvedObject,
      type,
      reason,
      message,
      count,
      firstTimestamp,
      lastTimestamp,
      source: { component: 'certferry' },
    };
    // If the reply is lost, the next repeat finds out by its patch.
    series.created = true;
    await call(connection, { method: 'POST', path, body, signal }).catch((error: unknown) => {
      if (hasStatus(error, 403)) series.created = false;
      throw error;
    });
  }
}

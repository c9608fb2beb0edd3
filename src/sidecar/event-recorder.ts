// Records what happens to the bundles as Events on the pod. Unless EVENTS is set, it does so where it may, in silence.
import { randomBytes } from 'node:crypto';
import type { Warning } from '../api/conditions.ts';
import type { Connection } from '../kube/connection.ts';
import { call, hasStatus } from '../kube/request.ts';
import { isoTime, sleep, withDeadline } from '../lib/clock.ts';
import { ErrorLatch } from '../lib/error-latch.ts';
import { explainNetwork } from '../lib/net/network-errors.ts';
import type { PodIdentity } from '../lib/pod-identity.ts';
import type { Runtime } from '../lib/runtime.ts';

const DEADLINE = 5000;
const FLUSH_DEADLINE = 2000;
const MOST_SERIES = 64;
const LONGEST_MESSAGE = 1024;
// A burst goes out at once. After it, repeats merge while they wait, so a flapping source cannot flood the API server.
const BURST = 25;
const REFILL = 10_000;
/** Each refused request is a line in the cluster's audit log, so a pod without the right rarely asks again. */
const PAUSE_AFTER_REFUSAL = 10 * 60_000;

export interface RecorderContext extends Runtime {
  readonly pod: PodIdentity;
  readonly connect: () => Promise<Connection>;
}

/** One Event, and how often it has happened. */
interface Series extends Warning {
  readonly type: 'Normal' | 'Warning';
  readonly name: string;
  readonly firstTimestamp: string;
  lastTimestamp: string;
  count: number;
  isCreated: boolean;
}

export class EventRecorder {
  readonly #context: RecorderContext;
  readonly #isRequired: boolean;
  readonly #failure: ErrorLatch;
  readonly #series = new Map<string, Series>();
  readonly #unsent = new Set<Series>();
  #sending?: Promise<void>;
  #creditAt = -Infinity;
  #pausedUntil = -Infinity;

  /** `isRequired` says that the user asked for Events, and so wants to hear when they cannot be written. */
  constructor(context: RecorderContext, isRequired: boolean) {
    this.#context = context;
    this.#isRequired = isRequired;
    this.#failure = new ErrorLatch((message) => context.log[isRequired ? 'warn' : 'debug']({}, message));
  }

  /** Returns at once. */
  readonly record = (type: Series['type'], { reason, message }: Warning): void => {
    const { clock, pod } = this.#context;
    if (clock.elapsed() < this.#pausedUntil) return;
    const key = `${reason} ${message}`;
    const now = isoTime(clock.now());
    const series = this.#series.get(key) ?? {
      type,
      reason,
      message: message.slice(0, LONGEST_MESSAGE),
      name: `${pod.name?.slice(0, 230).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`,
      firstTimestamp: now,
      lastTimestamp: now,
      count: 0,
      isCreated: false,
    };
    series.count++;
    series.lastTimestamp = now;
    this.#series.delete(key);
    this.#series.set(key, series);
    this.#unsent.add(series);
    if (this.#series.size > MOST_SERIES) this.#forgetOne();
    this.#sending ??= this.#sendAll();
  };

  /** Waits a little for what is unsent, before `init` ends. A pod's start does not wait for news that nobody asked for. */
  async flush(): Promise<void> {
    if (!this.#isRequired && ![...this.#series.values()].some(({ type }) => type === 'Warning')) return;
    const done = new AbortController();
    await Promise.race([this.#sending, sleep(this.#context.clock, FLUSH_DEADLINE, done.signal)]);
    done.abort();
  }

  /** What was sent is forgotten first, and then good news, so that a thousand swaps cannot push out one refusal. */
  #forgetOne(): void {
    const all = [...this.#series];
    const [key, series] =
      all.find(([, one]) => !this.#unsent.has(one)) ?? all.find(([, { type }]) => type === 'Normal') ?? all[0] ?? [];
    if (key === undefined || !series) return;
    this.#series.delete(key);
    this.#unsent.delete(series);
  }

  async #sendAll(): Promise<void> {
    const { clock } = this.#context;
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
        await withDeadline(clock, DEADLINE, (signal) => this.#connectAndSend(series, signal));
        this.#failure.clear();
      } catch (error) {
        this.#fail(error);
      }
    }
    this.#sending = undefined;
  }

  #fail(error: unknown): void {
    if (!hasStatus(error, 403)) return this.#failure.raise(`cannot record Events: ${explainNetwork(error)}`);
    this.#failure.raise(`cannot record Events: ${error.caller} may not. Grant create and patch on events`);
    if (this.#isRequired) return;
    this.#unsent.clear();
    this.#pausedUntil = this.#context.clock.elapsed() + PAUSE_AFTER_REFUSAL;
  }

  async #connectAndSend(series: Series, signal: AbortSignal): Promise<void> {
    const connection = await this.#context.connect();
    try {
      await this.#send(series, connection, signal);
    } finally {
      connection.close();
    }
  }

  async #send(series: Series, connection: Connection, signal: AbortSignal): Promise<void> {
    const { name: podName, uid, namespace = connection.namespace } = this.#context.pod;
    const { type, reason, message, name, count, firstTimestamp, lastTimestamp } = series;
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/events`;
    try {
      if (series.isCreated) {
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
    series.isCreated = true;
    await call(connection, { method: 'POST', path, body, signal }).catch((error: unknown) => {
      if (hasStatus(error, 403)) series.isCreated = false;
      throw error;
    });
  }
}

import { withDeadline, type Clock } from '../core/clock.ts';
import { Fault, explain } from '../core/errors.ts';
import { STATUS_SCHEMA, type BundleStatus, type Status } from '../core/status.ts';
import type { Connection } from '../kube/connection.ts';
import { call, hasStatus } from '../kube/request.ts';
import { explainNetwork } from '../net/errors.ts';
import { bundlesToJudge, judge, reread, type Condition } from './conditions.ts';
import { listPods, type Pod } from './pods.ts';

const CONCURRENCY = 16;
const LIST_DEADLINE = 60_000;
const POD_DEADLINE = 5000;

export interface Question {
  readonly namespace: string;
  readonly selector: string;
  readonly bundle?: string;
  readonly conditions: readonly Condition[];
  readonly refresh: boolean;
}

export interface PodReport {
  readonly pod: string;
  readonly taken: boolean;
  /** Why it is behind. */
  readonly reason: string | null;
  readonly bundles: readonly BundleStatus[];
}

/** Asking again would not help. */
export class Refusal extends Fault {}

async function mapBounded<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await work(item);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, worker));
  return results;
}

/** Asks every matching pod, through the API server's pod proxy. */
export class Surveyor {
  readonly #question: Question;
  readonly #clock: Clock;
  readonly #refreshed = new Map<string, Condition>();

  constructor(question: Question, clock: Clock) {
    this.#question = question;
    this.#clock = clock;
  }

  async survey(connection: Connection): Promise<PodReport[]> {
    const pods = await this.#list(connection);
    const reports = await mapBounded(pods, (pod) => this.#ask(connection, pod));
    if (!reports.every(({ taken }) => taken)) return reports;
    // A pod that appeared while the others were being asked has not been heard.
    const asked = new Set(pods.map(({ uid }) => uid));
    const unheard = (await this.#list(connection)).filter(({ uid }) => !asked.has(uid));
    return [
      ...reports,
      ...unheard.map(({ name }) => ({ pod: name, taken: false, reason: 'it is starting', bundles: [] })),
    ];
  }

  async #list(connection: Connection): Promise<Pod[]> {
    const { namespace, selector } = this.#question;
    try {
      return await withDeadline(this.#clock, LIST_DEADLINE, (signal) =>
        listPods(connection, namespace, selector, signal),
      );
    } catch (error) {
      if (hasStatus(error, 400))
        throw new Refusal('settings', '--selector: it is not a label selector; write one such as app=web');
      if (hasStatus(error, 403))
        throw new Refusal('failed', `${error.caller} may not list pods in ${namespace}. Ask for "list" on pods`);
      throw new Fault('failed', `cannot list the pods: ${explainNetwork(error)}`);
    }
  }

  async #ask(connection: Connection, pod: Pod): Promise<PodReport> {
    const { bundle, conditions, refresh } = this.#question;
    const report = (reason: string | undefined, bundles: BundleStatus[] = []): PodReport => {
      const phase = pod.phase === 'running' ? undefined : `it is ${pod.phase}`;
      // A starting pod's own status often says what it is waiting for.
      const why = phase && reason && bundles.length > 0 ? `${phase}; ${reason}` : (phase ?? reason);
      return { pod: pod.name, taken: why === undefined, reason: why ?? null, bundles };
    };
    if (pod.phase === 'terminating') return report(undefined);
    try {
      if (refresh && !this.#refreshed.has(pod.uid)) {
        const { requestedAt } = await this.#proxy<{ requestedAt: string }>(connection, pod, 'POST', 'refresh');
        this.#refreshed.set(pod.uid, reread(requestedAt));
      }
      const status = await this.#proxy<Status>(connection, pod, 'GET', 'status');
      if (status.schema !== STATUS_SCHEMA)
        return report(`port ${pod.port} does not give a status that this certferry knows`);
      const asked = [conditions, this.#refreshed.get(pod.uid) ?? []].flat();
      return report(judge(status, bundle, asked), bundlesToJudge(status, bundle));
    } catch (error) {
      if (error instanceof Refusal || hasStatus(error, 401)) throw error;
      return report(
        `port ${pod.port} is unreachable (${explain(error)}). Check that certferry runs, that LISTEN is not loopback, ` +
          'and that firewalls and network policies let the API server reach the port',
      );
    }
  }

  async #proxy<Reply>(connection: Connection, pod: Pod, method: 'GET' | 'POST', route: string): Promise<Reply> {
    const { namespace } = this.#question;
    const path = `/api/v1/namespaces/${namespace}/pods/${pod.name}:${pod.port}/proxy/${route}`;
    try {
      return await withDeadline(this.#clock, POD_DEADLINE, (signal) =>
        call<Reply>(connection, { method, path, signal }),
      );
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      throw new Refusal(
        'failed',
        `${error.caller} may not reach pods in ${namespace}. Ask for "${method === 'GET' ? 'get' : 'create'}" on pods/proxy`,
      );
    }
  }
}

// One cluster: its connection, and the latest report on each of its namespaces.
import { isDeepStrictEqual } from 'node:util';
import { labelOf } from '../../config/parse-reference.ts';
import type { Connection } from '../../kube/connection.ts';
import type { Clock } from '../../lib/clock.ts';
import { isFault } from '../../lib/errors.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { allTaken, mergeReports, type FleetReport, type PodReport, type ScopeFinding } from '../fleet-report.ts';
import { finding, findingOf, someOf, type Finding } from '../judge/answer.ts';
import type { ListedPod } from '../judge/observation.ts';
import { Pool } from './job-pool.ts';
import { PodAsker } from './pod-asker.ts';
import { listPods, type PodList } from './pod-list.ts';
import { Refresher } from './refresher.ts';
import { SidecarRoute, type SidecarApi, type StatusReader } from './sidecar-client.ts';

const CONCURRENCY = 16;

/**
 * How much to ask again. `everything`: every pod. `changed`: every list, and the pods that are behind, new or
 * restarted. `behind`: the same, but only in the namespaces where something is behind.
 */
export type Extent = 'everything' | 'changed' | 'behind';

export interface ClusterDependencies {
  readonly clock: Clock;
  readonly statuses: StatusReader;
  readonly connect: () => Promise<Connection>;
}

export class Cluster {
  readonly name: string;
  readonly #query: FleetQuery;
  readonly #dependencies: ClusterDependencies;
  readonly #refresher: Refresher;
  readonly #route = new SidecarRoute();
  readonly #forced = new Map<string, readonly string[]>();
  /** By namespace: the pods whose sidecars have shown that `--uses` does not concern them. */
  readonly #passedOver = new Map<string | null, readonly PodReport[]>();
  /** By namespace. Null stands for the whole cluster. */
  #reports = new Map<string | null, FleetReport>();
  #connection?: Connection;
  #hasConnected = false;
  #isFirstPass = true;

  constructor(name: string, query: FleetQuery, dependencies: ClusterDependencies) {
    this.name = name;
    this.#query = query;
    this.#dependencies = dependencies;
    this.#refresher = new Refresher(query.wait);
  }

  get report(): FleetReport {
    return mergeReports([...this.#reports.values()]);
  }

  /** Asking again would not help. */
  get isRefused(): boolean {
    return !this.#hasConnected || this.report.pods.some((pod) => pod.isHopeless) || this.#hasProblem('PodsForbidden');
  }

  /** Once `stop` aborts, the report stays as it was. */
  async readStatuses(extent: Extent, stop?: AbortSignal): Promise<void> {
    const reports = await this.#read(extent, stop);
    this.#isFirstPass = false;
    if (stop?.aborted) return;
    this.#reports = reports;
    // A new connection runs the credential plugin again, and reads the kubeconfig after a new login.
    if (this.#hasProblem('ClusterUnreachable', 'LoginRejected')) this.close();
  }

  close(): void {
    this.#connection?.close();
    this.#connection = undefined;
  }

  #hasProblem(...reasons: Finding['reason'][]): boolean {
    return this.report.problems.some(({ reason }) => reasons.includes(reason));
  }

  async #read(extent: Extent, stop?: AbortSignal): Promise<Map<string | null, FleetReport>> {
    const { clock, connect } = this.#dependencies;
    try {
      this.#connection ??= await connect();
      this.#hasConnected = true;
    } catch (error) {
      return new Map([[null, this.#failed(null, findingOf(error, 'KubeconfigUnusable'))]]);
    }
    const api = { connection: this.#connection, clock, route: this.#route };
    const { namespaces } = this.#query;
    const reports = new Map<string | null, FleetReport>();
    const named = namespaces === 'all' ? [null] : namespaces;
    for (const namespace of named.length > 0 ? named : [api.connection.namespace]) {
      const last = extent === 'everything' ? undefined : this.#reports.get(namespace);
      const isDone = extent === 'behind' && last && allTaken(last);
      const report = isDone ? last : await this.#readNamespace(api, namespace, last, stop);
      // The other namespaces would each take as long to fail.
      if (report.problems.some((problem) => problem.namespace === null)) return reports.set(null, report);
      reports.set(namespace, report);
    }
    return reports;
  }

  async #readNamespace(
    api: SidecarApi,
    namespace: string | null,
    last?: FleetReport,
    stop?: AbortSignal,
  ): Promise<FleetReport> {
    const query = this.#query;
    const earlierReports = last ? [...last.pods, ...(this.#passedOver.get(namespace) ?? [])] : [];
    const known = new Map(earlierReports.map((report) => [report.pod.uid, report]));
    const asker = new PodAsker({
      cluster: this.name,
      api,
      query,
      forced: this.#forced,
      mayForce: query.force && this.#isFirstPass,
      statuses: this.#dependencies.statuses,
      refresher: this.#refresher,
    });
    const pool = new Pool(CONCURRENCY);
    this.#route.forgetDeadEnd();
    const askIfDue = (listed: ListedPod): void => {
      const { pod } = listed;
      const earlier = known.get(pod.uid);
      if (earlier && (!earlier.behind || earlier.isPassedOver) && isDeepStrictEqual(pod, earlier.pod)) return;
      const ask = async (): Promise<void> => {
        if (!stop?.aborted) known.set(pod.uid, await asker.ask(listed));
      };
      if (!query.refresh) return pool.add(ask);
      // At the back of the queue, the pod has mostly read its sources by the time that it is asked.
      pool.add(() => asker.beginRefresh(listed).then(() => pool.add(ask)));
    };

    let list: PodList;
    try {
      list = await listPods(api, namespace ?? undefined, query, askIfDue);
    } catch (error) {
      pool.clear();
      if (isFault(error, 'settings')) throw error;
      const { reason, message } = findingOf(error, 'ClusterUnreachable');
      return this.#failed(
        reason === 'PodsForbidden' ? namespace : null,
        finding(reason, `cannot list the pods: ${message}`),
      );
    }
    await pool.drain();
    const asked = list.pods.flatMap(({ uid }) => known.get(uid) ?? []);
    const pods = asked.filter(({ isPassedOver }) => !isPassedOver);
    const passedOver = asked.filter(({ isPassedOver }) => isPassedOver);
    this.#passedOver.set(namespace, passedOver);
    return { pods, problems: this.#problemsOf(namespace, pods), warnings: this.#warningsOf(namespace, list) };
  }

  #problemsOf(namespace: string | null, pods: readonly PodReport[]): ScopeFinding[] {
    if (pods.length === 0) {
      const { selector, used } = this.#query;
      const tests = [selector && `matches ${selector}`, used.length > 0 && `uses ${used.map(labelOf).join(' or ')}`];
      const message = `no pod in ${namespace ?? 'any namespace'} ${tests.filter(Boolean).join(' and ') || 'has a certferry sidecar'}`;
      return [{ cluster: this.name, namespace, ...finding('NoPodsMatch', message) }];
    }
    // These are the operator's own trouble, so they are named once for each namespace.
    const refusals = pods.flatMap(({ pod, behind }) =>
      behind?.reason === 'PodsForbidden' || behind?.reason === 'LoginRejected'
        ? [[`${pod.namespace} ${behind.message}`, { cluster: this.name, namespace: pod.namespace, ...behind }] as const]
        : [],
    );
    return [...new Map(refusals).values()];
  }

  #warningsOf(namespace: string | null, { initOnly, withoutCertferry }: PodList): ScopeFinding[] {
    const warnings: Finding[] = [];
    if (namespace !== null && this.#query.used.length > 0 && this.#query.isGate)
      warnings.push(
        finding('OtherNamespacesUnseen', 'only the namespaces of -n were searched. Leave it out to find every reader'),
      );
    if (initOnly.length > 0) {
      const names = someOf(initOnly.map((pod) => `${pod.namespace}/${pod.name}`));
      const message = `not asked, since they have only certferry's init container and keep their first files: ${names}`;
      warnings.push(finding('InitOnlyPods', message));
    }
    if (withoutCertferry > 0 && this.#query.listsCertificates) {
      const pods = withoutCertferry === 1 ? '1 pod has' : `${withoutCertferry} pods have`;
      const message = `${pods} no sidecar, and may have other certificates. \`certferry scan\` finds those`;
      warnings.push(finding('PodsWithoutSidecar', message));
    }
    return warnings.map((warning) => ({ cluster: this.name, namespace, ...warning }));
  }

  #failed(namespace: string | null, problem: Finding): FleetReport {
    return { pods: [], problems: [{ cluster: this.name, namespace, ...problem }], warnings: [] };
  }
}

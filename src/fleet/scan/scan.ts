// One run of `scan`: take an inventory of each place, read the Secrets that it uses, and look at the pods that get a
// certificate. It writes nothing to a cluster. Whatever fails costs one row or one place, and never the run.
import { explain, isFault } from '../../lib/errors.ts';
import { clustersOf, logIn, type ClusterName, type FleetDependencies } from '../ask-fleet.ts';
import type { Api } from '../collect/api-request.ts';
import { Pool } from '../collect/job-pool.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { takeInventory, type ListedPod, type ListedWorkload } from './inventory.ts';
import type { UsedSecret } from './judge-pod.ts';
import { certificatesGiven, scanPod } from './scan-pod.ts';
import type { SecretUse } from './secret-uses.ts';
import { readSecret, type StoredSecret } from './stored-secrets.ts';
import { notRunning, reportOn, worstFirst, type PodFinding, type WorkloadReport } from './workload-report.ts';

const CONCURRENCY = 32;

export type ScanQuery = Pick<FleetQuery, 'contexts' | 'namespaces' | 'selector' | 'expiring'>;

/** A place that could not be listed, in whole or in part. No namespace means the whole cluster. */
export interface ScanProblem {
  readonly cluster: string;
  readonly namespace: string | null;
  readonly message: string;
}

export interface ScanReport {
  /** The worst come first. */
  readonly workloads: readonly WorkloadReport[];
  readonly problems: readonly ScanProblem[];
}

/** Runs `job` on each item, a few at a time. */
async function forEach<Item>(items: Iterable<Item>, job: (item: Item) => Promise<void>): Promise<void> {
  const pool = new Pool(CONCURRENCY);
  for (const item of items) pool.add(() => job(item));
  await pool.drain();
}

class ClusterScan {
  readonly workloads: WorkloadReport[] = [];
  readonly problems: ScanProblem[] = [];
  progress = 'connecting';
  readonly #cluster: ClusterName;
  readonly #query: ScanQuery;
  readonly #onProgress: () => void;
  /** By NAMESPACE/NAME. */
  readonly #secrets = new Map<string, StoredSecret>();

  constructor(cluster: ClusterName, query: ScanQuery, onProgress: () => void) {
    this.#cluster = cluster;
    this.#query = query;
    this.#onProgress = onProgress;
  }

  async run(dependencies: FleetDependencies): Promise<void> {
    const login = logIn(dependencies, this.#cluster.context);
    const connection = await login.catch((error: unknown) => this.#fail(undefined, explain(error)));
    if (!connection) return;
    try {
      const api = { connection, clock: dependencies.clock };
      const workloads = await this.#list(api);
      await this.#readSecrets(api, workloads);
      await this.#scanPods(api, workloads);
    } finally {
      connection.close();
    }
  }

  #fail(namespace: string | undefined, message: string): undefined {
    this.problems.push({ cluster: this.#cluster.name, namespace: namespace ?? null, message });
  }

  #show(progress: string): void {
    this.progress = progress;
    this.#onProgress();
  }

  async #list(api: Api): Promise<ListedWorkload[]> {
    const { namespaces, selector } = this.#query;
    const places = namespaces === 'all' ? [undefined] : namespaces.length > 0 ? namespaces : [api.connection.namespace];
    this.#show('listing workloads and pods');
    const lists = places.map(async (namespace) => {
      try {
        const { workloads, failures } = await takeInventory(api, namespace, selector);
        for (const { message } of failures) this.#fail(namespace, message);
        return workloads;
      } catch (error) {
        if (isFault(error, 'settings')) throw error;
        return this.#fail(namespace, `cannot list the pods: ${explain(error)}`) ?? [];
      }
    });
    return (await Promise.all(lists)).flat();
  }

  /** Reads each by name, so that no Secret is fetched that no workload uses. */
  async #readSecrets(api: Api, workloads: readonly ListedWorkload[]): Promise<void> {
    const users = workloads.flatMap((workload) => [workload, ...workload.pods]);
    const keys = new Set(users.flatMap(({ namespace, uses }) => uses.map((use) => secretKey(namespace, use))));
    await forEach(keys, async (key) => {
      const [namespace = '', name = ''] = key.split('/');
      this.#secrets.set(key, await readSecret(api, { namespace, name }));
      this.#show(`read ${this.#secrets.size} of ${keys.size} Secrets`);
    });
  }

  #certificatesOf({ namespace, uses }: ListedPod | ListedWorkload): UsedSecret[] {
    return [...new Set(uses.map((use) => secretKey(namespace, use)))].flatMap((key) => {
      const stored = this.#secrets.get(key);
      const usesOfIt = uses.filter((use) => secretKey(namespace, use) === key);
      return (stored && certificatesGiven(stored, usesOfIt)) ?? [];
    });
  }

  async #scanPods(api: Api, workloads: readonly ListedWorkload[]): Promise<void> {
    const secretsByPod = new Map(workloads.flatMap(({ pods }) => pods).map((pod) => [pod, this.#certificatesOf(pod)]));
    const withCertificates = [...secretsByPod].filter(([, secrets]) => secrets.length > 0);
    const findings = new Map<ListedPod, PodFinding[]>();
    await forEach(withCertificates, async ([pod, secrets]) => {
      const found = pod.isRunning
        ? await scanPod(api, pod, secrets)
        : secrets.flatMap((secret) => notRunning(secret, 'the pod is not running') ?? []);
      findings.set(
        pod,
        found.map((finding) => ({ ...finding, pod: pod.name })),
      );
      this.#show(`looked at ${findings.size} of ${withCertificates.length} pods`);
    });
    for (const workload of workloads) {
      const scanned = {
        workload,
        secrets: this.#certificatesOf(workload),
        podSecrets: workload.pods.flatMap((pod) => secretsByPod.get(pod) ?? []),
        pods: workload.pods.flatMap((pod) => findings.get(pod) ?? []),
      };
      const report = reportOn(this.#cluster.name, scanned, api.clock.now(), this.#query.expiring);
      if (report) this.workloads.push(report);
    }
  }
}

const secretKey = (podNamespace: string, use: SecretUse): string => `${use.namespace ?? podNamespace}/${use.secret}`;

const placeOf = ({ cluster, namespace, kind, name }: WorkloadReport): string =>
  `${cluster} ${namespace} ${kind} ${name}`;

export async function scan(query: ScanQuery, dependencies: FleetDependencies): Promise<ScanReport> {
  const clusters = await clustersOf(query, dependencies.environment);
  const showProgress = (): void =>
    dependencies.showProgress(scans.map(({ progress }, index) => `${clusters[index]?.name}: ${progress}`));
  const scans: ClusterScan[] = clusters.map((cluster) => new ClusterScan(cluster, query, showProgress));
  try {
    await Promise.all(scans.map((one) => one.run(dependencies)));
  } finally {
    dependencies.showProgress([]);
  }
  const workloads = scans.flatMap((one) => one.workloads);
  return {
    workloads: workloads.sort((one, other) => worstFirst(one, other) || placeOf(one).localeCompare(placeOf(other))),
    problems: scans.flatMap((one) => one.problems),
  };
}

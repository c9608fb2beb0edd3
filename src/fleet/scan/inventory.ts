// What there is to scan in one namespace, or in all: the workloads that use a Secret or certferry, and their pods.
import type { V1ObjectMeta, V1Pod, V1Service } from '@kubernetes/client-node';
import { wantsInjection } from '../../api/annotations.ts';
import { readInjectedPod, type InjectedPod } from '../../api/injected-pod.ts';
import { longRunning } from '../../api/pod-description.ts';
import { matchesSelector } from '../../kube/label-selector.ts';
import { within, type Fault } from '../../lib/errors.ts';
import { UNFINISHED_PODS, listObjects, type Api } from '../collect/api-request.ts';
import { keyOf, listWorkloads, type Workload, type WorkloadList } from '../collect/workloads.ts';
import { asAdmitted } from './advice.ts';
import { containerStarts, secretUsesOf, type ContainerStart, type SecretUse } from './secret-uses.ts';

export interface ListedPod {
  readonly namespace: string;
  readonly name: string;
  readonly isRunning: boolean;
  readonly startedAt: number;
  readonly containerStarts: ReadonlyMap<string, ContainerStart>;
  readonly uses: readonly SecretUse[];
  /** Those that it declares, and those that its Services send to. */
  readonly ports: readonly number[];
  /** The whole object, if it has a sidecar to ask. */
  readonly withSidecar?: V1Pod;
}

export interface ListedWorkload extends Workload {
  readonly uses: readonly SecretUse[];
  readonly pods: ListedPod[];
}

export interface Inventory {
  readonly workloads: readonly ListedWorkload[];
  /** What could not be listed, other than pods. */
  readonly failures: readonly Fault[];
}

type TargetPorts = (pod: V1ObjectMeta) => number[];

/** The injector will add certferry to the pods of an annotated template. */
const usesOf = (workload: Workload): SecretUse[] =>
  secretUsesOf(readInjectedPod(asAdmitted(workload, workload.template)));

const isAnnotated = ({ metadata }: V1Pod): boolean => wantsInjection(metadata?.annotations);

/** A target port that is a name is among the pod's declared ports. */
async function listTargetPorts(api: Api, namespace: string | undefined): Promise<TargetPorts> {
  const byNamespace = new Map<string | undefined, { selector: [string, string][]; ports: number[] }[]>();
  for await (const { items } of listObjects<V1Service>(api, { resource: 'services', namespace })) {
    for (const { metadata, spec } of items) {
      const selector = Object.entries(spec?.selector ?? {});
      const tcp = (spec?.ports ?? []).filter(({ protocol = 'TCP' }) => protocol === 'TCP');
      const ports = tcp.map(({ port, targetPort = port }) => targetPort).filter((port) => typeof port === 'number');
      if (selector.length === 0) continue;
      if (!byNamespace.has(metadata?.namespace)) byNamespace.set(metadata?.namespace, []);
      byNamespace.get(metadata?.namespace)?.push({ selector, ports });
    }
  }
  return (pod) =>
    (byNamespace.get(pod.namespace) ?? [])
      .filter(({ selector }) => selector.every(([label, value]) => pod.labels?.[label] === value))
      .flatMap(({ ports }) => ports);
}

function toListedPod(
  pod: V1Pod,
  described: InjectedPod,
  uses: readonly SecretUse[],
  targetPorts: TargetPorts,
): ListedPod {
  const { metadata = {}, status } = pod;
  const declared = longRunning(described.pod.application).flatMap(({ tcpPorts }) => tcpPorts);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    isRunning: status?.phase === 'Running',
    startedAt: new Date(status?.startTime ?? 0).getTime(),
    containerStarts: containerStarts(pod),
    uses,
    ports: [...new Set([...declared.map(({ containerPort }) => containerPort), ...targetPorts(metadata)])],
    withSidecar: described.own.some(({ role }) => role === 'sidecar') ? pod : undefined,
  };
}

/** Groups the pods under their workloads as the pages arrive. It keeps little of a pod, and nothing of most. */
class Grouping {
  readonly byKey = new Map<string, ListedWorkload>();
  readonly #list: WorkloadList;
  readonly #targetPorts: TargetPorts;
  readonly #templates: ReadonlyMap<string, Workload>;

  constructor(list: WorkloadList, targetPorts: TargetPorts) {
    this.#list = list;
    this.#targetPorts = targetPorts;
    this.#templates = new Map(list.workloads.map((workload) => [keyOf(workload), workload]));
  }

  addWorkload(workload: Workload): ListedWorkload {
    const listed = this.byKey.get(keyOf(workload)) ?? { ...workload, uses: usesOf(workload), pods: [] };
    this.byKey.set(keyOf(workload), listed);
    return listed;
  }

  addPod(pod: V1Pod): void {
    const described = readInjectedPod(pod);
    const uses = secretUsesOf(described);
    if (uses.length === 0 && !isAnnotated(pod)) return;
    const owner = this.#list.ownerOf(pod.metadata ?? {});
    // An operator's object has no template that certferry knows how to find, so its first pod stands for one.
    const workload = this.#templates.get(keyOf(owner)) ?? { ...owner, template: pod };
    this.addWorkload(workload).pods.push(toListedPod(pod, described, uses, this.#targetPorts));
  }
}

/** Throws if the pods cannot be listed. */
export async function takeInventory(api: Api, namespace: string | undefined, selector?: string): Promise<Inventory> {
  const failures: Fault[] = [];
  const withoutServices = (error: unknown): TargetPorts => {
    failures.push(within('cannot list the services', error));
    return () => [];
  };
  const [list, targetPorts] = await Promise.all([
    listWorkloads(api, namespace),
    listTargetPorts(api, namespace).catch(withoutServices),
  ]);
  const grouping = new Grouping(list, targetPorts);
  const pods = { resource: 'pods', namespace, labelSelector: selector, fieldSelector: UNFINISHED_PODS };
  for await (const { items } of listObjects<V1Pod>(api, pods)) for (const pod of items) grouping.addPod(pod);

  for (const workload of list.workloads) {
    const { template } = workload;
    const isChosen = selector === undefined || matchesSelector(selector, template.metadata?.labels ?? {});
    if (isChosen && (isAnnotated(template) || usesOf(workload).length > 0)) grouping.addWorkload(workload);
  }
  return { workloads: [...grouping.byKey.values()], failures: [...list.failures, ...failures] };
}

// The workloads of a cluster with their pod templates, whether or not they have a pod now.
import type { V1CronJob, V1Deployment, V1Job, V1ObjectMeta, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { within, type Fault } from '../../lib/errors.ts';
import { listObjects, type Api } from './api-request.ts';

export interface WorkloadName {
  readonly namespace: string;
  /** In lower case, as kubectl takes it: `deployment`, `cronjob`, `pod`, or the kind of an operator's object. */
  readonly kind: string;
  readonly name: string;
}

export interface Workload extends WorkloadName {
  /** A pod as the workload would make it, with the workload's own name and namespace. */
  readonly template: V1Pod;
  /** What made the workload, as KIND/NAME. It would undo an edit of the template. */
  readonly controller?: string;
}

export interface WorkloadList {
  readonly workloads: readonly Workload[];
  /** One for each kind that could not be listed. */
  readonly failures: readonly Fault[];
  /** The workload that a pod belongs to. A pod with no owner is its own. */
  ownerOf(pod: V1ObjectMeta): WorkloadName;
}

const KINDS = [
  { kind: 'deployment', apiVersion: 'apps/v1' },
  { kind: 'statefulset', apiVersion: 'apps/v1' },
  { kind: 'daemonset', apiVersion: 'apps/v1' },
  { kind: 'cronjob', apiVersion: 'batch/v1' },
  { kind: 'job', apiVersion: 'batch/v1' },
];

/** These name their ReplicaSets NAME-HASH, and give their pods the hash in a label. */
const HASH_LABELS = { deployment: 'pod-template-hash', rollout: 'rollouts-pod-template-hash' };

type WorkloadObject = V1Deployment | V1Job | V1CronJob;

export const keyOf = ({ namespace, kind, name }: WorkloadName): string => `${namespace}/${kind}/${name}`;

function controllerOf({ ownerReferences = [] }: V1ObjectMeta): Pick<V1OwnerReference, 'kind' | 'name'> | undefined {
  const owner = ownerReferences.find(({ controller }) => controller);
  return owner && { kind: owner.kind.toLowerCase(), name: owner.name };
}

const hasFinished = ({ status }: WorkloadObject): boolean =>
  (status as V1Job['status'])?.conditions?.some(
    (condition) => ['Complete', 'Failed'].includes(condition.type) && condition.status === 'True',
  ) ?? false;

function toWorkload(kind: string, { metadata = {}, spec }: WorkloadObject): Workload {
  const { namespace = '', name = '' } = metadata;
  const template = spec && 'jobTemplate' in spec ? spec.jobTemplate.spec?.template : spec?.template;
  const controller = controllerOf(metadata);
  return {
    namespace,
    kind,
    name,
    template: { metadata: { ...template?.metadata, namespace, name }, spec: template?.spec },
    controller: controller && `${controller.kind}/${controller.name}`,
  };
}

function directOwnerOf(pod: V1ObjectMeta): WorkloadName {
  const { namespace = '', name = '', labels = {} } = pod;
  const owner = controllerOf(pod);
  // A static pod belongs to its node.
  if (!owner || owner.kind === 'node') return { namespace, kind: 'pod', name };
  for (const [kind, label] of Object.entries(HASH_LABELS)) {
    const suffix = `-${labels[label]}`;
    if (owner.kind === 'replicaset' && owner.name.endsWith(suffix))
      return { namespace, kind, name: owner.name.slice(0, -suffix.length) };
  }
  return { namespace, ...owner };
}

/** No namespace means all of them. A kind that cannot be listed costs only that kind. */
export async function listWorkloads(api: Api, namespace: string | undefined): Promise<WorkloadList> {
  const workloads: Workload[] = [];
  const failures: Fault[] = [];
  const cronJobsByJob = new Map<string, WorkloadName>();

  async function listKind({ kind, apiVersion }: (typeof KINDS)[number]): Promise<void> {
    for await (const { items } of listObjects<WorkloadObject>(api, { apiVersion, resource: `${kind}s`, namespace })) {
      for (const object of items) {
        const workload = toWorkload(kind, object);
        const controller = controllerOf(object.metadata ?? {});
        if (kind === 'job' && controller?.kind === 'cronjob')
          cronJobsByJob.set(keyOf(workload), { namespace: workload.namespace, ...controller });
        else if (kind !== 'job' || !hasFinished(object)) workloads.push(workload);
      }
    }
  }

  await Promise.all(
    KINDS.map((one) => listKind(one).catch((error) => failures.push(within(`cannot list the ${one.kind}s`, error)))),
  );
  const ownerOf = (pod: V1ObjectMeta): WorkloadName => {
    const owner = directOwnerOf(pod);
    return cronJobsByJob.get(keyOf(owner)) ?? owner;
  };
  return { workloads, failures, ownerOf };
}

// The workloads that ROLLOUT can roll, and which of them an object belongs to.

/** Each kind's API group and version. Its resource is its name with an "s". `rollout` is Argo's. */
export const WORKLOAD_KINDS = {
  deployment: { group: 'apps', version: 'v1' },
  statefulset: { group: 'apps', version: 'v1' },
  daemonset: { group: 'apps', version: 'v1' },
  rollout: { group: 'argoproj.io', version: 'v1alpha1' },
} as const;

export interface Workload {
  readonly kind: keyof typeof WORKLOAD_KINDS;
  readonly name: string;
}

interface ObjectReference {
  readonly apiVersion?: unknown;
  readonly kind?: unknown;
  readonly name?: unknown;
}

export interface OwnedObject extends Omit<ObjectReference, 'name'> {
  readonly metadata?: { readonly name?: unknown; readonly labels?: unknown; readonly ownerReferences?: unknown };
}

/** Each of these names its ReplicaSets after itself and the hash in this label of their pods. */
const HASH_LABELS = [
  ['rollout', 'rollouts-pod-template-hash'],
  ['deployment', 'pod-template-hash'],
] as const;

/** The group counts, since other projects have a StatefulSet and a Rollout of their own. */
export function asWorkload({ apiVersion, kind, name }: ObjectReference): Workload | undefined {
  const found = Object.entries(WORKLOAD_KINDS).find(
    ([known, { group }]) => known === String(kind).toLowerCase() && String(apiVersion).startsWith(`${group}/`),
  );
  return found && typeof name === 'string' && name ? { kind: found[0] as Workload['kind'], name } : undefined;
}

/** The object itself if it is a workload, or else the one that owns it. It takes no request beyond the object. */
export function workloadOf(object: OwnedObject): Workload | undefined {
  const { name, labels, ownerReferences } = object.metadata ?? {};
  const owners = (Array.isArray(ownerReferences) ? ownerReferences : []) as (ObjectReference & {
    controller?: unknown;
  })[];
  const owner = owners.find((candidate) => candidate?.controller === true) ?? {};
  const direct = asWorkload({ ...object, name }) ?? asWorkload(owner);
  if (direct || owner.kind !== 'ReplicaSet' || typeof owner.name !== 'string') return direct;
  for (const [kind, label] of HASH_LABELS) {
    const hash = (labels as Record<string, unknown> | undefined)?.[label];
    if (typeof hash === 'string' && owner.name.endsWith(`-${hash}`))
      return { kind, name: owner.name.slice(0, -hash.length - 1) };
  }
  return undefined;
}

export const NO_WORKLOAD =
  '"self" needs a pod of a Deployment, StatefulSet, DaemonSet or Argo Rollout. Use a restart signal, or write KIND/NAME';

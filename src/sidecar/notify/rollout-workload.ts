// The workload of ROLLOUT, as the API server has it.
import {
  NO_WORKLOAD,
  WORKLOAD_KINDS,
  asWorkload,
  workloadOf,
  type OwnedObject,
  type Workload,
} from '../../config/workload.ts';
import type { Connection } from '../../kube/connection.ts';
import { call, hasStatus } from '../../kube/request.ts';
import { Fault, within } from '../../lib/errors.ts';
import type { PodIdentity } from '../../lib/pod-identity.ts';

export interface WorkloadObject {
  readonly metadata?: { readonly resourceVersion?: string };
  readonly spec?: {
    readonly paused?: boolean;
    readonly updateStrategy?: { readonly type?: string; readonly rollingUpdate?: { readonly partition?: number } };
    readonly template?: { readonly metadata?: { readonly annotations?: Record<string, string> } };
    /** An Argo Rollout may take its template from a Deployment. */
    readonly workloadRef?: { readonly apiVersion?: string; readonly kind?: string; readonly name?: string };
  };
  readonly status?: { readonly abort?: boolean };
}

export interface FoundWorkload {
  /** What replaces the pods. */
  readonly controller: WorkloadObject;
  /** What holds their template, which is nearly always the same object. */
  readonly holder: WorkloadObject;
  readonly holderName: Workload;
}

export function pathOf({ namespace }: Connection, { kind, name }: Workload): string {
  const { group, version } = WORKLOAD_KINDS[kind];
  return `/apis/${group}/${version}/namespaces/${namespace}/${kind}s/${name}`;
}

export function explained(error: unknown): never {
  if (hasStatus(error, 409))
    throw new Fault('waiting', 'it was changed meanwhile, probably by another replica', 'AwaitingReplacement');
  if (hasStatus(error, 404))
    throw new Fault('failed', "it does not exist in the pod's namespace. Check ROLLOUT", 'WorkloadNotFound');
  if (hasStatus(error, 403))
    throw new Fault(
      'failed',
      `${error.caller} may not change it. Grant get and patch on that name`,
      'RolloutForbidden',
    );
  throw error;
}

/** Injection writes the name in place of `self`, which spares the pod this request and the right to make it. */
export async function ownerOf(connection: Connection, { name }: PodIdentity, signal: AbortSignal): Promise<Workload> {
  if (!name) throw new Fault('failed', 'add the variable POD_NAME, from metadata.name', 'WorkloadNotFound');
  const path = `/api/v1/namespaces/${connection.namespace}/pods/${encodeURIComponent(name)}`;
  const pod = await call<OwnedObject>(connection, { path, signal }).catch((error: unknown) => {
    if (hasStatus(error, 404)) throw new Fault('failed', `there is no pod ${name}. Check POD_NAME`, 'WorkloadNotFound');
    if (!hasStatus(error, 403)) throw error;
    const fix = 'Grant get on pods, or write KIND/NAME in place of "self"';
    throw new Fault('failed', `${error.caller} may not read its own pod. ${fix}`, 'RolloutForbidden');
  });
  const owner = workloadOf(pod);
  if (!owner) throw new Fault('failed', NO_WORKLOAD, 'WorkloadNotFound');
  return owner;
}

export async function findWorkload(
  connection: Connection,
  workload: Workload,
  signal: AbortSignal,
): Promise<FoundWorkload> {
  const read = (which: Workload): Promise<WorkloadObject> =>
    call<WorkloadObject>(connection, { path: pathOf(connection, which), signal }).catch(explained);
  const controller = await read(workload);
  const { workloadRef } = controller.spec ?? {};
  if (!workloadRef) return { controller, holder: controller, holderName: workload };
  const holderName = asWorkload(workloadRef);
  if (!holderName)
    throw new Fault('failed', 'its workloadRef names no Deployment, so there is none to change', 'WorkloadNotFound');
  const holder = await read(holderName).catch((error: unknown) => {
    throw within(`its template is in ${holderName.kind}/${holderName.name}`, error);
  });
  return { controller, holder, holderName };
}

export function whyItStandsStill({ spec, status }: WorkloadObject, { name = '' }: PodIdentity): string | undefined {
  if (spec?.paused) return 'it is paused';
  if (status?.abort) return 'its update was aborted';
  if (spec?.updateStrategy?.type === 'OnDelete') return 'its update strategy is OnDelete';
  const ordinal = Number(/-(\d+)$/.exec(name)?.[1]);
  return ordinal < (spec?.updateStrategy?.rollingUpdate?.partition ?? 0)
    ? 'its partition leaves this pod out'
    : undefined;
}

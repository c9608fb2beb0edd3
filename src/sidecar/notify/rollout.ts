// ROLLOUT: has the workload replace its pods, once for each change however many replicas ask.
import { ROLLOUT_ANNOTATION } from '../../config/spec.ts';
import {
  NO_WORKLOAD,
  WORKLOAD_KINDS,
  asWorkload,
  workloadOf,
  type OwnedObject,
  type Workload,
} from '../../config/workload.ts';
import { checkAccess } from '../../kube/access.ts';
import { withConnection, type Connection } from '../../kube/connection.ts';
import { call, garbled, hasStatus } from '../../kube/request.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault, within } from '../../lib/errors.ts';
import { podIdentity, type PodIdentity } from '../../lib/pod-identity.ts';
import type { Environment } from '../../lib/runtime.ts';
import { REPLACEMENT, UNNEEDED, type Notifier } from './notifier.ts';

/** The fields that matter of a Deployment, a StatefulSet, a DaemonSet or an Argo Rollout. */
interface WorkloadObject {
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

interface FoundWorkload {
  /** What replaces the pods. */
  readonly controller: WorkloadObject;
  /** What holds their template, which is nearly always the same object. */
  readonly templateObject: WorkloadObject;
  readonly templateOwner: Workload;
}

function pathOf({ namespace }: Connection, { kind, name }: Workload): string {
  const { group, version } = WORKLOAD_KINDS[kind];
  return `/apis/${group}/${version}/namespaces/${namespace}/${kind}s/${name}`;
}

function rethrowExplained(error: unknown): never {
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
async function ownerOf(connection: Connection, { name }: PodIdentity, signal: AbortSignal): Promise<Workload> {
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

async function findWorkload(connection: Connection, workload: Workload, signal: AbortSignal): Promise<FoundWorkload> {
  const read = (which: Workload): Promise<WorkloadObject> =>
    call<WorkloadObject>(connection, { path: pathOf(connection, which), signal }).catch(rethrowExplained);
  const controller = await read(workload);
  const { workloadRef } = controller.spec ?? {};
  if (!workloadRef) return { controller, templateObject: controller, templateOwner: workload };
  const templateOwner = asWorkload(workloadRef);
  if (!templateOwner)
    throw new Fault('failed', 'its workloadRef names no Deployment, so there is none to change', 'WorkloadNotFound');
  const templateObject = await read(templateOwner).catch((error: unknown) => {
    throw within(`its template is in ${templateOwner.kind}/${templateOwner.name}`, error);
  });
  return { controller, templateObject, templateOwner };
}

function rolloutBlocker({ spec, status }: WorkloadObject, { name = '' }: PodIdentity): string | undefined {
  if (spec?.paused) return 'it is paused';
  if (status?.abort) return 'its update was aborted';
  if (spec?.updateStrategy?.type === 'OnDelete') return 'its update strategy is OnDelete';
  const ordinal = Number(/-(\d+)$/.exec(name)?.[1]);
  return ordinal < (spec?.updateStrategy?.rollingUpdate?.partition ?? 0)
    ? 'its partition leaves this pod out'
    : undefined;
}

/**
 * Changes an annotation of the pod template, but only while it still has the value that this pod was made with.
 * The version in the patch makes that check and the write one step, so of any number of replicas one succeeds.
 */
async function startRollout(
  connection: Connection,
  { templateObject, templateOwner }: FoundWorkload,
  ownRolledAt: string,
  signal: AbortSignal,
): Promise<void> {
  const { metadata, spec } = templateObject;
  if (!metadata?.resourceVersion || !spec?.template) throw garbled();
  if ((spec.template.metadata?.annotations?.[ROLLOUT_ANNOTATION] ?? '') !== ownRolledAt) return;
  const template = { metadata: { annotations: { [ROLLOUT_ANNOTATION]: new Date().toISOString() } } };
  await call(connection, {
    method: 'PATCH',
    patchType: 'merge',
    path: pathOf(connection, templateOwner),
    query: { fieldManager: 'certferry' },
    body: { metadata: { resourceVersion: metadata.resourceVersion }, spec: { template } },
    signal,
  }).catch(rethrowExplained);
}

function checkMayPatch(connection: Connection, { kind, name }: Workload, signal: AbortSignal): Promise<Finding> {
  const target = { group: WORKLOAD_KINDS[kind].group, resource: `${kind}s`, namespace: connection.namespace, name };
  return checkAccess(connection, target, ['get', 'patch'], signal);
}

export function rolloutNotifier(given: Workload | 'self', environment: Environment): Notifier {
  const label = `a rollout of ${given === 'self' ? "the pod's workload" : `${given.kind}/${given.name}`}`;
  const pod = podIdentity(environment);
  const resolveWorkload = async (connection: Connection, signal: AbortSignal): Promise<Workload> =>
    given === 'self' ? ownerOf(connection, pod, signal) : given;
  const find = async (connection: Connection, signal: AbortSignal): Promise<FoundWorkload> =>
    findWorkload(connection, await resolveWorkload(connection, signal), signal);
  const requestRollout = (signal: AbortSignal): Promise<WorkloadObject> =>
    withConnection(environment, async (connection) => {
      const found = await find(connection, signal);
      await startRollout(connection, found, pod.rolledAt ?? '', signal);
      return found.controller;
    });

  return {
    kind: 'rollout',
    key: label,
    target: label,
    repeatable: false,
    async deliver({ first }, signal) {
      // Otherwise each new pod would start the next rollout.
      if (first === 'early') return UNNEEDED;
      if (first)
        throw new Fault(
          'waiting',
          'these first files may have come after the application started. Delete the pod, and make the bundle required',
          'ArrivedAfterStart',
        );
      await requestRollout(signal);
      return { sent: true, receipt: REPLACEMENT };
    },
    async confirm(receipt, signal) {
      if (receipt === REPLACEMENT) {
        // It asks again each time, since a GitOps tool may have put the annotation back.
        const blocker = rolloutBlocker(await requestRollout(signal), pod);
        if (blocker)
          throw new Fault(
            'failed',
            `${blocker}, so it will not roll by itself. Resume it, or delete this pod`,
            'RolloutPaused',
          );
        throw new Fault('failed', 'this pod keeps its old values until the rollout replaces it', 'AwaitingReplacement');
      }
      await withConnection(environment, async (connection) => {
        const { templateOwner } = await find(connection, signal);
        const { result, detail } = await checkMayPatch(connection, templateOwner, signal);
        if (result === 'fail') throw new Fault('failed', detail, 'RolloutForbidden');
      });
    },
    check: (signal) =>
      withConnection(environment, async (connection) => {
        const workload = await resolveWorkload(connection, signal);
        // Only an Argo Rollout can have its template elsewhere. The others need not exist yet.
        const found = workload.kind === 'rollout' ? await findWorkload(connection, workload, signal) : undefined;
        return [await checkMayPatch(connection, found?.templateOwner ?? workload, signal)];
      }),
  };
}

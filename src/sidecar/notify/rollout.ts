import { ROLLOUT_ANNOTATION } from '../../config/spec.ts';
import { WORKLOAD_KINDS, type Workload } from '../../config/workload.ts';
import { checkAccess } from '../../kube/access.ts';
import { withConnection, type Connection } from '../../kube/connection.ts';
import { call, garbled } from '../../kube/request.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { podIdentity } from '../../lib/pod-identity.ts';
import type { Environment } from '../../lib/runtime.ts';
import { REPLACEMENT, UNNEEDED, type Notifier } from './notifier.ts';
import {
  explained,
  findWorkload,
  ownerOf,
  pathOf,
  whyItStandsStill,
  type FoundWorkload,
  type WorkloadObject,
} from './rollout-workload.ts';

/**
 * Changes an annotation of the pod template, but only while it still has the value that this pod was made with.
 * The version in the patch makes that check and the write one step, so of any number of replicas one succeeds.
 */
async function roll(
  connection: Connection,
  { holder, holderName }: FoundWorkload,
  ownMark: string,
  signal: AbortSignal,
): Promise<void> {
  const { metadata, spec } = holder;
  if (!metadata?.resourceVersion || !spec?.template) throw garbled();
  if ((spec.template.metadata?.annotations?.[ROLLOUT_ANNOTATION] ?? '') !== ownMark) return;
  const template = { metadata: { annotations: { [ROLLOUT_ANNOTATION]: new Date().toISOString() } } };
  await call(connection, {
    method: 'PATCH',
    patchType: 'merge',
    path: pathOf(connection, holderName),
    query: { fieldManager: 'certferry' },
    body: { metadata: { resourceVersion: metadata.resourceVersion }, spec: { template } },
    signal,
  }).catch(explained);
}

function access(connection: Connection, { kind, name }: Workload, signal: AbortSignal): Promise<Finding> {
  const target = { group: WORKLOAD_KINDS[kind].group, resource: `${kind}s`, namespace: connection.namespace, name };
  return checkAccess(connection, target, ['get', 'patch'], signal);
}

export function rolloutNotifier(given: Workload | 'self', environment: Environment): Notifier {
  const label = `a rollout of ${given === 'self' ? "the pod's workload" : `${given.kind}/${given.name}`}`;
  const pod = podIdentity(environment);
  const named = async (connection: Connection, signal: AbortSignal): Promise<Workload> =>
    given === 'self' ? ownerOf(connection, pod, signal) : given;
  const find = async (connection: Connection, signal: AbortSignal): Promise<FoundWorkload> =>
    findWorkload(connection, await named(connection, signal), signal);
  const ask = (signal: AbortSignal): Promise<WorkloadObject> =>
    withConnection(environment, async (connection) => {
      const found = await find(connection, signal);
      await roll(connection, found, pod.rolledAt ?? '', signal);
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
      await ask(signal);
      return { sent: true, receipt: REPLACEMENT };
    },
    async confirm(receipt, signal) {
      if (receipt === REPLACEMENT) {
        // It asks again each time, since a GitOps tool may have put the annotation back.
        const obstacle = whyItStandsStill(await ask(signal), pod);
        if (obstacle)
          throw new Fault(
            'failed',
            `${obstacle}, so it will not roll by itself. Resume it, or delete this pod`,
            'RolloutPaused',
          );
        throw new Fault('failed', 'this pod keeps its old values until the rollout replaces it', 'AwaitingReplacement');
      }
      await withConnection(environment, async (connection) => {
        const { holderName } = await find(connection, signal);
        const { result, detail } = await access(connection, holderName, signal);
        if (result === 'fail') throw new Fault('failed', detail, 'RolloutForbidden');
      });
    },
    check: (signal) =>
      withConnection(environment, async (connection) => {
        const workload = await named(connection, signal);
        // Only an Argo Rollout can have its template elsewhere. The others need not exist yet.
        const found = workload.kind === 'rollout' ? await findWorkload(connection, workload, signal) : undefined;
        return [await access(connection, found?.holderName ?? workload, signal)];
      }),
  };
}

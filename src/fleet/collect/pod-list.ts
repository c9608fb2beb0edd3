// Lists the pods that a query chooses.
import type { V1Pod } from '@kubernetes/client-node';
import { UNSEEN_SIDECAR, sourcesOf, toPod, type Pod } from '../judge/listed-pod.ts';
import type { ListedPod } from '../judge/observation.ts';
import { inContext, usesOrigin, type UsedOrigin } from '../judge/pod-uses.ts';
import { UNFINISHED_PODS, listObjects, type Api } from './api-request.ts';

export interface PodChoice {
  readonly selector?: string;
  readonly used: readonly UsedOrigin[];
  /** The exit code speaks for every pod, so one that keeps its first files must count. */
  readonly isGate: boolean;
}

export interface PodList {
  readonly pods: readonly Pod[];
  /** The pods that were left out because they have only certferry's init container. */
  readonly initOnly: readonly Pod[];
  /** How many were left out because they have nothing to do with certferry. */
  readonly withoutCertferry: number;
}

function mayUse(object: V1Pod, used: readonly UsedOrigin[]): boolean {
  const sources = sourcesOf(object);
  return used.some((origin) => usesOrigin(sources, origin) !== 'no');
}

function withSharedPorts(listed: ListedPod, onNode: readonly ListedPod[]): ListedPod {
  const portsOf = ({ pod }: ListedPod): number[] =>
    (pod.sidecars.length > 0 ? pod.sidecars : [UNSEEN_SIDECAR]).map(({ port }) => port);
  const others = onNode.filter((other) => other !== listed).flatMap(portsOf);
  return { ...listed, sharedPorts: portsOf(listed).filter((port) => others.includes(port)) };
}

/**
 * The pods that match and use what is named, or with neither flag those that have, or should have, a sidecar.
 * Each goes to `onPod` as early as it can, so that pods are asked while later pages are read.
 */
export async function listPods(
  api: Api,
  namespace: string | undefined,
  choice: PodChoice,
  onPod: (listed: ListedPod) => void,
): Promise<PodList> {
  const contextNamespace = api.connection.namespace;
  const used = choice.used.map((origin) => inContext(origin, contextNamespace));
  const isNamed = Boolean(choice.selector) || used.length > 0;
  const pods: Pod[] = [];
  const initOnly: Pod[] = [];
  let withoutCertferry = 0;
  const onNodes = new Map<string, ListedPod[]>();
  let listedAt: number | undefined;
  const wanted = { resource: 'pods', namespace, labelSelector: choice.selector, fieldSelector: UNFINISHED_PODS };
  for await (const page of listObjects<V1Pod>(api, wanted)) {
    // Every page shows the cluster as it was at the first.
    listedAt ??= page.date ?? api.clock.now();
    for (const object of page.items) {
      if (used.length > 0 && !mayUse(object, used)) continue;
      const pod = toPod(object);
      if (!isNamed && pod.sidecars.length === 0 && !pod.lacksSidecar) withoutCertferry++;
      else if (!isNamed && pod.lacksSidecar === 'init-only' && !choice.isGate) initOnly.push(pod);
      else {
        pods.push(pod);
        const listed = { pod, listedAt, contextNamespace };
        if (pod.sharedNode) onNodes.set(pod.sharedNode, [...(onNodes.get(pod.sharedNode) ?? []), listed]);
        else onPod(listed);
      }
    }
  }
  for (const onNode of onNodes.values()) for (const listed of onNode) onPod(withSharedPorts(listed, onNode));
  return { pods, initOnly, withoutCertferry };
}

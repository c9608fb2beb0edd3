// Lists the pods that a query chooses.
import { sourcesOf, toPod, type Pod, type PodObject } from '../judge/listed-pod.ts';
import type { ListedPod } from '../judge/observation.ts';
import { usesOrigin, type UsedOrigin } from '../judge/pod-uses.ts';
import { UNSEEN_SIDECAR } from '../judge/sidecar-spec.ts';
import { UNFINISHED_PODS, listObjects, type Api } from './api-request.ts';

export interface PodList {
  readonly pods: readonly Pod[];
  /** With no selector: the pods that were left out because they have only certferry's init container. */
  readonly initOnly: readonly Pod[];
}

export interface PodChoice {
  readonly selector?: string;
  readonly used: readonly UsedOrigin[];
  readonly strict?: boolean;
}

function mayUse(object: PodObject, used: readonly UsedOrigin[]): boolean {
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
  { selector, used, strict }: PodChoice,
  onPod: (listed: ListedPod) => void,
): Promise<PodList> {
  const pods: Pod[] = [];
  const initOnly: Pod[] = [];
  const onNodes = new Map<string, ListedPod[]>();
  const isNamed = Boolean(selector) || used.length > 0;
  let listedAt: number | undefined;
  const wanted = { resource: 'pods', namespace, labelSelector: selector, fieldSelector: UNFINISHED_PODS };
  for await (const page of listObjects<PodObject>(api, wanted)) {
    // Every page shows the cluster as it was at the first.
    listedAt ??= page.date ?? api.clock.now();
    for (const object of page.items) {
      if (used.length > 0 && !mayUse(object, used)) continue;
      const pod = toPod(object);
      if (!isNamed && pod.sidecars.length === 0 && !pod.lacksSidecar) continue;
      if (!isNamed && pod.lacksSidecar === 'init-only' && !strict) {
        initOnly.push(pod);
        continue;
      }
      pods.push(pod);
      if (pod.sharedNode) onNodes.set(pod.sharedNode, [...(onNodes.get(pod.sharedNode) ?? []), { pod, listedAt }]);
      else onPod({ pod, listedAt });
    }
  }
  for (const onNode of onNodes.values()) for (const listed of onNode) onPod(withSharedPorts(listed, onNode));
  return { pods, initOnly };
}

// Which injected pods get which Secrets and ConfigMaps through the kubelet, and which of them have a change to fetch.
//
// A change is known by the resourceVersion that it gave its object, and that is the value of the pod's annotation.
// Versions grow with time, so a pod whose annotation is at least as new was annotated after the change, by whichever
// replica. It needs no second write.
import type { V1Pod, V1Volume } from '@kubernetes/client-node';
import { MOUNTS_VERSION_ANNOTATION } from '../../api/annotations.ts';
import { recordOf } from '../../api/injected-pod.ts';
import { isUnder } from '../../api/pod-description.ts';
import type { KubeObject } from '../../kube/watch.ts';
import { ADOPTED_FOLDER } from '../plan/adoption.ts';
import { TOKEN_PATH, containersOf } from '../pod-spec.ts';

/** The sidecar reads no source from these mounts. */
const UNREAD_FOLDERS = [TOKEN_PATH, ADOPTED_FOLDER];

export type SourceResource = 'secrets' | 'configmaps';

export interface MountingPod {
  readonly namespace: string;
  readonly name: string;
  /** What its sidecar mounts, by `sourceKey`. */
  readonly sources: readonly string[];
  /** The pod's own resourceVersion. */
  version: string;
  /** The change that its annotation names. */
  annotated?: string;
  /** The newest change to any of its sources that is not yet dealt with. */
  wanted?: string;
}

/** A resourceVersion is a decimal number of any length. */
export const isNewer = (version: string, than = ''): boolean =>
  version.length === than.length ? version > than : version.length > than.length;

export const needsWrite = ({ wanted, annotated }: MountingPod): boolean =>
  wanted !== undefined && isNewer(wanted, annotated);

const sourceKey = (namespace: string, resource: SourceResource, name = ''): string =>
  `${namespace}/${resource}/${name}`;

function sourcesIn({ secret, configMap, projected }: V1Volume, namespace: string): string[] {
  const parts = projected?.sources ?? [{ secret: secret && { name: secret.secretName }, configMap }];
  return parts.flatMap((part) => [
    ...(part.secret ? [sourceKey(namespace, 'secrets', part.secret.name)] : []),
    ...(part.configMap ? [sourceKey(namespace, 'configmaps', part.configMap.name)] : []),
  ]);
}

/** There are none for a pod whose sidecar reads through the API, or that has no sidecar to read again. */
function mountedSourcesOf({ metadata, spec }: V1Pod): string[] {
  const record = recordOf({ metadata, spec });
  if (!spec || !record || record.mode === 'init') return [];
  const mounts = containersOf(spec).find(({ name }) => name === record.container)?.volumeMounts ?? [];
  const read = mounts.filter(({ mountPath }) => !UNREAD_FOLDERS.some((folder) => isUnder(mountPath, folder)));
  const names = new Set(read.map(({ name }) => name));
  const volumes = (spec.volumes ?? []).filter(({ name }) => names.has(name));
  return volumes.flatMap((volume) => sourcesIn(volume, metadata?.namespace ?? ''));
}

/** Takes the pod's metadata, from a watch or from the reply to a write, whichever is newer. */
export function updateMetadata(pod: MountingPod, object: KubeObject): void {
  const { resourceVersion } = object.metadata;
  if (isNewer(pod.version, resourceVersion)) return;
  const annotated = (object as V1Pod).metadata?.annotations?.[MOUNTS_VERSION_ANNOTATION] ?? '';
  pod.version = resourceVersion;
  // A value from the future was copied from another cluster, as by a restore, and would hide every change.
  pod.annotated = /^\d+$/.test(annotated) && !isNewer(annotated, resourceVersion) ? annotated : undefined;
}

/** The mounting pods of one namespace, or of all. It keeps a few names for each, and nothing of a Secret. */
export class MountingPods {
  readonly #byUid = new Map<string, MountingPod>();
  readonly #bySource = new Map<string, Set<MountingPod>>();
  readonly #onDue: (pod: MountingPod) => void;

  /** `onDue` hears of a pod that needs a write: after a change, and again whenever that pod changes. */
  constructor(onDue: (pod: MountingPod) => void) {
    this.#onDue = onDue;
  }

  get size(): number {
    return this.#byUid.size;
  }

  podChanged(object: KubeObject): void {
    const pod = this.#byUid.get(uidOf(object)) ?? this.#add(object);
    if (!pod) return;
    updateMetadata(pod, object);
    if (needsWrite(pod)) this.#onDue(pod);
  }

  podDeleted(object: KubeObject): void {
    this.#remove(uidOf(object));
  }

  /** The pods that were known go on being served while the list is read. */
  async replaceAll(objects: AsyncIterable<KubeObject>): Promise<void> {
    const gone = new Set(this.#byUid.keys());
    for await (const object of objects) {
      gone.delete(uidOf(object));
      this.podChanged(object);
    }
    for (const uid of gone) this.#remove(uid);
  }

  /** The object was created, changed or deleted. */
  sourceChanged(resource: SourceResource, { metadata }: KubeObject): void {
    const { namespace = '', name, resourceVersion } = metadata;
    for (const pod of this.#bySource.get(sourceKey(namespace, resource, name)) ?? []) {
      if (isNewer(resourceVersion, pod.wanted)) pod.wanted = resourceVersion;
      if (needsWrite(pod)) this.#onDue(pod);
    }
  }

  #add(object: KubeObject): MountingPod | undefined {
    const sources = mountedSourcesOf(object);
    if (sources.length === 0) return undefined;
    const { namespace = '', name = '', resourceVersion } = object.metadata;
    const pod: MountingPod = { namespace, name, sources, version: resourceVersion };
    this.#byUid.set(uidOf(object), pod);
    for (const key of sources) this.#bySource.set(key, (this.#bySource.get(key) ?? new Set()).add(pod));
    return pod;
  }

  #remove(uid: string): void {
    const pod = this.#byUid.get(uid);
    if (!pod) return;
    this.#byUid.delete(uid);
    pod.wanted = undefined;
    for (const key of pod.sources) {
      const pods = this.#bySource.get(key);
      pods?.delete(pod);
      if (pods?.size === 0) this.#bySource.delete(key);
    }
  }
}

const uidOf = (object: KubeObject): string => (object as V1Pod).metadata?.uid ?? '';

// How the containers of a pod get Secrets, and what a scan keeps of a pod.
import type { V1Container, V1KeyToPath, V1Pod, V1PodSpec, V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import type { InjectedPod, OwnContainer } from '../../api/injected-pod.ts';
import { isWritable, longRunning, type PodContainer, type PodDescription } from '../../api/pod-description.ts';

/** A `volume` follows its Secret, and so does `certferry`. The others keep the value that the container started with. */
export type Delivery = 'volume' | 'certferry' | 'subPath' | 'copy' | 'variable';

export interface SecretUse {
  readonly secret: string;
  /** Unset, it is the pod's own. Only certferry can read from another. */
  readonly namespace?: string;
  /** The fields that the container gets. Unset, it gets all. */
  readonly fields?: readonly string[];
  /** For a `copy`, the init container that makes it. */
  readonly container: string;
  readonly delivery: Delivery;
  readonly volume?: string;
}

function secretsIn({ secret, projected }: V1Volume): { name?: string; items?: V1KeyToPath[] }[] {
  if (secret) return [{ name: secret.secretName, items: secret.items }];
  return (projected?.sources ?? []).flatMap((source) => source.secret ?? []);
}

/** The fields that a mount shows, if not all. With no `items`, each field's path is its name. */
function fieldsShown(items: readonly V1KeyToPath[] = [], { subPath }: V1VolumeMount): string[] | undefined {
  if (items.length === 0) return subPath ? [subPath] : undefined;
  return items.filter(({ path }) => !subPath || `${path}/`.startsWith(`${subPath}/`)).map(({ key }) => key);
}

function mountedUses({ name: container, volumeMounts = [] }: V1Container, { volumes = [] }: V1PodSpec): SecretUse[] {
  return volumeMounts.flatMap((mount) => {
    const delivery = mount.subPath || mount.subPathExpr ? 'subPath' : 'volume';
    const secrets = volumes.filter(({ name }) => name === mount.name).flatMap(secretsIn);
    return secrets.flatMap(({ name: secret, items }) =>
      secret ? { secret, fields: fieldsShown(items, mount), container, delivery, volume: mount.name } : [],
    );
  });
}

function variableUses({ name: container, env = [], envFrom = [] }: V1Container): SecretUse[] {
  const single = env.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? []);
  const whole = envFrom.flatMap(({ secretRef }) => secretRef ?? []);
  return [...single.map(({ name, key }) => ({ name, fields: [key] })), ...whole].flatMap(({ name, ...rest }) =>
    name ? { secret: name, fields: 'fields' in rest ? rest.fields : undefined, container, delivery: 'variable' } : [],
  );
}

/** Whether an init container can leave files for the application. */
function sharesWritableVolume(initContainer: PodContainer, { containers, spec }: PodDescription): boolean {
  const mounts = (container: PodContainer, volume: V1Volume): boolean =>
    container.mounts.some(({ name }) => name === volume.name);
  return (spec.volumes ?? []).some(
    (volume) =>
      isWritable(volume) && mounts(initContainer, volume) && longRunning(containers).some((one) => mounts(one, volume)),
  );
}

/** What one of certferry's containers reads, from the API or from a mount. */
function certferryUses({ container, origins, role }: OwnContainer, spec: V1PodSpec): SecretUse[] {
  const delivery = role === 'sidecar' ? 'certferry' : 'copy';
  const read = origins.flatMap((origin) =>
    origin.kind === 'secret' ? { secret: origin.name, namespace: origin.namespace, container: container.name } : [],
  );
  return [...read, ...mountedUses(container.spec, spec)].map((use) => ({ ...use, delivery }));
}

export function secretUsesOf({ pod, own, companions }: InjectedPod): SecretUse[] {
  const ours = [...own.map(({ container }) => container), ...companions];
  const application = pod.containers.filter((container) => !ours.includes(container));
  const usesOf = ({ spec }: PodContainer): SecretUse[] => [...mountedUses(spec, pod.spec), ...variableUses(spec)];
  const direct = [...longRunning(application).flatMap(usesOf), ...own.flatMap((one) => certferryUses(one, pod.spec))];
  const copies = application
    .filter((container) => !container.isLongRunning && sharesWritableVolume(container, pod))
    .flatMap(usesOf)
    .filter(({ secret }) => !direct.some((use) => use.secret === secret))
    .map((use) => ({ ...use, delivery: 'copy' as const }));
  return [...direct, ...copies];
}

export interface ContainerStart {
  readonly at: number;
  readonly isRestart: boolean;
}

/** When each container last started. The kubelet gives whole seconds. */
export function containerStarts({ status }: V1Pod): Map<string, ContainerStart> {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return new Map(
    statuses.flatMap(({ name, state, restartCount }) => {
      const startedAt = (state?.running ?? state?.terminated)?.startedAt;
      return startedAt ? [[name, { at: new Date(startedAt).getTime(), isRestart: restartCount > 0 }]] : [];
    }),
  );
}

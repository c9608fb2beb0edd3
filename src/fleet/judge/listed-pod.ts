// The little that `fleet` keeps of a pod object.
import { REFRESH_ANNOTATION } from '../../api/refresh-mark.ts';
import { objectsInVariables, objectsInVolume, type LocalObject, type PodSources, type VolumeSpec } from './pod-uses.ts';
import {
  asksForInjection,
  findSidecars,
  hasHiddenSettings,
  isCertferry,
  isTrue,
  originsInSettings,
  type ContainerSpec,
  type Sidecar,
} from './sidecar-spec.ts';

/** It runs the reload command with the application's mounts, and is no part of the application. */
const COMPANION = /^certferry-reload/;

interface Termination {
  readonly exitCode: number;
  readonly reason?: string;
  readonly startedAt?: string;
  readonly finishedAt?: string;
}

interface ContainerStatus {
  readonly name: string;
  readonly started?: boolean;
  readonly state?: {
    readonly waiting?: { readonly reason?: string };
    readonly running?: { readonly startedAt?: string };
    readonly terminated?: Termination;
  };
  readonly lastState?: { readonly terminated?: Termination };
}

export interface PodObject {
  readonly metadata: {
    readonly name: string;
    readonly namespace: string;
    readonly uid: string;
    readonly deletionTimestamp?: string;
    readonly annotations?: Readonly<Record<string, string>>;
  };
  readonly spec: {
    readonly nodeName?: string;
    readonly hostNetwork?: boolean;
    readonly restartPolicy?: string;
    readonly containers: readonly ContainerSpec[];
    readonly initContainers?: readonly ContainerSpec[];
    readonly ephemeralContainers?: readonly ContainerSpec[];
    readonly volumes?: readonly VolumeSpec[];
  };
  readonly status?: {
    readonly phase?: string;
    readonly conditions?: readonly { readonly type: string; readonly status: string }[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
  };
}

export interface Container {
  readonly name: string;
  /** A container is `completed` when it has succeeded and will not run again, as in a Job. */
  readonly state: 'starting' | 'running' | 'stopped' | 'completed';
  /** The kubelet's word for why it does not run, such as CrashLoopBackOff. */
  readonly cause?: string;
  readonly startedAt?: string;
  readonly lastExit?: Termination;
  /** The volumes that it mounts. Absent for certferry's own containers. */
  readonly volumes?: readonly string[];
  /** The volumes from which `fileKeyRef` gives it variables. */
  readonly fedFrom?: readonly string[];
}

/** A container that gets an object from the kubelet, and not from certferry. */
export interface DirectUse {
  readonly container: string;
  readonly object: LocalObject;
  readonly through: 'volumes' | 'variables';
  /** certferry restarts it when those variables change. */
  readonly isWatched: boolean;
}

export interface Pod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly phase: 'unscheduled' | 'starting' | 'running' | 'terminating';
  readonly isUnready: boolean;
  /** Those that run for the life of the pod, native sidecars included. */
  readonly containers: readonly Container[];
  /** Those that run once, after certferry's own. What they made of the first files may still be in use. */
  readonly initContainers: readonly Container[];
  readonly sidecars: readonly Sidecar[];
  /** Why a pod that has to do with certferry has no sidecar. */
  readonly lacksSidecar?: 'init-only' | 'never-injected';
  /** Its application starts only once certferry has written the first files. */
  readonly waitsForFiles: boolean;
  readonly sources: PodSources;
  readonly directUses: readonly DirectUse[];
  readonly refreshedAt?: string;
  /** With hostNetwork: the node, whose ports another pod may hold. */
  readonly sharedNode?: string;
}

function toContainer({ name, started, state, lastState }: ContainerStatus, restarts: boolean): Container {
  const exit = state?.terminated ?? lastState?.terminated;
  const lastExit = exit && { exitCode: exit.exitCode, startedAt: exit.startedAt, finishedAt: exit.finishedAt };
  if (state?.running)
    return { name, state: started === false ? 'starting' : 'running', startedAt: state.running.startedAt, lastExit };
  if (state?.terminated?.exitCode === 0 && !restarts)
    return { name, state: 'completed', startedAt: state.terminated.startedAt };
  return { name, state: exit ? 'stopped' : 'starting', cause: (state?.waiting ?? state?.terminated)?.reason, lastExit };
}

function phaseOf({ metadata, spec, status }: PodObject): Pod['phase'] {
  if (metadata.deletionTimestamp) return 'terminating';
  if (status?.phase === 'Running') return 'running';
  return spec.nodeName ? 'starting' : 'unscheduled';
}

const allContainers = ({ spec }: PodObject): ContainerSpec[] => [
  ...(spec.initContainers ?? []),
  ...spec.containers,
  ...(spec.ephemeralContainers ?? []),
];

/** Whether the annotations ask for it. Only the sidecar's status shows that it is done. */
function watchesVariablesOf(container: ContainerSpec, { metadata: { annotations = {} }, spec }: PodObject): boolean {
  const chosen = (annotations['certferry/containers'] ?? '').split(/[\s,]+/).filter(Boolean);
  // The companion's variables are copies of its server's.
  const isChosen = chosen.length === 0 || chosen.includes(container.name) || COMPANION.test(container.name);
  return isTrue(annotations['certferry/watch-env']) && isChosen && !spec.ephemeralContainers?.includes(container);
}

function directUsesOf(object: PodObject, own: readonly ContainerSpec[]): DirectUse[] {
  return allContainers(object).flatMap((spec) => {
    const isWatched = !own.includes(spec) && watchesVariablesOf(spec, object);
    const use = (through: DirectUse['through'], objects: LocalObject[]): DirectUse[] =>
      objects.map((one) => ({
        container: spec.name,
        object: one,
        through,
        isWatched: isWatched && through === 'variables',
      }));
    const isMounted = (volume: VolumeSpec): boolean =>
      spec.volumeMounts?.some(({ name }) => name === volume.name) ?? false;
    const volumes = own.includes(spec) ? [] : (object.spec.volumes ?? []).filter(isMounted);
    return [...use('volumes', volumes.flatMap(objectsInVolume)), ...use('variables', objectsInVariables(spec))];
  });
}

const inputsOf = ({ name, volumeMounts = [], env = [] }: ContainerSpec): Pick<Container, 'volumes' | 'fedFrom'> => ({
  volumes: COMPANION.test(name) ? undefined : volumeMounts.map((mount) => mount.name),
  fedFrom: env.flatMap(({ valueFrom }) => valueFrom?.fileKeyRef?.volumeName ?? []),
});

export function toPod(object: PodObject): Pod {
  const { metadata, spec, status } = object;
  const { annotations } = metadata;
  const { initContainers = [], containers, restartPolicy = 'Always' } = spec;
  const native = initContainers.filter((container) => container.restartPolicy === 'Always');
  const sidecars = findSidecars([...native, ...containers], spec.volumes ?? [], annotations);
  const inits = initContainers.filter(
    (container) => !native.includes(container) && isCertferry(container, annotations),
  );
  const isSidecar = ({ name }: ContainerSpec): boolean => sidecars.some(({ container }) => container === name);
  const own = [...inits, ...[...native, ...containers].filter(isSidecar)];
  const toContainers = (
    specs: readonly ContainerSpec[],
    statuses: readonly ContainerStatus[] = [],
    restarts: boolean,
  ): Container[] =>
    statuses.flatMap((one) => {
      const found = specs.find(({ name }) => name === one.name);
      if (!found) return [];
      return { ...toContainer(one, restarts), ...(!own.includes(found) && inputsOf(found)) };
    });
  const firstOwn = initContainers.findIndex((container) => own.includes(container));
  const laterInits = firstOwn < 0 ? [] : initContainers.slice(firstOwn).filter((one) => !native.includes(one));
  const lack = inits.length > 0 ? 'init-only' : asksForInjection(annotations) ? 'never-injected' : undefined;
  return {
    namespace: metadata.namespace,
    name: metadata.name,
    uid: metadata.uid,
    phase: phaseOf(object),
    isUnready: status?.conditions?.find(({ type }) => type === 'Ready')?.status === 'False',
    containers: [
      ...toContainers(native, status?.initContainerStatuses, true),
      ...toContainers(containers, status?.containerStatuses, restartPolicy === 'Always'),
    ],
    initContainers: toContainers(laterInits, status?.initContainerStatuses, false),
    sidecars,
    lacksSidecar: sidecars.length > 0 ? undefined : lack,
    waitsForFiles: inits.length > 0 || native.some((container) => isSidecar(container) && container.startupProbe),
    sources: sourcesOf(object),
    directUses: directUsesOf(object, own),
    refreshedAt: annotations?.[REFRESH_ANNOTATION],
    sharedNode: spec.hostNetwork ? spec.nodeName : undefined,
  };
}

/** For `usesOrigin`. */
export function sourcesOf(object: PodObject): PodSources {
  const { metadata } = object;
  const { volumes = [] } = object.spec;
  const all = allContainers(object);
  const own = all.filter((container) => isCertferry(container, metadata.annotations));
  return {
    namespace: metadata.namespace,
    origins: [
      ...volumes.flatMap(objectsInVolume),
      ...all.flatMap(objectsInVariables),
      ...own.flatMap(originsInSettings),
    ],
    mayReadMore: own.some(hasHiddenSettings),
  };
}

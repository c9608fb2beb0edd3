// The little that `fleet` keeps of a pod object.
import type { V1Container, V1ContainerStatus, V1Pod, V1Volume } from '@kubernetes/client-node';
import { annotationOf, wantsInjection } from '../../api/annotations.ts';
import { readInjectedPod, type InjectedPod, type OwnContainer } from '../../api/injected-pod.ts';
import { isUnder, isWritable, type PodContainer } from '../../api/pod-description.ts';
import { REFRESH_ANNOTATION, REFRESH_MARK } from '../../api/refresh-mark.ts';
import { readAnnotations } from '../../config/read-annotations.ts';
import { originsOf, parseSidecarConfig } from '../../config/sidecar-config.ts';
import type { BundleSettings, Origin } from '../../config/spec.ts';
import { objectsInVariables, objectsInVolume, originOf, type LocalObject, type PodSources } from './pod-uses.ts';
import { copiedPathsOf, hidesStaticConfig, systemRootPathsOf } from './read-at-start.ts';

const TOKEN_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface Exit {
  readonly exitCode: number;
  readonly startedAt?: string;
  readonly finishedAt?: string;
}

export interface Container {
  readonly name: string;
  /** A container is `completed` when it has succeeded and will not run again, as in a Job. */
  readonly state: 'starting' | 'running' | 'stopped' | 'completed';
  /** The kubelet's word for why it does not run, such as CrashLoopBackOff. */
  readonly cause?: string;
  readonly startedAt?: string;
  readonly lastExit?: Exit;
  /** It is neither certferry's nor a mesh's. */
  readonly isApplication: boolean;
  /** Unknown if the image decides. */
  readonly user?: number;
  /** The TCP ports that it declares. */
  readonly ports: readonly number[];
  /** The volumes that it mounts and that containers can write, other than certferry's. */
  readonly sharedVolumes: readonly string[];
  /** The volumes that it mounts. */
  readonly volumes: readonly string[];
  /** For each of its mounts of a volume that certferry writes: the subPath, or an empty one. */
  readonly subPaths: readonly string[];
  /** The paths in such a volume that its own command copies. They may be folders or patterns. */
  readonly copiedPaths: readonly string[];
  /** The paths in such a volume that it takes for the system's roots. They may be folders. */
  readonly systemRootPaths: readonly string[];
  /** If it is a server with a static config: the spec does not show that config. */
  readonly hidesStaticConfig: boolean;
  /** The volumes from which `fileKeyRef` gives it variables. */
  readonly fedFrom: readonly string[];
}

/** Secrets and ConfigMaps that the kubelet mounts into a sidecar. */
export interface SourceMount {
  readonly path: string;
  readonly objects: readonly LocalObject[];
  /** The annotation that a refresh sets is projected into the same volume. */
  readonly showsRefresh: boolean;
  /** The files there that come from the downward API, and hold nothing that anybody stored. */
  readonly podFiles: readonly string[];
}

/** What the spec shows of a bundle. One with no name stands for all that it does not name. */
export interface DeclaredBundle {
  readonly name?: string;
  /** The containers that get its files or variables. */
  readonly consumers: readonly string[];
  /** The container that its signal, hook or command reaches. */
  readonly notified?: string;
  /** The known server that it reloads. */
  readonly app?: BundleSettings['app'];
}

export interface Sidecar {
  readonly container: string;
  readonly port: number;
  /** Why the port would not give this sidecar's own status. */
  readonly unreachable?: string;
  /** It was injected with `mount` access, so a change waits for the kubelet. */
  readonly hasMountAccess: boolean;
  readonly mounts: readonly SourceMount[];
  /** The volume to which it writes, if the spec shows that. */
  readonly volume?: string;
  /** Where the spec does not: the volumes to which it could write. */
  readonly writableVolumes: readonly string[];
  readonly bundles: readonly DeclaredBundle[];
}

/** Where a sidecar would be, in a pod whose spec shows none. */
export const UNSEEN_SIDECAR: Sidecar = {
  container: 'certferry',
  port: 9753,
  hasMountAccess: false,
  mounts: [],
  writableVolumes: [],
  bundles: [],
};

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
  readonly createdAt?: string;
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

/** The client's types say Date where the JSON has text. */
const asText = (time: Date | undefined): string | undefined => time as string | undefined;

type RunState = Pick<Container, 'state' | 'cause' | 'startedAt' | 'lastExit'>;

function runStateOf(status: V1ContainerStatus | undefined, restarts: boolean): RunState {
  // Without a status, the pod's phase says all that is known.
  if (!status) return { state: 'running' };
  const { started, state, lastState } = status;
  const exit = state?.terminated ?? lastState?.terminated;
  const lastExit = exit && {
    exitCode: exit.exitCode,
    startedAt: asText(exit.startedAt),
    finishedAt: asText(exit.finishedAt),
  };
  if (state?.running)
    return { state: started === false ? 'starting' : 'running', startedAt: asText(state.running.startedAt), lastExit };
  if (state?.terminated?.exitCode === 0 && !restarts) return { state: 'completed', startedAt: lastExit?.startedAt };
  return { state: exit ? 'stopped' : 'starting', cause: (state?.waiting ?? state?.terminated)?.reason, lastExit };
}

function phaseOf({ metadata, spec, status }: V1Pod): Pod['phase'] {
  if (metadata?.deletionTimestamp) return 'terminating';
  if (status?.phase === 'Running') return 'running';
  return spec?.nodeName ? 'starting' : 'unscheduled';
}

const isOwn = ({ own }: InjectedPod, name: string): boolean => own.some(({ container }) => container.name === name);

const mountedVolumes = ({ volumeMounts = [] }: V1Container, volumes: readonly V1Volume[] = []): V1Volume[] =>
  volumes.filter((volume) => volumeMounts.some(({ name }) => name === volume.name));

function toContainer(container: PodContainer, injected: InjectedPod, { status }: V1Pod): Container {
  const { name, spec, isInit, isLongRunning, user } = container;
  const statuses = isInit ? status?.initContainerStatuses : status?.containerStatuses;
  const restarts = isInit ? isLongRunning : injected.pod.restartsAlways;
  const isOutput = (volume: string): boolean => injected.own.some((own) => own.volume === volume);
  const outputs = container.mounts.filter((mount) => isOutput(mount.name));
  const volumes = mountedVolumes(spec, injected.pod.spec.volumes);
  return {
    name,
    ...runStateOf(
      statuses?.find((one) => one.name === name),
      restarts,
    ),
    isApplication: !container.mesh && !isOwn(injected, name) && !injected.companions.includes(container),
    user,
    ports: container.tcpPorts.map(({ containerPort }) => containerPort),
    volumes: volumes.map((volume) => volume.name),
    subPaths: outputs.map(({ subPath = '' }) => subPath),
    copiedPaths: copiedPathsOf(spec, outputs),
    systemRootPaths: systemRootPathsOf(spec, outputs),
    hidesStaticConfig: hidesStaticConfig(spec),
    sharedVolumes: volumes
      .filter((volume) => isWritable(volume) && !isOutput(volume.name))
      .map((volume) => volume.name),
    fedFrom: (spec.env ?? []).flatMap(({ valueFrom }) => valueFrom?.fileKeyRef?.volumeName ?? []),
  };
}

function sourceMountsOf(
  { container, origins, mayReadMore }: OwnContainer,
  volumes: readonly V1Volume[] = [],
): SourceMount[] {
  return container.mounts.flatMap(({ name, mountPath }) => {
    const volume = volumes.find((one) => one.name === name);
    const objects = volume && mountPath !== TOKEN_FOLDER ? objectsInVolume(volume) : [];
    const items = volume?.projected?.sources?.flatMap(({ downwardAPI }) => downwardAPI?.items ?? []) ?? [];
    const showsRefresh = items.some(({ path }) => path === REFRESH_MARK);
    const isRead =
      showsRefresh ||
      mayReadMore ||
      origins.some((origin) => origin.kind === 'file' && isUnder(origin.path, mountPath));
    const podFiles = items.map(({ path }) => path);
    return objects.length > 0 && isRead
      ? [{ path: mountPath.replace(/\/+$/, ''), objects, showsRefresh, podFiles }]
      : [];
  });
}

function whyUnreachable({ port }: OwnContainer, earlier: readonly OwnContainer[]): string | undefined {
  if (port === undefined) return 'LISTEN is off, so the sidecar cannot be asked';
  const holder = earlier.find((other) => other.port === port)?.container.name;
  return holder && `the port ${port} is that of the sidecar ${holder}. Declare its own port in LISTEN`;
}

function sidecarsOf({ own, pod: { spec } }: InjectedPod): Sidecar[] {
  return own
    .filter(({ role }) => role === 'sidecar')
    .map((sidecar, index, all) => ({
      container: sidecar.container.name,
      port: sidecar.port ?? UNSEEN_SIDECAR.port,
      unreachable: whyUnreachable(sidecar, all.slice(0, index)),
      hasMountAccess: sidecar.access === 'mount',
      mounts: sourceMountsOf(sidecar, spec.volumes),
      volume: sidecar.volume,
      writableVolumes: mountedVolumes(sidecar.container.spec, spec.volumes)
        .filter(isWritable)
        .map(({ name }) => name),
      bundles: sidecar.bundles.map(({ settings, consumers, notified }) => ({
        name: settings.name,
        consumers: consumers.map(({ name }) => name),
        notified: notified?.name,
        app: settings.app,
      })),
    }));
}

/** The containers whose variables certferry watches. Only the sidecar's status shows that it does. */
function watchedContainers({ own, pod }: InjectedPod, { metadata }: V1Pod): string[] {
  if (!own.some(({ bundles }) => bundles.some(({ settings }) => settings.watchVariables.length > 0))) return [];
  const chosen = (metadata?.annotations?.[annotationOf('containers')] ?? '').split(/[\s,]+/).filter(Boolean);
  return chosen.length > 0 ? chosen : pod.containers.map(({ name }) => name);
}

const allContainers = ({ spec }: V1Pod): V1Container[] => [
  ...(spec?.initContainers ?? []),
  ...(spec?.containers ?? []),
  ...(spec?.ephemeralContainers ?? []),
];

function directUsesOf(object: V1Pod, injected: InjectedPod): DirectUse[] {
  const watched = watchedContainers(injected, object);
  return allContainers(object).flatMap((spec) => {
    const container = spec.name;
    // A companion only logs in to its server, and finds a password that has changed by itself.
    if (injected.companions.some(({ name }) => name === container)) return [];
    const isCertferry = isOwn(injected, container);
    const isWatched = !isCertferry && watched.includes(container);
    const mounted = isCertferry ? [] : mountedVolumes(spec, object.spec?.volumes).flatMap(objectsInVolume);
    return [
      ...mounted.map((one): DirectUse => ({ container, object: one, through: 'volumes', isWatched: false })),
      ...objectsInVariables(spec).map((one): DirectUse => ({
        container,
        object: one,
        through: 'variables',
        isWatched,
      })),
    ];
  });
}

function originsInAnnotations({ metadata }: V1Pod): Origin[] {
  try {
    const { written, env = '' } = readAnnotations(metadata?.annotations);
    const ofVariables = env.split('\n').flatMap((line) => originOf(line.slice(line.indexOf('=') + 1).trim()) ?? []);
    return [...originsOf(parseSidecarConfig(written)), ...ofVariables];
  } catch {
    // Injection would refuse it, so no pod will read anything.
    return [];
  }
}

/** What a pod uses. For a template that has yet to be injected, that includes what its annotations refer to. */
export function sourcesOf(object: V1Pod, { own }: InjectedPod = readInjectedPod(object)): PodSources {
  const awaitsInjection = own.length === 0 && wantsInjection(object.metadata?.annotations);
  return {
    namespace: object.metadata?.namespace ?? '',
    origins: [
      ...(object.spec?.volumes ?? []).flatMap(objectsInVolume),
      ...allContainers(object).flatMap(objectsInVariables),
      ...own.flatMap(({ origins }) => origins),
      ...(awaitsInjection ? originsInAnnotations(object) : []),
    ],
    mayReadMore: own.some(({ mayReadMore }) => mayReadMore),
  };
}

function whyNoSidecar({ own }: InjectedPod, { metadata }: V1Pod): Pod['lacksSidecar'] {
  if (own.some(({ role }) => role === 'sidecar')) return undefined;
  if (own.length > 0) return 'init-only';
  return wantsInjection(metadata?.annotations) ? 'never-injected' : undefined;
}

/** The kubelet starts the application only once this container has ended, or has passed its probe or hook. */
const holdsBackStart = ({ role, container: { isInit, spec } }: OwnContainer): boolean =>
  isInit && (role === 'init' || Boolean(spec.startupProbe ?? spec.lifecycle?.postStart));

export function toPod(object: V1Pod): Pod {
  const { metadata = {}, spec, status } = object;
  const injected = readInjectedPod(object);
  const { containers } = injected.pod;
  const inits = containers.filter(({ isInit }) => isInit);
  const firstOwn = inits.findIndex(({ name }) => isOwn(injected, name));
  const laterInits = firstOwn < 0 ? [] : inits.slice(firstOwn).filter(({ isLongRunning }) => !isLongRunning);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    createdAt: asText(metadata.creationTimestamp),
    phase: phaseOf(object),
    isUnready: status?.conditions?.find(({ type }) => type === 'Ready')?.status === 'False',
    containers: containers.filter((one) => one.isLongRunning).map((one) => toContainer(one, injected, object)),
    initContainers: laterInits.map((one) => toContainer(one, injected, object)),
    sidecars: sidecarsOf(injected),
    lacksSidecar: whyNoSidecar(injected, object),
    waitsForFiles: injected.own.some(holdsBackStart),
    sources: sourcesOf(object, injected),
    directUses: directUsesOf(object, injected),
    refreshedAt: metadata.annotations?.[REFRESH_ANNOTATION],
    sharedNode: spec?.hostNetwork ? spec.nodeName : undefined,
  };
}

// What a pod's spec says of its containers: who runs as whom, for how long, with which mounts and ports.
import type { V1Container, V1ContainerPort, V1PodSpec, V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import { APPLICATIONS, rowOf, type Application } from '../apps/known-servers.ts';
import type { BundleSettings } from '../config/spec.ts';

export interface PodContainer {
  readonly name: string;
  readonly spec: V1Container;
  /** It is listed in `initContainers`, as a native sidecar is too. */
  readonly isInit: boolean;
  /** It is an ordinary container or a native sidecar. */
  readonly isLongRunning: boolean;
  /** Its part in a service mesh, if it has one. */
  readonly mesh?: 'proxy' | 'setup';
  /** Without its registry, path, tag and digest. */
  readonly imageName: string;
  /** Unknown if the image decides. */
  readonly user?: number;
  readonly group?: number;
  readonly runAsNonRoot: boolean;
  readonly mounts: readonly V1VolumeMount[];
  readonly tcpPorts: readonly V1ContainerPort[];
}

export interface PodDescription {
  readonly spec: V1PodSpec;
  /** The ordinary ones first. */
  readonly containers: readonly PodContainer[];
  /** Those that are not a mesh's. */
  readonly application: readonly PodContainer[];
  readonly hasFsGroup: boolean;
  readonly restartsAlways: boolean;
  /** All traffic goes to a mesh's proxy that starts only after the init containers. */
  readonly startsOffline: boolean;
}

// A mesh is known by the names of its containers.
const PROXIES = ['istio-proxy', 'linkerd-proxy', 'kuma-sidecar', 'consul-dataplane'];
/** These only check the redirection that the mesh's CNI plugin set up before any container ran. */
const CNI_CHECKS = ['istio-validation', 'linkerd-network-validator', 'kuma-validation'];
const SETUP = [...CNI_CHECKS, 'istio-init', 'linkerd-init', 'kuma-init', 'consul-connect-inject-init'];

function describeContainer({ securityContext: shared }: V1PodSpec, spec: V1Container, isInit: boolean): PodContainer {
  const { name, image, securityContext: own } = spec;
  return {
    name,
    spec,
    isInit,
    isLongRunning: !isInit || spec.restartPolicy === 'Always',
    mesh: PROXIES.includes(name) ? 'proxy' : SETUP.includes(name) ? 'setup' : undefined,
    imageName: image?.split('/').at(-1)?.split(/[:@]/)[0] ?? '',
    user: own?.runAsUser ?? shared?.runAsUser ?? undefined,
    group: own?.runAsGroup ?? shared?.runAsGroup ?? undefined,
    runAsNonRoot: own?.runAsNonRoot ?? shared?.runAsNonRoot ?? false,
    mounts: spec.volumeMounts ?? [],
    tcpPorts: (spec.ports ?? []).filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP'),
  };
}

export function describePod(spec: V1PodSpec): PodDescription {
  const ordinary = spec.containers.map((container) => describeContainer(spec, container, false));
  const init = (spec.initContainers ?? []).map((container) => describeContainer(spec, container, true));
  const containers = [...ordinary, ...init];
  return {
    spec,
    containers,
    application: containers.filter(({ mesh }) => !mesh),
    hasFsGroup: typeof spec.securityContext?.fsGroup === 'number',
    restartsAlways: (spec.restartPolicy ?? 'Always') === 'Always',
    startsOffline: init.some(({ name }) => CNI_CHECKS.includes(name)) && ordinary.some(({ mesh }) => mesh === 'proxy'),
  };
}

export const longRunning = (containers: readonly PodContainer[]): PodContainer[] =>
  containers.filter(({ isLongRunning }) => isLongRunning);

/** Whether a container can leave files in it. The kubelet makes the others read-only. */
export const isWritable = ({ secret, configMap, projected, downwardAPI }: V1Volume): boolean =>
  !(secret ?? configMap ?? projected ?? downwardAPI);

export const isUnder = (path: string, folder: string): boolean =>
  `${path}/`.startsWith(folder.replace(/(?<!\/)\/*$/, '/'));

/** PROCESS may list alternatives. */
export const isNamedLike = ({ name }: PodContainer, process?: string): boolean =>
  process?.split('|').includes(name) ?? false;

const hasPort = ({ tcpPorts }: PodContainer, ports: readonly number[]): boolean =>
  tcpPorts.some(({ containerPort }) => ports.includes(containerPort));

/** The only long-running one, or the only one whose image, name or port says so. */
function soleMatch(
  candidates: readonly PodContainer[],
  names: readonly string[],
  ports: readonly number[],
): PodContainer | undefined {
  const signs: ((container: PodContainer) => boolean)[] = [
    () => true,
    ({ imageName }) => names.includes(imageName),
    ({ name }) => names.includes(name),
    (container) => hasPort(container, ports),
  ];
  const running = longRunning(candidates);
  return signs.map((sign) => running.filter(sign)).find((found) => found.length === 1)?.[0];
}

export const namesOfServer = ({ process, images }: Application): string[] =>
  `${process}|${images ?? process}`.split('|');

/** The known server that a container's image is named after, whoever built it. */
export const rowOfImage = ({ imageName }: PodContainer): Application | undefined =>
  Object.values<Application>(APPLICATIONS).find((row) => namesOfServer(row).includes(imageName));

/** The same, but only for one of Docker's official images or a mirror of it. */
export const officialRowOf = (container: PodContainer): Application | undefined =>
  /^(docker\.io\/|(.*\/)?library\/)?[^/]+$/.test(container.spec.image ?? '') ? rowOfImage(container) : undefined;

/** Which of the containers that get the files runs a known server, if the spec shows that. */
export const serverAmong = (candidates: readonly PodContainer[], row: Application): PodContainer | undefined =>
  soleMatch(candidates, namesOfServer(row), row.ports);

/** Which of them a bundle's signal, hook or client reaches, if the spec shows that. */
export function notifiedAmong(
  candidates: readonly PodContainer[],
  { app, process, reloadUrl }: BundleSettings,
): PodContainer | undefined {
  const row = rowOf(app);
  if (row && reloadUrl === undefined && (process ?? row.process) === row.process) return serverAmong(candidates, row);
  return soleMatch(candidates, process?.split('|') ?? [], reloadUrl ? [Number(new URL(reloadUrl).port || 80)] : []);
}

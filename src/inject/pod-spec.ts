// Reading a pod's spec, and adding to it.
import type { V1ContainerPort, V1SecurityContext } from '@kubernetes/client-node';
import { wrongAt } from '../config/given.ts';
import { nearest } from '../config/suggest.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { isMesh } from './mesh.ts';
import type { Container, Mount, Pod, PodSpec, Volume } from './pod-types.ts';

const TEMPLATE = ['spec', 'template'];

/** Where each kind keeps its pod, by API group and kind. */
const TEMPLATE_PATHS = new Map<string, readonly string[]>([
  ['/Pod', []],
  ['apps/Deployment', TEMPLATE],
  ['apps/StatefulSet', TEMPLATE],
  ['apps/DaemonSet', TEMPLATE],
  ['apps/ReplicaSet', TEMPLATE],
  ['argoproj.io/Rollout', TEMPLATE],
  ['batch/Job', TEMPLATE],
  ['batch/CronJob', ['spec', 'jobTemplate', ...TEMPLATE]],
]);

export const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const mapValues = <From, To>(
  object: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** Unlike structuredClone, it parts the objects that YAML aliases made one, so that each can be changed alone. */
export function deepCopy<T>(value: T): T {
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  return isObject(value) ? (mapValues(value, deepCopy) as T) : value;
}

export function templatePathOf(object: unknown): readonly string[] | undefined {
  if (!isObject(object) || typeof object.apiVersion !== 'string' || typeof object.kind !== 'string') return undefined;
  return TEMPLATE_PATHS.get(`${object.apiVersion.replace(/\/?[^/]*$/, '')}/${object.kind}`);
}

/** The Pod itself, or the template inside a workload. It is not a copy. */
export function podTemplateOf(object: unknown): Pod | undefined {
  const found = templatePathOf(object)?.reduce((at, key) => (isObject(at) ? at[key] : undefined), object);
  return isObject(found) ? (found as unknown as Pod) : undefined;
}

function objectsAt(parent: Record<string, unknown>, key: string, needs?: string): Record<string, unknown>[] {
  const items = parent[key] ?? [];
  if (Array.isArray(items) && items.every(isObject) && items.every((item) => !needs || typeof item[needs] === 'string'))
    return items;
  throw wrongSetting(`in the pod's spec, ${key} must be a list of objects${needs ? `, each with a ${needs}` : ''}`);
}

/** Manifests have not been through the API server yet, so the parts that injection reads are checked here. */
export function checkShape(spec: unknown): void {
  if (!isObject(spec) || objectsAt(spec, 'containers').length === 0) throw wrongSetting('the pod has no containers');
  for (const { secret, configMap, projected } of objectsAt(spec, 'volumes', 'name')) {
    const sources = isObject(projected) ? objectsAt(projected, 'sources') : [{ secret, configMap }];
    for (const [kind, body] of sources.flatMap((source) => Object.entries(source))) {
      if (isObject(body))
        for (const key of kind === 'downwardAPI' ? ['path'] : ['key', 'path']) objectsAt(body, 'items', key);
    }
  }
  for (const container of ['initContainers', 'containers'].flatMap((key) => objectsAt(spec, key, 'name'))) {
    objectsAt(container, 'volumeMounts', 'mountPath');
    objectsAt(container, 'env', 'name');
    objectsAt(container, 'ports');
  }
  if (isObject(spec.securityContext) && !Array.isArray(spec.securityContext.supplementalGroups ?? []))
    throw wrongSetting("in the pod's spec, supplementalGroups must be a list");
}

export const containersOf = (spec: PodSpec): Container[] => [...(spec.initContainers ?? []), ...spec.containers];

export const portsOf = (spec: PodSpec): V1ContainerPort[] => containersOf(spec).flatMap(({ ports }) => ports ?? []);

/** `place` is the annotation that names it. */
export function containerNamed(spec: PodSpec, name: string, place: string): Container {
  const all = containersOf(spec);
  const container = all.find((candidate) => candidate.name === name);
  if (container) return container;
  const names = all.map((candidate) => candidate.name);
  throw wrongAt(place, `the pod has no container ${quote(name)}; did you mean "${nearest(name, names)}"?`);
}

/** Those of some containers that go on running beside the application. */
export const lastingAmong = (spec: PodSpec, containers: readonly Container[]): Container[] =>
  containers.filter((container) => spec.containers.includes(container) || container.restartPolicy === 'Always');

/** Without its registry, path, tag and digest. */
export const imageNameOf = ({ image }: Container): string => image?.split('/').at(-1)?.split(/[:@]/)[0] ?? '';

/** PROCESS may list alternatives. */
export const isNamedLike = ({ name }: Container, process?: string): boolean =>
  process?.split('|').includes(name) ?? false;

export function effective<Key extends 'runAsUser' | 'runAsGroup' | 'runAsNonRoot'>(
  spec: PodSpec,
  container: Container,
  key: Key,
): V1SecurityContext[Key] | undefined {
  return container.securityContext?.[key] ?? spec.securityContext?.[key] ?? undefined;
}

export const userOf = (spec: PodSpec, container: Container): number | undefined =>
  effective(spec, container, 'runAsUser');

export const hasFsGroup = ({ securityContext }: PodSpec): boolean => typeof securityContext?.fsGroup === 'number';

export const restartsAlways = ({ restartPolicy }: PodSpec): boolean => (restartPolicy ?? 'Always') === 'Always';

/** The application's containers, the ordinary ones first. */
export const applicationOf = (spec: PodSpec): Container[] =>
  [...spec.containers, ...(spec.initContainers ?? [])].filter((container) => !isMesh(container));

export const isUnder = (path: string, folder: string): boolean =>
  `${path}/`.startsWith(folder.replace(/(?<!\/)\/*$/, '/'));

/** The mount that puts a path in a container. */
export function mountHolding({ volumeMounts }: Container, path: string): Mount | undefined {
  const holding = (volumeMounts ?? []).filter(({ mountPath }) => isUnder(path, mountPath));
  return holding.sort((a, b) => b.mountPath.length - a.mountPath.length)[0];
}

/** The wanted name and then that name with each number, but for those that are taken. */
function* freeNames(wanted: string, taken: readonly { name?: string }[]): Generator<string, never> {
  const names = new Set(taken.map(({ name }) => name));
  for (let number = 1; ; number++) {
    const name = number === 1 ? wanted : `${wanted}-${number}`;
    if (!names.has(name)) yield name;
  }
}

export const freeName = (wanted: string, taken: readonly { name?: string }[]): string =>
  freeNames(wanted, taken).next().value;

/** Gives a function that adds a volume to the pod under the next free name, which it returns. */
export function volumeAdder(spec: PodSpec, wanted: string): (source: Omit<Volume, 'name'>) => string {
  // A StatefulSet's claims are mounted by name, but are not among its template's volumes.
  const mounts = containersOf(spec).flatMap(({ volumeMounts }) => volumeMounts ?? []);
  const names = freeNames(wanted, [...(spec.volumes ?? []), ...mounts]);
  return (source) => {
    const name = names.next().value;
    (spec.volumes ??= []).push({ name, ...source });
    return name;
  };
}

export const addVolume = (spec: PodSpec, wanted: string, source: Omit<Volume, 'name'>): string =>
  volumeAdder(spec, wanted)(source);

/** Kubernetes would expand $(NAME). */
export const literal = (text: string): string => text.split('$').join('$$');

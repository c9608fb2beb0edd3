// Finds the pod in a manifest, and checks the parts of it that injection reads.
import { wrongSetting } from '../lib/errors.ts';
import type { Container, Pod, PodSpec } from './pod-types.ts';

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
export const IMAGE_NAME = /^\w[\w.:/@[\]-]*$/;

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

/** A template that renders nothing leaves `env:` with no value, which Kubernetes takes as unset. */
export function withoutNulls<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  if (!isObject(value)) return value;
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return mapValues(Object.fromEntries(fields), withoutNulls) as T;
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

const FIELD_TYPES = {
  number: ['runAsUser', 'runAsGroup', 'fsGroup', 'containerPort'],
  boolean: [
    'runAsNonRoot',
    'privileged',
    'shareProcessNamespace',
    'hostPID',
    'hostNetwork',
    'automountServiceAccountToken',
  ],
  string: ['image', 'restartPolicy', 'subPath', 'subPathExpr'],
};
const TYPE_ADVICE = { number: 'a number, without quotes', boolean: 'true or false, without quotes', string: 'text' };

/** YAML makes text of "101", and a decision on it would be wrong in silence. */
function checkFields(object: unknown): void {
  if (!isObject(object)) return;
  for (const type of ['number', 'boolean', 'string'] as const) {
    const wrong = FIELD_TYPES[type].find(
      (key) => (object[key] ?? undefined) !== undefined && typeof object[key] !== type,
    );
    if (wrong) throw wrongSetting(`in the pod's spec, ${wrong} must be ${TYPE_ADVICE[type]}`);
  }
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
    const parts = [...objectsAt(container, 'volumeMounts', 'mountPath'), ...objectsAt(container, 'ports')];
    objectsAt(container, 'env', 'name');
    for (const object of [container, container.securityContext, ...parts]) checkFields(object);
    const notList = ['command', 'args'].find((key) => !Array.isArray(container[key] ?? []));
    if (notList) throw wrongSetting(`in the pod's spec, ${notList} must be a list`);
  }
  for (const object of [spec, spec.securityContext]) checkFields(object);
  const groups = (isObject(spec.securityContext) && spec.securityContext.supplementalGroups) || [];
  if (!Array.isArray(groups) || groups.some((group) => typeof group !== 'number'))
    throw wrongSetting("in the pod's spec, supplementalGroups must be a list of numbers, without quotes");
}

export const containersOf = (spec: PodSpec): Container[] => [...(spec.initContainers ?? []), ...spec.containers];

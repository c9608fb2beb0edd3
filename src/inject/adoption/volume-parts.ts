// What a volume is made of, as far as its spec tells. Only the kubelet knows the keys of a part without `items`.
import { posix } from 'node:path';
import type { V1KeyToPath, V1VolumeProjection } from '@kubernetes/client-node';
import { isObject, mapValues } from '../pod-spec.ts';
import type { Volume } from '../pod-types.ts';

/** A Secret or ConfigMap of the volume. */
export interface Part {
  readonly reference: string;
  readonly items: readonly V1KeyToPath[];
}

export interface Projection {
  readonly sources: readonly V1VolumeProjection[];
  readonly defaultMode?: number;
}

export interface ProjectedFile {
  readonly path: string;
  readonly key?: string;
  readonly mode?: number;
}

/** A `secret` or `configMap` volume is a projection of one source. Nothing for any other kind. */
export function projectionOf({ secret, configMap, projected }: Volume): Projection | undefined {
  if (projected) return { sources: projected.sources ?? [], defaultMode: projected.defaultMode };
  if (secret) {
    const { secretName, defaultMode, ...rest } = secret;
    return { sources: [{ secret: { name: secretName, ...rest } }], defaultMode };
  }
  if (!configMap) return undefined;
  const { defaultMode, ...rest } = configMap;
  return { sources: [{ configMap: rest }], defaultMode };
}

/** Nothing for a source that only the kubelet can read, such as a token. */
export function partOf({ secret, configMap }: V1VolumeProjection): Part | undefined {
  const object = secret ?? configMap;
  if (!object) return undefined;
  const reference = `${secret ? 'secret' : 'configmap'}://${object.name}${object.optional ? '?optional' : ''}`;
  return { reference, items: object.items ?? [] };
}

/** Every kind of source names its files in `path`, `keyPath` and the like, or in `items` that do. */
const isPath = (field: string): boolean => /^path$|Path$/.test(field);

function filesIn(body: unknown): ProjectedFile[] {
  if (!isObject(body)) return [];
  if (Array.isArray(body.items)) return body.items as ProjectedFile[];
  return Object.entries(body).flatMap(([field, path]) => (isPath(field) ? { path: String(path) } : []));
}

export const namedFiles = ({ sources }: Projection): ProjectedFile[] =>
  sources.flatMap((source) => Object.values(source).flatMap(filesIn));

function flatten(body: unknown): unknown {
  if (!isObject(body)) return body;
  const fields = Object.entries(body).filter(([field]) => field !== 'mode');
  return Object.fromEntries(
    fields.map(([field, value]) => {
      if (field === 'items' && Array.isArray(value)) return [field, value.map(flatten)];
      return [field, isPath(field) ? posix.basename(String(value)) : value];
    }),
  );
}

/** The same files with no folder and no mode of their own. */
export const flatSources = ({ sources }: Projection): V1VolumeProjection[] =>
  sources.map((source) => mapValues({ ...source }, flatten));

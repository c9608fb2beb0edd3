// Turns a volume into the settings of a bundle that gives the same files.
import { posix } from 'node:path';
import type { V1KeyToPath, V1VolumeProjection } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import { isSetIn } from '../../config/given.ts';
import { KUBERNETES_NAME } from '../../config/parse-reference.ts';
import { suggestion } from '../../config/suggest.ts';
import { CA_FILE, CERT_FILE } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { isObject, mapValues } from '../pod-spec.ts';
import type { Mount, PodSpec, Volume } from '../pod-types.ts';
import { hasPlatformIds, refuse, type Planning } from './planning.ts';

export const MODE_KEYS = ['fileMode', 'certMode'] as const;
export type ModeKey = (typeof MODE_KEYS)[number];

export const SOURCES_FOLDER = '/var/run/certferry-sources';

/** What the sidecar finds at `path`: a projection that is made for it, or one of the pod's volumes. */
export type MountedSource =
  | { readonly path: string; readonly sources: readonly V1VolumeProjection[] }
  | { readonly path: string; readonly volume: string };

/** Where a volume's files come from, and where they lie. */
export interface Contents {
  /** `source`, and `rename` if it needs one. */
  readonly settings: { readonly source: string; readonly rename?: string };
  /** The folder inside the volume where `items` put the files; "." for the top. */
  readonly folder: string;
  /** What the kubelet must mount into the sidecar, if the API cannot give the same files. */
  readonly mounted?: MountedSource;
}

export interface Adoption extends Contents {
  readonly settings: Contents['settings'] & Partial<Record<ModeKey | 'adopted', string>>;
  /** Of the volume, and of its bundle. */
  readonly name: string;
  /** The modes that the kubelet gives, for each setting that the user left open. A CSI driver's are unknown, so none. */
  readonly modes: Partial<Record<ModeKey, readonly number[]>>;
}

const DEFAULT_MODE = 0o644;
/** What the kubelet adds to the files of a read-only volume in a pod with an fsGroup. */
const FS_GROUP_BITS = 0o440;
const SOCKET_DRIVERS = ['csi.spiffe.io'];

export const cannotAdopt = (name: string, why: string): Error =>
  refuse('volume', `cannot adopt ${quote(name)}: ${why}`);

export const showMode = (mode: number): string => `0${mode.toString(8)}`;

/** A Secret or ConfigMap of the volume. */
interface Part {
  readonly reference: string;
  readonly items: readonly V1KeyToPath[];
}

interface Projection {
  readonly sources: readonly V1VolumeProjection[];
  readonly defaultMode?: number;
}

interface ProjectedFile {
  readonly path: string;
  readonly key?: string;
  readonly mode?: number;
}

/** A `secret` or `configMap` volume is a projection of one source. Nothing for any other kind. */
function projectionOf({ secret, configMap, projected }: Volume): Projection | undefined {
  if (projected) return { sources: projected.sources ?? [], defaultMode: projected.defaultMode };
  if (secret) {
    const { secretName, defaultMode, ...rest } = secret;
    return { sources: [{ secret: { name: secretName, ...rest } }], defaultMode };
  }
  if (!configMap) return undefined;
  const { defaultMode, ...rest } = configMap;
  return { sources: [{ configMap: rest }], defaultMode };
}

/** Nothing for a source that only the kubelet can read, such as the downward API. */
function partOf({ secret, configMap }: V1VolumeProjection): Part | undefined {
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

const namedFiles = ({ sources }: Projection): ProjectedFile[] =>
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
const flatSources = ({ sources }: Projection): V1VolumeProjection[] =>
  sources.map((source) => mapValues({ ...source }, flatten));

export function volumeNamed(name: string, { volumes }: PodSpec): Volume {
  const volume = volumes?.find((candidate) => candidate.name === name);
  if (volume) return volume;
  const known = (volumes ?? []).filter((other) => other.csi ?? projectionOf(other)).map((other) => other.name);
  const bySecret = volumes?.find(({ secret }) => secret?.secretName === name)?.name;
  const hint =
    known.length > 0
      ? (suggestion(bySecret ?? name, known) ?? `it has ${known.join(', ')}`)
      : `to read a Secret that is not mounted, use ${annotationOf('source')}`;
  throw cannotAdopt(name, `the pod has no volume of that name; ${hint}`);
}

function folderOf(name: string, projection: Projection): string {
  const hasWholePart = projection.sources.some((source) => partOf(source)?.items.length === 0);
  const named = namedFiles(projection).map(({ path }) => posix.dirname(posix.normalize(path)));
  const [folder = '.', other] = new Set(hasWholePart ? ['.', ...named] : named);
  if (other !== undefined)
    throw cannotAdopt(name, 'its files are in several folders, and a bundle is one folder. Use a volume for each');
  return folder;
}

/** RENAME goes by a field's name alone, so it can stand for `items` only where that name is not in doubt. */
function settingsFor(parts: readonly Part[]): Contents['settings'] | undefined {
  const items = parts.flatMap((part) => part.items);
  const renamed = items.filter(({ key, path }) => key !== posix.basename(path));
  if (new Set(items.map(({ key }) => key)).size < items.length) return undefined;
  if (parts.length > 1 && renamed.length > 0) return undefined;
  if (items.some(({ key, path }) => !/^[\w.-]+$/.test(key) || /[\s,]/.test(posix.basename(path)))) return undefined;
  const references = parts.flatMap(({ reference, items: own }) =>
    own.length > 0 ? own.map(({ key }) => `${reference}#${key}`) : reference,
  );
  const rename = renamed.map(({ key, path }) => `${key}=${posix.basename(path)}`).join(',');
  return { source: references.join(','), ...(rename && { rename }) };
}

export function contentsOf(volume: Volume): Contents {
  const { name, csi } = volume;
  const path = `${SOURCES_FOLDER}/volume/${name}`;
  const fromMount = { source: `file://${path}` };
  if (csi) {
    if (SOCKET_DRIVERS.includes(csi.driver))
      throw cannotAdopt(name, 'its driver gives a socket, not files. Leave it out of this annotation');
    return { settings: fromMount, folder: '.', mounted: { path, volume: name } };
  }
  const projection = projectionOf(volume);
  if (!projection?.sources.length) {
    const fix = `Leave it out of this annotation, and name the files' origin in ${annotationOf('source')}`;
    throw cannotAdopt(name, `it is not a secret, configMap, projected or csi volume with a source. ${fix}`);
  }
  const objects = projection.sources.flatMap(({ secret, configMap }) => secret ?? configMap ?? []);
  if (objects.some((object) => typeof object.name !== 'string' || !KUBERNETES_NAME.test(object.name)))
    throw cannotAdopt(name, 'a Secret or ConfigMap of it has no valid name. Give it one');

  const folder = folderOf(name, projection);
  const parts = projection.sources.map(partOf);
  const settings = parts.every((part) => part !== undefined) ? settingsFor(parts) : undefined;
  if (settings) return { settings, folder };
  return { settings: fromMount, folder, mounted: { path, sources: flatSources(projection) } };
}

function kubeletModes(volume: Volume, { mounted }: Contents, key: ModeKey, added: number): number[] {
  const projection = projectionOf(volume);
  if (!projection) return [];
  const own = namedFiles(projection).filter((file) => {
    const field = mounted ? posix.basename(file.path) : file.key;
    return (field === CERT_FILE || field === CA_FILE) === (key === 'certMode');
  });
  const takesDefault = own.length === 0 || projection.sources.some((source) => partOf(source)?.items.length === 0);
  const given = [...own.map(({ mode }) => mode), ...(takesDefault ? [undefined] : [])].map(
    (mode) => mode ?? projection.defaultMode ?? DEFAULT_MODE,
  );
  if (given.some((mode) => !Number.isInteger(mode) || mode < 0 || mode > 0o777))
    throw cannotAdopt(volume.name, 'a mode must be a number from 0 to 0777, without quotes');
  // The owner is certferry, which must be able to read its own files.
  return [...new Set(given.map((bits) => bits | added | 0o400))];
}

function adopt(planning: Planning, name: string): Adoption {
  const { pod, request } = planning;
  const { shared, bundles } = request.written;
  const own = bundles?.find((bundle) => bundle.name === name);
  const isOpen = (key: string): boolean => !isSetIn(shared.given, key) && !own?.given.has(key);
  const addedBits = hasPlatformIds(planning) || pod.hasFsGroup ? FS_GROUP_BITS : 0;

  const volume = volumeNamed(name, pod.spec);
  const contents = contentsOf(volume);
  const modes: Adoption['modes'] = {};
  const defaults: Record<string, string> = { adopted: 'true' };
  for (const key of MODE_KEYS.filter(isOpen)) {
    const found = kubeletModes(volume, contents, key, addedBits);
    modes[key] = found;
    defaults[key] = showMode(found.reduce((all, mode) => all | mode, 0) || DEFAULT_MODE);
  }
  const open = Object.entries(defaults).filter(([key]) => isOpen(key));
  return { ...contents, name, modes, settings: { ...contents.settings, ...Object.fromEntries(open) } };
}

/** The modes in their settings are the kubelet's. They are fitted to the sidecar's user once that is chosen. */
export const adoptVolumes = (planning: Planning): Adoption[] =>
  planning.request.volumes.map((name) => adopt(planning, name));

export const ADOPTED_FOLDER = '/var/run/certferry-adopted';

/** Nothing reads these. Tools such as Reloader find a pod's Secrets by its mounts, and must go on finding them. */
export const keepMounted = (adoptions: readonly Adoption[]): Mount[] =>
  adoptions
    .filter(({ mounted }) => !(mounted && 'volume' in mounted))
    .map(({ name }) => ({ name, mountPath: `${ADOPTED_FOLDER}/${name}`, readOnly: true }));

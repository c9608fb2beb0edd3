// The names of certferry's annotations, and whether a pod asks for injection.
import { boolean } from '../config/kinds.ts';
import { SETTINGS, flagOf } from '../config/settings.ts';
import { FORCE_ANNOTATION, ROLLOUT_ANNOTATION } from '../config/spec.ts';
import { editDistance } from '../config/suggest.ts';
import { quote } from '../lib/errors.ts';
import { REFRESH_ANNOTATION } from './refresh-mark.ts';

export type Annotations = Readonly<Record<string, string>>;

export const PREFIX = 'certferry/';
/** What injection chose for the pod. */
export const INJECTED = 'certferry/injected';
/** The injector changes this when a source that the pod mounts has changed, so that the kubelet syncs at once. */
export const MOUNTS_VERSION_ANNOTATION = 'certferry/mounts-version';

/** certferry writes these itself, so they do not ask for injection. */
export const OWN_ANNOTATIONS: readonly string[] = [
  INJECTED,
  REFRESH_ANNOTATION,
  ROLLOUT_ANNOTATION,
  FORCE_ANNOTATION,
  MOUNTS_VERSION_ANNOTATION,
];

/** The annotations that shape the pod and are not settings. */
export const POD_KEYS = [
  'volume',
  'mountPath',
  'containers',
  'mode',
  'access',
  'runAsUser',
  'resources',
  'inject',
  'reloadIn',
  'watchEnv',
  'env',
] as const;

export const MODES = ['native', 'init', 'classic'] as const;
export type Mode = (typeof MODES)[number];

export const ACCESSES = ['watch', 'mount'] as const;
export type Access = (typeof ACCESSES)[number];

export const annotationOf = (key: string): string => PREFIX + flagOf(key).slice(2);

export const KEYS_BY_ANNOTATION: ReadonlyMap<string, string> = new Map(
  [...POD_KEYS, ...Object.keys(SETTINGS)].map((key) => [annotationOf(key), key]),
);

/** The annotations that ask for injection. A capital in the prefix counts, so that it gets an error and not silence. */
export function askingAnnotations(annotations: Annotations | null | undefined): [string, string][] {
  return Object.entries(annotations ?? {}).filter(
    ([name]) => name.toLowerCase().startsWith(PREFIX) && !OWN_ANNOTATIONS.includes(name),
  );
}

function isTurnedOff(annotations: Annotations | null | undefined): boolean {
  const value: unknown = annotations?.[annotationOf('inject')];
  try {
    return typeof value === 'string' && !boolean.parse(value.trim());
  } catch {
    // Reading the annotations reports it.
    return false;
  }
}

export const wantsInjection = (annotations: Annotations | null | undefined): boolean =>
  askingAnnotations(annotations).length > 0 && !isTurnedOff(annotations);

/** Whether a name has another separator, or a prefix with a slip or two. */
function isLookalike(name: string): boolean {
  const [prefix = '', rest] = name.toLowerCase().split('/');
  if (`${prefix}/` === PREFIX) return false;
  if (prefix.startsWith('certferry')) return prefix !== 'certferry';
  return rest !== undefined && /^c.{6,10}$/.test(prefix) && editDistance(prefix, 'certferry') <= 2;
}

/** Warnings of labels and annotations that were surely meant to ask for injection, and do not. */
export function lookalikeWarnings(metadata?: { annotations?: object | null; labels?: object | null } | null): string[] {
  const annotations = Object.keys(metadata?.annotations ?? {}).filter(isLookalike);
  const labels = Object.keys(metadata?.labels ?? {}).filter((name) => KEYS_BY_ANNOTATION.has(name));
  return [
    ...annotations.map(
      (name) => `the annotation ${quote(name)} does nothing. certferry's annotations start with "${PREFIX}"`,
    ),
    ...labels.map((name) => `the label ${quote(name)} does nothing. Make it an annotation`),
  ];
}

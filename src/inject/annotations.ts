// The annotations of a pod. Each setting of the sidecar is one, under its flag's name.
import { posix } from 'node:path';
import { REFRESH_ANNOTATION } from '../api/refresh-mark.ts';
import { parseAt, wrongAt } from '../config/given.ts';
import { boolean, choose, splitList } from '../config/kinds.ts';
import { SETTINGS, flagOf } from '../config/settings.ts';
import { FORCE_ANNOTATION, ROLLOUT_ANNOTATION } from '../config/spec.ts';
import { editDistance, nearest } from '../config/suggest.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { ACCESSES, MODES, type Access, type Annotations, type Mode } from './pod-types.ts';

const PREFIX = 'certferry/';
export const INJECTED = 'certferry/injected';

/** certferry writes these itself, so they do not ask for injection. */
export const OWN_ANNOTATIONS: readonly string[] = [
  INJECTED,
  REFRESH_ANNOTATION,
  ROLLOUT_ANNOTATION,
  FORCE_ANNOTATION,
  'certferry/mounts-version',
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

export const annotationOf = (key: string): string => PREFIX + flagOf(key).slice(2);

const KEYS = new Map([...POD_KEYS, ...Object.keys(SETTINGS)].map((key) => [annotationOf(key), key]));

/** Another separator, or a prefix with a slip or two. */
function isLookalike(name: string): boolean {
  const [prefix = '', rest] = name.toLowerCase().split('/');
  if (`${prefix}/` === PREFIX) return false;
  if (prefix.startsWith('certferry')) return prefix !== 'certferry';
  return rest !== undefined && /^c.{6,10}$/.test(prefix) && editDistance(prefix, 'certferry') <= 2;
}

/** Warnings of labels and annotations that were surely meant to ask for injection, and do not. */
export function lookalikeWarnings(metadata?: { annotations?: object | null; labels?: object | null } | null): string[] {
  const annotations = Object.keys(metadata?.annotations ?? {}).filter(isLookalike);
  const labels = Object.keys(metadata?.labels ?? {}).filter((name) => KEYS.has(name));
  return [
    ...annotations.map(
      (name) => `the annotation ${quote(name)} does nothing. certferry's annotations start with "${PREFIX}"`,
    ),
    ...labels.map((name) => `the label ${quote(name)} does nothing. Make it an annotation`),
  ];
}

/** Settings as they were written, by config key. */
export type Settings = Readonly<Record<string, string>>;

export interface Request {
  readonly settings: Settings;
  readonly volumes: readonly string[];
  readonly mountPath?: string;
  /** A `dir` that holds for the application alone, since the sidecar cannot use it. */
  readonly applicationDir?: string;
  readonly containers?: readonly string[];
  readonly mode: Mode;
  readonly access?: Access;
  readonly runAsUser?: number | 'platform';
  /** YAML, as it was written. */
  readonly resources?: string;
  /** The container in whose likeness RELOAD_COMMAND runs. */
  readonly reloadIn?: string;
  readonly watchEnv: boolean;
  /** Lines of NAME=REFERENCE, as they were written. */
  readonly env?: string;
}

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

const names = (text: string): string[] => [...new Set(splitList(text))];

function mountPath(text: string): string {
  const path = posix.resolve('/', text);
  if (!text.startsWith('/') || path === '/' || /[:\p{Cc}]/u.test(path))
    throw wrongSetting('write the absolute path of a folder, such as /etc/tls');
  return path;
}

function user(text: string): number | 'platform' {
  if (text.toLowerCase() === 'platform') return 'platform';
  if (!/^\d{1,10}$/.test(text) || Number(text) >= 2 ** 31)
    throw wrongSetting(`${quote(text)} is not a user ID; write a number such as "101", or "platform"`);
  return Number(text);
}

export function readAnnotations(annotations: Annotations | undefined): Request {
  const given = new Map<string, string>();
  for (const [name, value] of askingAnnotations(annotations)) {
    const key = KEYS.get(name);
    if (!key) {
      const known = [...KEYS.keys()].map((annotation) => annotation.slice(PREFIX.length));
      throw wrongSetting(
        `unknown annotation ${quote(name)}; did you mean ${PREFIX}${nearest(name.slice(PREFIX.length), known)}?`,
      );
    }
    if (typeof value !== 'string')
      throw wrongAt(name, 'an annotation must be text; put the value in quotes, or after a "|"');
    if (value.includes('\0')) throw wrongAt(name, 'a variable cannot hold a NUL character; remove it');
    given.set(key, value);
  }
  function take<T>(key: (typeof POD_KEYS)[number], parse: (text: string, untrimmed: string) => T): T | undefined {
    const untrimmed = given.get(key) ?? '';
    const text = untrimmed.trim();
    given.delete(key);
    return text ? parseAt(annotationOf(key), () => parse(text, untrimmed)) : undefined;
  }
  take('inject', boolean.parse);
  return {
    resources: take('resources', (_, typed) => typed),
    volumes: take('volume', names) ?? [],
    mountPath: take('mountPath', mountPath),
    containers: take('containers', names),
    mode: take('mode', (text) => choose(MODES, text)) ?? 'native',
    access: take('access', (text) => choose(ACCESSES, text)),
    runAsUser: take('runAsUser', user),
    reloadIn: take('reloadIn', String),
    watchEnv: take('watchEnv', boolean.parse) ?? false,
    env: take('env', String),
    settings: Object.fromEntries(given),
  };
}

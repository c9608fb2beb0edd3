// Reads a pod's annotations. Each setting of the sidecar is one, under its flag's name, and a few more shape the pod.
import { posix } from 'node:path';
import {
  ACCESSES,
  KEYS_BY_ANNOTATION,
  MODES,
  PREFIX,
  annotationOf,
  askingAnnotations,
  type Access,
  type Annotations,
  type Mode,
  type POD_KEYS,
} from '../api/annotations.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { SettingFault, parseAt, wrongAt, type GivenValue, type Spelling } from './given.ts';
import { boolean, choose, splitList } from './kinds.ts';
import { SETTINGS } from './settings.ts';
import { readConfig, type WrittenConfig } from './sidecar-config.ts';
import { nearest } from './suggest.ts';

/** What a pod asks of injection. */
export interface Request {
  readonly written: WrittenConfig;
  readonly volumes: readonly string[];
  readonly mountPath?: string;
  readonly containers?: readonly string[];
  readonly mode: Mode;
  readonly access?: Access;
  readonly runAsUser?: number | 'platform';
  /** YAML, which is read only if the injector lets pods choose their resources. */
  readonly resources?: string;
  /** The container in whose likeness RELOAD_COMMAND runs. */
  readonly reloadIn?: string;
  readonly watchEnv: boolean;
  /** Lines of NAME=REFERENCE, as they were written. */
  readonly env?: string;
}

export const ANNOTATION_SPELLING: Spelling = { nameOf: annotationOf, ownSource: annotationOf('volume') };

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

function keyOf(name: string): string {
  const key = KEYS_BY_ANNOTATION.get(name);
  if (key) return key;
  const known = [...KEYS_BY_ANNOTATION.keys()].map((annotation) => annotation.slice(PREFIX.length));
  const meant = nearest(name.slice(PREFIX.length), known);
  throw wrongSetting(`unknown annotation ${quote(name)}; ${meant ? `did you mean ${PREFIX}${meant}?` : 'remove it'}`);
}

/** What to write in place of a setting that injection works out. */
const WRITTEN_AS: Readonly<Record<string, string>> = {
  variables: 'env',
  watchVariables: 'watchEnv',
  kubeletCopies: 'watchEnv',
  reloadPipes: 'reloadIn',
  adopted: 'volume',
};

function refuseInternal({ shared, bundles = [] }: WrittenConfig): void {
  for (const { name, given } of [shared, ...bundles]) {
    const [key, value] = [...given].find(([one]) => SETTINGS[one]?.isInternal) ?? [];
    if (key === undefined) continue;
    const instead = WRITTEN_AS[key];
    const fix = instead ? `write ${annotationOf(instead)}` : 'remove it';
    throw new SettingFault({ bundle: name, key, place: value?.place }, `injection sets this itself; ${fix}`);
  }
}

export function readAnnotations(annotations: Annotations | undefined): Request {
  const given = new Map<string, GivenValue>();
  for (const [place, input] of askingAnnotations(annotations)) {
    const key = keyOf(place);
    if (typeof input !== 'string')
      throw wrongAt(place, 'an annotation must be text; put the value in quotes, or after a "|"');
    if (input.includes('\0')) throw wrongAt(place, 'a variable cannot hold a NUL character; remove it');
    given.set(key, { input, place });
  }
  function take<T>(key: (typeof POD_KEYS)[number], parse: (text: string, untrimmed: string) => T): T | undefined {
    const untrimmed = String(given.get(key)?.input ?? '');
    const text = untrimmed.trim();
    given.delete(key);
    return text ? parseAt(annotationOf(key), () => parse(text, untrimmed)) : undefined;
  }
  take('inject', boolean.parse);
  const request = {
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
    written: readConfig(given, ANNOTATION_SPELLING),
  };
  refuseInternal(request.written);
  return request;
}

// Settings as they were written, and how they become typed values. Every reader gives this form.
import { Fault, explain, wrongSetting } from '../lib/errors.ts';
import { podIdentity } from '../lib/pod-identity.ts';
import type { Environment } from '../lib/runtime.ts';
import { hasItems, type Input } from './kinds.ts';
import { SETTINGS, type Setting, type Table } from './settings.ts';

export interface GivenValue {
  readonly input: Input;
  /** Where it stands, for an error: a variable, a flag, an annotation or a line of a file. */
  readonly place: string;
  /** certferry worked it out, and the user did not write it. */
  readonly isDerived?: boolean;
}

/** By the setting's key. */
export type Given = ReadonlyMap<string, GivenValue>;

/** How one reader's user writes settings, so that an error speaks their language. */
export interface Spelling {
  readonly nameOf: (key: string) => string;
  /** Where the settings stand as a whole, for a mistake that lies in none of them. */
  readonly place?: string;
  /** A way to name a source that only this reader has. */
  readonly ownSource?: string;
}

/** A mistake in one setting, or in how the settings of one bundle fit together. */
export class SettingFault extends Fault {
  readonly bundle?: string;
  readonly key?: string;

  constructor({ bundle, key, place }: { bundle?: string; key?: string; place?: string }, problem: string) {
    super('settings', place === undefined ? problem : `${place}: ${problem}`);
    this.bundle = bundle;
    this.key = key;
  }
}

export function wrongAt(place: string, problem: unknown): Fault {
  return wrongSetting(`${place}: ${typeof problem === 'string' ? problem : explain(problem)}`);
}

/** Reports what `parse` throws as a mistake at `place`. */
export function parseAt<T>(place: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw wrongAt(place, error);
  }
}

/** A setting as one line of text. It is empty if the setting is unset. */
export const textOf = (given: Given, key: string): string => [given.get(key)?.input ?? []].flat().join(' ').trim();

export const isSetIn = (given: Given, key: string): boolean => textOf(given, key) !== '';

/** Most settings of most bundles are unset, so each default is parsed once. */
const defaults = new Map<Setting, unknown>();

function defaultOf(setting: Setting): unknown {
  if (!defaults.has(setting)) {
    const { kind } = setting;
    const input = setting.default ?? (hasItems(kind) ? [] : undefined);
    defaults.set(setting, input === undefined ? undefined : kind.parse(input));
  }
  return defaults.get(setting);
}

function parseSetting(key: string, setting: Setting, { input }: GivenValue): unknown {
  const trimmed = typeof input === 'string' ? input.trim() : input;
  // Trimming would take the indentation from the first line of YAML alone.
  if (trimmed.length > 0) return setting.kind.parse(key === 'bundles' ? input : trimmed);
  if (key === 'roleArn')
    throw wrongSetting("it is empty; give the role's ARN, or remove the setting to read as the pod's own identity");
  return defaultOf(setting);
}

export function parseTable<Values>(table: Table<Values>, given: Given, bundle?: string): Values {
  const values: Record<string, unknown> = {};
  for (const [key, setting] of Object.entries<Setting>(table)) {
    const value = given.get(key);
    try {
      values[key] = value ? parseSetting(key, setting, value) : defaultOf(setting);
    } catch (error) {
      throw new SettingFault({ bundle, key, place: value?.place }, explain(error));
    }
  }
  return values as Values;
}

// {pod} stands for the pod's name, so that each replica of a StatefulSet can have its own certificate.
const POD = /\{pod\}/gi;

/** Stands in where settings are parsed for a pod that has no name yet. */
export const ANY_POD = 'certferry-any-pod';

export const usesPodName = (key: string, input: Input): boolean =>
  SETTINGS[key]?.kind.takesPodName === true && [input].flat().some((text) => text.search(POD) >= 0);

export function forPod(input: Input, name: string): Input {
  const named = (text: string): string => text.replace(POD, () => name);
  return typeof input === 'string' ? named(input) : input.map(named);
}

export function withPodName(given: Given, environment: Environment, bundle?: string): Given {
  const { name } = podIdentity(environment);
  const all = new Map(given);
  for (const [key, value] of given) {
    if (!usesPodName(key, value.input)) continue;
    if (!name)
      throw new SettingFault(
        { bundle, key, place: value.place },
        '{pod} needs the variable POD_NAME. Add it, with valueFrom.fieldRef.fieldPath metadata.name',
      );
    all.set(key, { ...value, input: forPod(value.input, name) });
  }
  return all;
}

import { explain, quote, wrongSetting, type Fault } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import type { Input } from './kinds.ts';
import { KEYS_BY_VARIABLE, SETTINGS, flagOf, type Setting, type Table } from './settings.ts';
import { nearest } from './suggest.ts';

/** Settings as they were written, by key, each with the place to name in an error. */
export type Given = ReadonlyMap<string, { readonly input: Input; readonly place: string }>;

// Kubernetes injects these for a Service whose name starts with "certferry".
const SERVICE_LINK = /_PORT(_|$)|_SERVICE_HOST$/;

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

/** Gathers the variables and, over them, the flags. */
export function gather(environment: Environment, flags: Readonly<Record<string, unknown>>): Given {
  const given = new Map<string, { input: Input; place: string }>();
  for (const [variable, input = ''] of Object.entries(environment)) {
    if (!/^\s*certferry[_-]/i.test(variable) || SERVICE_LINK.test(variable)) continue;
    const key = KEYS_BY_VARIABLE.get(variable);
    if (!key) {
      const meant = nearest(variable, [...KEYS_BY_VARIABLE.keys()]);
      throw wrongSetting(`unknown variable ${quote(variable)}; did you mean ${meant}?`);
    }
    given.set(key, { input, place: variable });
  }
  for (const key of Object.keys(SETTINGS)) {
    const input = flags[key];
    if (typeof input === 'string') given.set(key, { input, place: flagOf(key) });
  }
  return given;
}

function parseSetting(key: string, { kind, default: fallback }: Setting, given: Given): unknown {
  const { input = '', place = key } = given.get(key) ?? {};
  const trimmed = typeof input === 'string' ? input.trim() : input;
  // Trimming would take the indentation from the first line of YAML alone.
  if (trimmed.length > 0) return parseAt(place, () => kind.parse(key === 'bundles' ? input : trimmed));
  if (key === 'roleArn' && given.has(key)) {
    throw wrongAt(place, "it is empty; give the role's ARN, or remove the setting to read as the pod's own identity");
  }
  if (fallback !== undefined) return kind.parse(fallback);
  return kind.shape === 'list' ? kind.parse([]) : undefined;
}

export function parseTable<Values>(table: Table<Values>, given: Given): Values {
  const settings = Object.entries<Setting>(table);
  return Object.fromEntries(settings.map(([key, setting]) => [key, parseSetting(key, setting, given)])) as Values;
}

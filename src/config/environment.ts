// Reads settings from variables and flags.
import { quote, wrongSetting } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import type { Input } from './kinds.ts';
import { KEYS_BY_VARIABLE, SETTINGS, flagOf, variableOf } from './settings.ts';
import { nearest } from './suggest.ts';

/** The variables that certferry and its libraries read, besides its settings. */
const READ = /^((AWS|KUBERNETES|POD)_\w+|KUBECONFIG|HTTPS_PROXY|NO_PROXY|https_proxy|no_proxy)$/;

// Kubernetes injects these for a Service whose name starts with "certferry".
const SERVICE_LINK = /_PORT(_|$)|_SERVICE_HOST$/;

/** A variable that is filled from a Secret often ends with a line end. The AWS SDK reads them itself, so they change in place. */
export function trimVariables(environment: Record<string, string | undefined>): void {
  for (const [name, value] of Object.entries(environment)) if (READ.test(name)) environment[name] = value?.trim();
}

/** Gathers the variables and, over them, the flags. */
export function gather(
  environment: Environment,
  flags: Readonly<Record<string, unknown>>,
): Map<string, { input: Input; place: string }> {
  const given = new Map<string, { input: Input; place: string }>();
  for (const [variable, input = ''] of Object.entries(environment)) {
    if (!/^\s*certferry[_-]/i.test(variable) || SERVICE_LINK.test(variable)) continue;
    const key = KEYS_BY_VARIABLE.get(variable);
    if (!key) {
      const meant = nearest(variable.replace(/^\s*certferry/i, ''), Object.keys(SETTINGS));
      const fix = meant ? `did you mean ${variableOf(meant)}?` : 'remove it';
      throw wrongSetting(`unknown variable ${quote(variable)}; ${fix}`);
    }
    given.set(key, { input, place: variable });
  }
  for (const key of Object.keys(SETTINGS)) {
    const input = flags[key];
    if (typeof input === 'string') given.set(key, { input, place: flagOf(key) });
  }
  return given;
}

export const VARIABLE_SPELLING = { nameOf: variableOf, place: 'settings' };

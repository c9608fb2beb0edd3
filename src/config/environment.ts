// Reads settings from variables and flags.
import { quote, wrongSetting } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import type { Given, GivenValue, Spelling } from './given.ts';
import { KEYS_BY_VARIABLE, SETTINGS, flagOf, variableOf } from './settings.ts';
import { editDistance, nearest } from './suggest.ts';

/** The variables that certferry and its libraries read, besides its settings. */
const READ = /^((AWS|KUBERNETES|POD)_\w+|KUBECONFIG|HTTPS_PROXY|NO_PROXY|https_proxy|no_proxy)$/;

/** Other programs use these names too, so without the prefix they say nothing about certferry. So do all of one word. */
const COMMON_NAMES = [
  'LOG_LEVEL',
  'PID_FILE',
  'POLL_INTERVAL',
  'RESYNC_INTERVAL',
  'FILE_MODE',
  'CERT_MODE',
  'KEY_FORMAT',
];

/** A variable that is filled from a Secret often ends with a line end. The AWS SDK reads them itself, so they change in place. */
export function trimVariables(environment: Record<string, string | undefined>): void {
  for (const [name, value] of Object.entries(environment)) if (READ.test(name)) environment[name] = value?.trim();
}

/** Kubernetes gives each container such variables for every Service in its namespace, whatever that is called. */
function isServiceLink(name: string, value: string): boolean {
  if (/_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?$/.test(name)) return true;
  return name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value);
}

function refuseUnknown(variable: string, setting: string): never {
  const meant = nearest(setting, Object.keys(SETTINGS)) ?? (/^verify.?(port|host)$/i.test(setting) && 'verifyAddress');
  const fix = meant ? `did you mean ${variableOf(meant)}?` : 'remove it';
  throw wrongSetting(`unknown variable ${quote(variable)}; ${fix}`);
}

/** Ignoring a variable that was meant as a setting could let a wrong leaf pass, or read with the wrong role. */
function checkOtherVariable(variable: string, given: Given): void {
  const [, prefix = '', rest = ''] = /^\s*(cert[_-]?[a-z]+|[a-z]+)[_-](.*)$/is.exec(variable) ?? [];
  const slips = editDistance(prefix.slice(0, 16).toLowerCase(), 'certferry');
  if (slips === 0 || (slips <= 2 && nearest(rest, Object.keys(SETTINGS)))) refuseUnknown(variable, rest);

  const key = KEYS_BY_VARIABLE.get(`CERTFERRY_${variable}`);
  if (key === undefined || given.has(key) || SETTINGS[key]?.isInternal) return;
  if (variable.includes('_') && !COMMON_NAMES.includes(variable))
    throw wrongSetting(`the variable ${variable} would be ignored; name it ${variableOf(key)}, or unset it`);
}

/** Gathers the variables and, over them, the flags. */
export function gather(environment: Environment, flags: Readonly<Record<string, unknown>>): Given {
  const given = new Map<string, GivenValue>();
  const others: string[] = [];
  for (const [variable, input = ''] of Object.entries(environment)) {
    const key = KEYS_BY_VARIABLE.get(variable);
    if (key) given.set(key, { input, place: variable });
    else if (!isServiceLink(variable, input)) others.push(variable);
  }
  for (const key of Object.keys(SETTINGS)) {
    const input = flags[key];
    if (typeof input === 'string') given.set(key, { input, place: flagOf(key) });
  }
  for (const variable of others) checkOtherVariable(variable, given);
  return given;
}

export const VARIABLE_SPELLING: Spelling = { nameOf: variableOf, place: 'settings' };

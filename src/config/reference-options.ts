// The options of a reference: what follows its "?".
import { quote, wrongSetting } from '../lib/errors.ts';
import type { AwsService, Pointer } from './reference.ts';
import { suggestion } from './suggest.ts';

export type Scheme = 'secret' | 'configmap' | 'file' | AwsService;

const FLAGS = ['optional', 'base64', 'raw'] as const;
const WITH_VALUES = ['match', 'path', 'region', 'stage', 'version', 'failover'] as const;
const ALL: readonly string[] = [...FLAGS, ...WITH_VALUES];
type Option = (typeof FLAGS | typeof WITH_VALUES)[number];

/** Every kind of source, with the options that fit it. */
export const OPTIONS: Readonly<Record<Scheme, readonly Option[]>> = {
  secret: ['optional', 'base64', 'match', 'path'],
  configmap: ['optional', 'base64', 'match', 'path'],
  file: ['optional', 'base64', 'match', 'path', 'raw'],
  'aws-sm': ['optional', 'base64', 'match', 'path', 'raw', 'region', 'stage', 'version', 'failover'],
  'aws-ssm': ['optional', 'base64', 'match', 'path', 'raw', 'region', 'version'],
  'aws-acm': ['optional', 'match', 'region'],
};

export type Options = ReadonlyMap<Option, string | undefined>;

export function splitOnce(text: string, separator: string): [string, string | undefined] {
  const index = text.indexOf(separator);
  return index < 0 ? [text, undefined] : [text.slice(0, index), text.slice(index + separator.length)];
}

function optionNamed(typed: string, scheme: Scheme): Option {
  const valid = OPTIONS[scheme];
  const name = valid.find((option) => option === typed.toLowerCase());
  if (name) return name;
  const problem = ALL.includes(typed.toLowerCase())
    ? `the option ${quote(typed)} does not fit this source.`
    : `unknown option ${quote(typed)}; ${suggestion(typed, valid) ?? 'remove it.'}`;
  throw wrongSetting(`${problem} The options of ${scheme}:// are ${valid.join(', ')}`);
}

export function parseOptions(query: string | undefined, scheme: Scheme): Options {
  const options = new Map<Option, string | undefined>();
  for (const part of query?.split('&') ?? []) {
    // A pattern may hold a "?", so it is a slip only in front of an option's name.
    if (new RegExp(`\\?(${ALL.join('|')})(=|$)`, 'i').test(part)) {
      throw wrongSetting('only the first option follows a "?"; join the others with "&"');
    }
    const [typed, value] = splitOnce(part, '=');
    const name = optionNamed(typed, scheme);
    const isFlag = FLAGS.some((flag) => flag === name);
    if (options.has(name)) throw wrongSetting(`the option "${name}" is given twice`);
    if (isFlag ? value !== undefined : !value) {
      throw wrongSetting(`write the option as ?${name}${isFlag ? ', with no value' : '=VALUE'}`);
    }
    options.set(name, value);
  }
  return options;
}

/** A JSON pointer, except that a final slash names no key: "/" is the whole object. */
export function parsePointer(options: Options): Pointer | undefined {
  const text = options.get('path');
  if (text === undefined) return undefined;
  if (!text.startsWith('/')) throw wrongSetting('write ?path as keys that each follow a slash: ?path=/a/b');
  if (/~(?![01])/.test(text)) throw wrongSetting('in ?path, write "~" as ~0, and a "/" inside a key as ~1');
  const keys = text.replace(/\/$/, '').split('/').slice(1);
  return {
    keys: keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~')),
    optional: options.has('optional'),
  };
}

export const showPointer = ({ keys }: Pointer): string =>
  `/${keys.map((key) => key.replaceAll('~', '~0').replaceAll('/', '~1')).join('/')}`;

// The kinds of value that settings share, and how each is written. Every parser gets trimmed, non-empty input.
import { resolve } from 'node:path';
import { fileNameProblem } from '../lib/data.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { KUBERNETES_NAME, labelOf, parseReference } from './parse-reference.ts';
import { splitOnce } from './reference-options.ts';
import { PROTOCOLS, type Address, type Reference, type VerifyAddress, type VerifyTargets } from './spec.ts';
import { WORKLOAD_KINDS, type Workload } from './workload.ts';

/** Text, or the items of a list in the config file. */
export type Input = string | readonly string[];

export interface Kind<T> {
  /** Stands for the value in help text. */
  readonly hint: string;
  /** The items of a `list` are parted by commas or white space, and those of `lines` only by line ends. */
  readonly shape: 'text' | 'boolean' | 'list' | 'lines' | 'command';
  readonly parse: (input: Input) => T;
  /** Rewrites each reference in the input, for a kind that holds some. */
  readonly mapReferences?: (input: Input, change: (reference: string) => string) => Input;
  /** {pod} in the input stands for the pod's name. */
  readonly takesPodName?: boolean;
}

export const hasItems = ({ shape }: Kind<unknown>): boolean => shape === 'list' || shape === 'lines';

/** For a kind whose value, or each of whose items, is a reference. */
export function ofReferences<T>(kind: Kind<T>): Kind<T> {
  return {
    ...kind,
    takesPodName: true,
    mapReferences(input, change) {
      if (typeof input !== 'string') return input.map((item) => change(item.trim()));
      return kind.shape === 'list' ? input.replace(/[^\s,]+/g, change) : change(input.trim());
    },
  };
}

export function single<T>(hint: string, parse: (text: string) => T): Kind<T> {
  return {
    hint,
    shape: 'text',
    parse(input) {
      if (typeof input !== 'string') throw wrongSetting('write one value, not a list');
      return parse(input);
    },
  };
}

export const splitList = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

export function list<T>(hint: string, parse: (items: readonly string[]) => T): Kind<T> {
  const split = (input: Input): readonly string[] =>
    typeof input === 'string' ? splitList(input) : input.map((item) => item.trim()).filter(Boolean);
  return { hint, shape: 'list', parse: (input) => parse(split(input)) };
}

/** The lines that are not blank, each trimmed. */
export const linesOf = (input: Input): string[] =>
  [input]
    .flat()
    .flatMap((text) => text.split(/[\r\n]+/))
    .map((line) => line.trim())
    .filter(Boolean);

export function choose<T extends string>(choices: readonly T[], text: string): T {
  const choice = choices.find((name) => name.toLowerCase() === text.toLowerCase());
  if (choice === undefined) throw wrongSetting(`${quote(text)} is not known; use one of ${choices.join(', ')}`);
  return choice;
}

export const oneOf = <T extends string>(hint: string, choices: readonly T[]): Kind<T> =>
  single(hint, (text) => choose(choices, text));

export const someOf = <T extends string>(hint: string, choices: readonly T[]): Kind<readonly T[]> =>
  list(hint, (items) => [...new Set(items.map((item) => choose(choices, item)))]);

export const matching = (hint: string, pattern: RegExp, fix: string): Kind<string> =>
  single(hint, (text) => {
    if (!pattern.test(text)) throw wrongSetting(fix);
    return text;
  });

export const path: Kind<string> = single('path', (text) => resolve(text));

export const boolean: Kind<boolean> = {
  ...single('boolean', (text) => {
    if (/^(true|yes|on|1)$/i.test(text)) return true;
    if (/^(false|no|off|0)$/i.test(text)) return false;
    throw wrongSetting(`${quote(text)} is neither true nor false; write one of those`);
  }),
  shape: 'boolean',
};

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const duration = (shortest = 0): Kind<number> =>
  single('duration', (text) => {
    let total = 0;
    const rest = text
      .toLowerCase()
      .replace(/(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhd]) ?/gy, (_, n: string, unit: string) => {
        total += Number(n) * (UNITS[unit] ?? NaN);
        return '';
      });
    if (rest !== '' && text !== '0')
      throw wrongSetting(`${quote(text)} is not a duration; write 500ms, 30s, 5m, 7d or 1h30m`);
    if (total < shortest) throw wrongSetting(`${quote(text)} is too short; write at least ${shortest}ms`);
    if (total > 3650 * 86_400_000) throw wrongSetting(`${quote(text)} is too long; write at most 3650d`);
    return Math.round(total);
  });

// Modes that people give to files. In decimal, as kubectl prints them, none of these is another of them.
const USUAL_MODES = [0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666, 0o700, 0o750, 0o755, 0o770, 0o777];

export const mode: Kind<number> = single('mode', (text) => {
  if (/^[1-9]\d\d$/.test(text) && USUAL_MODES.includes(Number(text))) {
    const octal = `0${Number(text).toString(8)}`;
    throw wrongSetting(
      `${text} is ambiguous: modes are octal here, but it is also how Kubernetes prints ${octal} in decimal; write ${octal}, or whichever mode you mean, with its leading 0`,
    );
  }
  const digits = /^(?:0o?)?([4-7][0-7]{2})$/i.exec(text)?.[1];
  if (!digits)
    throw wrongSetting(`${quote(text)} is not an octal mode that lets the owner read; write one such as 0640`);
  return parseInt(digits, 8);
});

export const reference: Kind<Reference> = ofReferences(single('reference', parseReference));

/** In a list of references, an item that follows a path may be the rest of it. */
export function checkPathIsWhole(item: string, previous = ''): void {
  if (/^(file:|\.{0,2}\/)/i.test(previous) && !/^(arn:|\.{0,2}\/|.*:\/\/)/.test(item))
    throw wrongSetting(
      'a space or a comma ends a reference, and what follows this path is none. If the path has one, give it under bundles as an item of a list: ["file:///my certs"]',
    );
}

export const references: Kind<readonly Reference[]> = ofReferences(
  list('references', (items) => {
    enforce('references', items.length);
    return items.map((item, index) => {
      checkPathIsWhole(item, items[index - 1]);
      return parseReference(item);
    });
  }),
);

function parseLocation(text: string): Reference {
  if (!text.includes('://')) {
    const origin = { kind: 'file', path: resolve(text) } as const;
    return { origin, label: labelOf(origin), optional: false, base64: false };
  }
  const parsed = parseReference(text);
  if (!['configmap', 'file'].includes(parsed.origin.kind) || parsed.optional || parsed.base64) {
    throw wrongSetting('write a path or configmap://NAME#FIELD, with no options');
  }
  return parsed;
}

export const configLocation: Kind<Reference> = {
  ...ofReferences(single('location', parseLocation)),
  takesPodName: false,
};

export const renames: Kind<ReadonlyMap<string, string>> = list('pairs', (items) => {
  const pairs = new Map<string, string>();
  for (const item of items) {
    const [from, to] = splitOnce(item, '=');
    if (!from || !to) throw wrongSetting(`${quote(item)} is not a pair; write old=new, with no spaces`);
    const problem = fileNameProblem(to);
    if (problem) throw wrongSetting(`${quote(to)} cannot be a file name, as ${problem}; choose another`);
    if (pairs.has(from)) throw wrongSetting(`${quote(from)} is renamed twice; keep one`);
    pairs.set(from, to);
  }
  return pairs;
});

const SIGNALS = ['HUP', 'USR1', 'USR2', 'WINCH', 'TERM', 'INT', 'QUIT'] as const;

export const signal: Kind<NodeJS.Signals> = single('signal', (text) =>
  choose(
    SIGNALS.map((name) => `SIG${name}` as const),
    /^sig/i.test(text) ? text : `SIG${text}`,
  ),
);

function parseAddress(text: string): Address | undefined {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text) ?? [];
  return port && Number(port) < 65536 ? { host: bracketed ?? plain ?? '', port: Number(port) } : undefined;
}

export const listenAddress: Kind<Address | 'off'> = single('address', (text) => {
  const address = text.toLowerCase() === 'off' ? 'off' : parseAddress(/^\d+$/.test(text) ? `:${text}` : text);
  if (!address) throw wrongSetting(`${quote(text)} is not an address; write :9753, 127.0.0.1:9753, [::1]:9753 or off`);
  return address;
});

export const verifyAddress: Kind<VerifyAddress> = single('address', (text) => {
  const [, scheme = 'tls', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/.exec(text) ?? [];
  const protocol = PROTOCOLS.find((name) => name === scheme.toLowerCase().replace('postgresql', 'postgres'));
  const address = parseAddress(rest);
  if (!protocol || !address?.port)
    throw wrongSetting('write host:port or postgres://host:port; mysql://, nats:// and tls:// work too');
  return { protocol, host: address.host || '127.0.0.1', port: address.port };
});

export const verifyTargets: Kind<VerifyTargets> = list('addresses', (items) => {
  enforce('references', items.length);
  const word = items.map((item) => item.toLowerCase()).find((item) => item === 'auto' || item === 'off');
  if (word && items.length > 1) throw wrongSetting(`write ${word} alone, or only addresses`);
  if (word) return word === 'auto' ? 'auto' : [];
  return items.map((item) => verifyAddress.parse(item));
});

export const url: Kind<string> = single('url', (text) => {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text))
    throw wrongSetting('write a URL such as http://127.0.0.1:8080/reload');
  return text;
});

export const workload: Kind<Workload | 'self'> = single('workload', (text) => {
  if (text.toLowerCase() === 'self') return 'self';
  const [kind, name] = splitOnce(text, '/');
  if (!name || !KUBERNETES_NAME.test(name))
    throw wrongSetting('write self, deployment/NAME, statefulset/NAME, daemonset/NAME or rollout/NAME');
  return { kind: choose(Object.keys(WORKLOAD_KINDS) as Workload['kind'][], kind), name };
});

function commandWords(text: string): unknown {
  if (!text.startsWith('[')) {
    if (/["']/.test(text))
      throw wrongSetting('quotes mean nothing without a shell; write a JSON array: ["prog", "an argument"]');
    return text.split(/\s+/);
  }
  try {
    return JSON.parse(text);
  } catch {
    throw wrongSetting('this is not valid JSON; write an array such as ["prog", "an argument"]');
  }
}

export const command: Kind<readonly [string, ...string[]]> = {
  hint: 'command',
  shape: 'command',
  parse(input) {
    const words = typeof input === 'string' ? commandWords(input) : input;
    if (!Array.isArray(words) || !words[0] || words.some((word) => typeof word !== 'string' || word.includes('\0'))) {
      throw wrongSetting('write a program and its arguments, each a string');
    }
    return words as [string, ...string[]];
  },
};

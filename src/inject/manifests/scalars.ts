// What a plain scalar means to Kubernetes, whose parser follows YAML 1.1: `no` is false, and `0440` is octal.
import { FAILSAFE_SCHEMA, Type } from 'js-yaml';
import { BARE_CR_HINT, NO_BREAK_SPACE_HINT } from '../../config/yaml.ts';

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^[-+]?(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/** Underscores count for nothing once a number has begun. */
const digitsOf = (text: string): string => (/^[-+\d]/.test(text) ? text.replaceAll('_', '') : text);

function integer(text: string): number | bigint {
  const size = BigInt(text.replace(/^[-+]/, '').replace(/^0(?=\d)/, '0o'));
  const value = text.startsWith('-') ? -size : size;
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

const scalar = (tag: string, resolve: (text: string) => boolean, construct: (text: string) => unknown): Type =>
  new Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text: string | null) => resolve(text ?? ''),
    construct,
  });

const isNull = (text: string): boolean => /^(~|null|Null|NULL|)$/.test(text);
const isTrue = (text: string): boolean => TRUE.test(text);
const isInteger = (text: string): boolean => INTEGER.test(digitsOf(text));
const isFloat = (text: string): boolean => FLOAT.test(digitsOf(text)) && Number.isFinite(Number(digitsOf(text)));
const isAnything = (): boolean => true;

export const KUBERNETES_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', isNull, () => null),
    scalar('bool', (text) => isTrue(text) || FALSE.test(text), isTrue),
    scalar('int', isInteger, (text) => integer(digitsOf(text))),
    scalar('float', isFloat, (text) => Number(digitsOf(text))),
    scalar('merge', (text) => text === '<<', String),
  ],
  explicit: [
    scalar('binary', isAnything, (text) => Buffer.from(text, 'base64').toString()),
    scalar('timestamp', isAnything, (text) => text),
  ],
});

/** Whether every YAML parser reads this text as itself when it has no quotes. */
export const needsNoQuotes = (text: string): boolean =>
  /^[A-Za-z/][\w./-]*$/.test(text) && !/^(y|n|yes|no|true|false|on|off|null)$/i.test(text);

const NO_BREAK_SPACE = '\u00a0';
/** Where YAML needs a real space: in the indentation, after a dash, and after a key. */
const MISPLACED = /^[ -]*(?:[\w./][\w./-]*: *)?\u00a0/;

/** Whether a scalar without quotes holds what was meant as YAML's own space. In quotes or a block, it is text. */
export const hasMisplacedSpace = (scalar: string): boolean => MISPLACED.test(scalar);

/** The first line, from 0, with a character that only looks like a space or a line end, and what to do about it. */
export function findInvisible(text: string): { line: number; cause: string } | undefined {
  if (!text.includes(NO_BREAK_SPACE) && !/\r[^\n]/.test(text)) return undefined;
  for (const [line, content] of text.split('\n').entries()) {
    if (MISPLACED.test(content)) return { line, cause: NO_BREAK_SPACE_HINT };
    if (/\r./.test(content)) return { line, cause: BARE_CR_HINT };
  }
  return undefined;
}

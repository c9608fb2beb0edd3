// A stream of manifests, read as kubectl reads it. js-yaml does the reading, since it is several times as quick as
// `yaml`, and most of a stream is documents that are only passed through.
import { isUtf8 } from 'node:buffer';
import { FAILSAFE_SCHEMA, Type, YAMLException, load, type EventType, type State } from 'js-yaml';
import { BARE_CR_HINT, NO_BREAK_SPACE_HINT } from '../../config/yaml.ts';
import { wrongSetting } from '../../lib/errors.ts';

export interface Document {
  /** With the line of dashes before it, if it has one. */
  readonly text: string;
  readonly line: number;
}

/** What aliases may add to a stream, beyond the size of a document that has none. */
const ALIAS_BYTES = 4 * 2 ** 20;

// The parser's own messages quote the input, which may be a Secret.
const SYNTAX_HINTS: readonly (readonly [RegExp, string])[] = [
  [/tab char/, 'indent with spaces, not tabs'],
  [/alias/, 'an alias has no anchor; quote a value that starts with "*"'],
  [/\btag\b/, 'a tag is not known or does not fit; quote a value that starts with "!"'],
  [/quoted scalar/, 'a quote is not closed'],
  [/flow collection/, 'a bracket or a comma is missing'],
  [/escape|hexadecimal/, 'a backslash in double quotes starts no known escape; double it'],
  [/non-printable|null byte|JSON character/, 'it holds a control character; remove it'],
  [/maxDepth|merge keys/i, 'it is nested or merged too deeply'],
  [/single document|document separator/, 'check the indentation, and put "---" alone on a line between documents'],
];

// Kubernetes' parser follows YAML 1.1 for a scalar without quotes: `no` is false, and `0440` is octal.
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

const KUBERNETES_SCHEMA = FAILSAFE_SCHEMA.extend({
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

const NO_BREAK_SPACE = '\u00a0';
/** Where YAML needs a real space: in the indentation, after a dash, and after a key. */
const MISPLACED_SPACE = /^[ -]*(?:[\w./][\w./-]*: *)?\u00a0/;

/** Whether a scalar without quotes holds what was meant as YAML's own space. In quotes or a block, it is text. */
const hasMisplacedSpace = (scalar: string): boolean => MISPLACED_SPACE.test(scalar);

/** The first line, from 0, with a character that only looks like a space or a line end, and what to do about it. */
function findInvisible(text: string): { line: number; cause: string } | undefined {
  if (!text.includes(NO_BREAK_SPACE) && !/\r[^\n]/.test(text)) return undefined;
  for (const [line, content] of text.split('\n').entries()) {
    if (MISPLACED_SPACE.test(content)) return { line, cause: NO_BREAK_SPACE_HINT };
    if (/\r./.test(content)) return { line, cause: BARE_CR_HINT };
  }
  return undefined;
}

/** Lines that come along when manifests are copied from elsewhere. */
const FOREIGN_LINES: readonly (readonly [RegExp, string])[] = [
  [/^(```|~~~)/, 'it is a Markdown fence; keep only the YAML between the fences'],
  [/^\s*\/\/ /, 'JSON and YAML have no "//" comments; remove it'],
];

/** The first such line, from 0, and what to do about it. */
function findForeignLine(text: string, failedAt: number): { line: number; cause: string } | undefined {
  for (const [line, content] of text.split('\n').entries()) {
    const cause = FOREIGN_LINES.find(([pattern]) => pattern.test(content))?.[1];
    // An indented line may be part of a block of text, unless the parser stopped right at it.
    if (cause && (/^\S/.test(content) || Math.abs(line - failedAt) <= 1)) return { line, cause };
  }
  return undefined;
}

/** PowerShell's `>` writes UTF-16. */
export function decode(bytes: Buffer): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  if (!encoding && !isUtf8(bytes)) throw wrongSetting('the manifests are not UTF-8 text. Save them as UTF-8');
  return new TextDecoder(encoding).decode(bytes);
}

export function splitDocuments(text: string): Document[] {
  let next = 1;
  return text.split(/(?<=\n)(?=---(?:\s|$))/).map((part) => {
    const line = next;
    next += part.split('\n').length - 1;
    return { text: part, line };
  });
}

export function membersOf(value: unknown): Iterable<[number | string, unknown]> {
  if (Array.isArray(value)) return value.entries();
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}

/** An alias costs nothing until it is copied, and one that is inside its own anchor never ends. */
function checkExpansion(value: unknown, allowance: { bytes: number }, depth = 0): void {
  if (allowance.bytes < 0 || depth > 200) throw wrongSetting('its aliases make it too large. Use fewer of them');
  if (typeof value === 'string') allowance.bytes -= value.length;
  for (const [key, member] of membersOf(value)) {
    allowance.bytes -= 16 + String(key).length;
    checkExpansion(member, allowance, depth + 1);
  }
}

/** A directive on the last line belongs to the next document. */
export function withoutDirective(text: string): string {
  const start = text.trimEnd().lastIndexOf('\n') + 1;
  return text.startsWith('%YAML ', start) ? text.slice(0, start) : text;
}

function parseDocument({ text, line }: Document): unknown {
  const invalid = (fault: { line: number; cause: string }): Error =>
    wrongSetting(`not valid YAML at line ${line + fault.line}: ${fault.cause}`);
  const invisible = findInvisible(text);
  // A no-break space often parses, as part of a key that nothing then reads. "?" is the tag of a plain scalar.
  const listener = (event: EventType, { tag, result }: State & { tag?: string }): void => {
    if (invisible && event === 'close' && tag === '?' && typeof result === 'string' && hasMisplacedSpace(result))
      throw invalid(invisible);
  };
  try {
    // `json` lets the last of two equal keys win, as it does for kubectl.
    return load(withoutDirective(text), { schema: KUBERNETES_SCHEMA, json: true, listener });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const cause = SYNTAX_HINTS.find(([pattern]) => pattern.test(error.reason))?.[1];
    const line = (error.mark as YAMLException['mark'] | undefined)?.line ?? 0;
    const general = { line, cause: cause ?? 'check the indentation, and quote a value that holds ": "' };
    throw invalid(findForeignLine(text, line) ?? invisible ?? general);
  }
}

/** Gives a function that parses the documents of one stream, which share one limit on their size in memory. */
export function documentParser(): (document: Document) => unknown {
  const allowance = { bytes: ALIAS_BYTES };
  return (document) => {
    const { text } = document;
    const value = parseDocument(document);
    if (text.includes('*')) {
      allowance.bytes += 12 * text.length;
      checkExpansion(value, allowance);
    }
    return value;
  };
}

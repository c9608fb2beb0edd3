// A stream of manifests, read as kubectl reads it. A document that is not changed is written back as it came.
import { isUtf8 } from 'node:buffer';
import { YAMLException, load, type EventType, type State } from 'js-yaml';
import { explain, wrongSetting } from '../../lib/errors.ts';
import { enforce, type Budget } from '../../lib/limits.ts';
import { KUBERNETES_SCHEMA, findInvisible, hasMisplacedSpace, needsNoQuotes } from './scalars.ts';

export interface Document {
  /** With the line of dashes before it, if it has one. */
  readonly text: string;
  readonly line: number;
}

/** What aliases may add to a stream, beyond the size of a document that has none. */
const ALIAS_BYTES = 4 * 2 ** 20;

// The parser's own messages quote the input, which may be a Secret.
const CAUSES: readonly (readonly [RegExp, string])[] = [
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

function membersOf(value: unknown): Iterable<[number | string, unknown]> {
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
function withoutDirective(text: string): string {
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
    const cause = CAUSES.find(([pattern]) => pattern.test(error.reason))?.[1];
    throw invalid(
      invisible ?? {
        line: (error.mark as YAMLException['mark'] | undefined)?.line ?? 0,
        cause: cause ?? 'check the indentation, and quote a value that holds ": "',
      },
    );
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

/** JSON's escapes are YAML's too. These characters end a line or are refused in YAML 1.1, so they get one as well. */
const quoted = (text: string): string =>
  JSON.stringify(text).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

function inline(value: unknown): string {
  if (typeof value === 'string') return needsNoQuotes(value) ? value : quoted(value);
  return typeof value === 'bigint' ? String(value) : JSON.stringify(value);
}

const hasMembers = (value: unknown): boolean =>
  Array.isArray(value) ? value.length > 0 : [...membersOf(value)].some(([, member]) => member !== undefined);

/** `opening` starts the first line in place of the indentation, since a list's item starts after its dash. */
function writeLines(value: unknown, write: (line: string) => void, depth = 0, opening = ''): void {
  enforce('nesting', depth + 1);
  const indentation = '  '.repeat(depth);
  let start = opening || indentation;
  for (const [key, member] of membersOf(value)) {
    if (member === undefined) continue;
    const head = start + (typeof key === 'number' ? '-' : `${inline(key)}:`);
    start = indentation;
    if (!hasMembers(member)) {
      write(`${head} ${inline(member)}`);
    } else if (typeof key === 'number') {
      writeLines(member, write, depth + 1, `${head} `);
    } else {
      write(head);
      writeLines(member, write, depth + 1);
    }
  }
}

/**
 * Writes objects in place of a document. Its opening comments stay, since Helm names the source file there.
 * Indentation can make a document thirty times as long, so those of one stream share a budget.
 */
export function writeDocuments(objects: readonly unknown[], { text }: Document, budget: Budget): string {
  const opening = /^(?:---[ \t]*)?((?:\s*#.*)*)/.exec(text)?.[1]?.trim().replaceAll('\r', '');
  const lines: string[] = [];
  const write = (line: string): void => {
    budget.spend('injectedBytes', line.length + 1);
    lines.push(line);
  };
  try {
    for (const object of objects) {
      write(opening ? `---\n${opening}` : '---');
      writeLines(object, write);
    }
  } catch (error) {
    throw wrongSetting(`${explain(error)}. Inject the workloads apart from the rest`);
  }
  return `${lines.join('\n')}\n`;
}

/** The first document of a file may lack its dashes, and the last its line end. */
export const joinDocuments = (texts: readonly string[]): string =>
  texts
    .map((text, index) => (index === 0 || /^---(\s|$)/.test(text) ? text : `---\n${text}`))
    .map((text, index) => (index === texts.length - 1 || text.endsWith('\n') ? text : `${text}\n`))
    .join('');

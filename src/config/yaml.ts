// YAML as a tree of text. No number is ever made of a scalar, so the mode 0440 stays "0440".
import { isUtf8 } from 'node:buffer';
import { CST, Lexer, LineCounter, isAlias, isMap, isScalar, isSeq, parseDocument, type Node } from 'yaml';
import { quote, within, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';

export interface Entry {
  readonly line: number;
  readonly value: string | readonly Entry[] | Mapping;
}

export type Mapping = ReadonlyMap<string, Entry>;

export const isMapping = (value: Entry['value']): value is Mapping => value instanceof Map;

// The parser's own messages quote the file.
const SYNTAX_HINTS: Readonly<Record<string, string>> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  MULTIPLE_DOCS: 'keep one document in the file',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation, and quote a value that holds ": "',
  MULTILINE_IMPLICIT_KEY: 'this line is not "name: value"',
  MISSING_CHAR: 'a quote, bracket or colon is missing',
};

export const NO_BREAK_SPACE_HINT = 'it has a no-break space; type a plain one';
export const BARE_CR_HINT = 'its lines end in a bare CR; save it with LF or CRLF';

function invisibleCause(line: string): string | undefined {
  if (line.includes('\u00a0')) return NO_BREAK_SPACE_HINT;
  return /\r./.test(line) ? BARE_CR_HINT : undefined;
}

const invalidAt = (line: number, hint: string): Error => wrongSetting(`line ${line}: this is not valid YAML: ${hint}`);

/** Refuses what would exhaust the parser's memory or stack, before it runs. */
function checkBulk(text: string): void {
  let [tokens, depth, indicators] = [0, 0, 0];
  for (const token of new Lexer().lex(text)) {
    const type = CST.tokenType(token);
    if (type === 'flow-map-start' || type === 'flow-seq-start') depth++;
    else if (type === 'flow-map-end' || type === 'flow-seq-end') depth = Math.max(0, depth - 1);
    else if (type === 'newline') indicators = 0;
    else if (depth === 0 && (type === 'seq-item-ind' || type === 'explicit-key-ind' || type === 'map-value-ind'))
      indicators++;
    enforce('nesting', depth + indicators);
    enforce('configTokens', ++tokens);
  }
}

/** The parser keeps an Error for each mistake, and the stacks of thousands would fill the heap. */
function withoutStacks<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

class TreeBuilder {
  readonly #lines: LineCounter;
  readonly #anchors = new Map<string, { value: Entry['value']; size: number }>();
  #aliases = 0;
  #size = 0;

  constructor(lines: LineCounter) {
    this.#lines = lines;
  }

  build(node: Node | null, depth: number): Entry {
    enforce('nesting', depth);
    const { line } = this.#lines.linePos(node?.range?.[0] ?? 0);
    if (isAlias(node)) return { line, value: this.#follow(node.source, line) };
    const sizeBefore = this.#size;
    const value = this.#valueOf(node, depth);
    if (node?.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - sizeBefore });
    return { line, value };
  }

  #follow(name: string, line: number): Entry['value'] {
    const anchor = this.#anchors.get(name);
    if (!anchor) throw wrongSetting(`line ${line}: the alias ${quote(name)} has no anchor before it`);
    enforce('aliases', ++this.#aliases);
    this.#size += anchor.size;
    try {
      enforce('configBytes', this.#size);
    } catch (error) {
      throw within(`line ${line}, with its aliases expanded`, error);
    }
    return anchor.value;
  }

  #valueOf(node: Node | null, depth: number): Entry['value'] {
    this.#size++;
    if (isSeq<Node>(node)) return node.items.map((item) => this.build(item, depth + 1));
    if (isMap<Node, Node | null>(node)) return this.#mapping(node.items, depth + 1);
    if (!isScalar<string>(node)) return '';
    this.#size += node.value.length;
    return node.type === 'PLAIN' && /^(~|null|Null|NULL)$/.test(node.value) ? '' : node.value;
  }

  #mapping(pairs: readonly { key: Node; value: Node | null }[], depth: number): Mapping {
    const own = new Map<string, Entry>();
    for (const pair of pairs) {
      const { line, value: key } = this.build(pair.key, depth);
      if (typeof key !== 'string') throw wrongSetting(`line ${line}: quote a value that starts with "{{"`);
      // As indentation, it becomes part of the key.
      if (key.startsWith('\u00a0')) throw invalidAt(line, NO_BREAK_SPACE_HINT);
      if (own.has(key)) throw wrongSetting(`line ${line}: ${quote(key)} appears twice; keep one`);
      own.set(key, { line, value: this.build(pair.value, depth).value });
    }
    const merge = own.get('<<');
    if (!merge) return own;
    own.delete('<<');
    const bases: readonly Entry[] = Array.isArray(merge.value) ? merge.value : [merge];
    const inherited = bases.toReversed().flatMap(({ value }) => {
      if (!isMapping(value)) throw wrongSetting(`line ${merge.line}: "<<" takes an alias of a mapping`);
      return [...value];
    });
    return new Map([...inherited, ...own]);
  }
}

export function parseYaml(bytes: Buffer): Entry {
  enforce('configBytes', bytes.length);
  if (!isUtf8(bytes) || bytes.includes(0)) throw wrongSetting('it is not UTF-8 text; save it as UTF-8');
  const text = new TextDecoder().decode(bytes);
  if (/^\s*(```|~~~)/.test(text)) throw wrongSetting('it begins with a Markdown fence; remove the lines of ```');
  checkBulk(text);
  const lines = new LineCounter();
  // The parser's check for repeated keys takes quadratic time; the builder makes its own.
  const document = withoutStacks(() =>
    parseDocument(text, {
      schema: 'failsafe',
      lineCounter: lines,
      uniqueKeys: false,
      prettyErrors: false,
    }),
  );
  const [error] = document.errors;
  if (error?.code === 'RESOURCE_EXHAUSTION') enforce('nesting', Infinity);
  if (error) {
    const { line } = lines.linePos(error.pos[0]);
    const hint =
      invisibleCause(text.split('\n')[line - 1] ?? '') ??
      SYNTAX_HINTS[error.code] ??
      error.code.toLowerCase().replaceAll('_', ' ');
    throw invalidAt(line, hint);
  }
  // With no line end, an opening comment takes in the whole file.
  if (!document.contents && /\r./.test(text)) throw invalidAt(1, BARE_CR_HINT);
  return new TreeBuilder(lines).build(document.contents, 0);
}

function withoutLines({ value }: Entry): unknown {
  if (typeof value === 'string') return value;
  return isMapping(value)
    ? Object.fromEntries([...value].map(([key, entry]) => [key, withoutLines(entry)]))
    : value.map(withoutLines);
}

/** As objects, lists and text. */
export const parsePlainYaml = (text: string): unknown => withoutLines(parseYaml(Buffer.from(text)));

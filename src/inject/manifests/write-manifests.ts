// Writes the documents that injection changed. What is written follows from the new value alone. The original document
// only lends its comments, and the spelling of the values that are the same as before.
import { isDeepStrictEqual } from 'node:util';
import * as yaml from 'yaml';
import { isFault, wrongSetting } from '../../lib/errors.ts';
import { enforce, type Budget } from '../../lib/limits.ts';
import { isObject } from '../pod-spec.ts';
import { membersOf, withoutDirective } from './read-manifests.ts';

/** With this schema every scalar is text, so the library never reads `no` or `0440` in another way than Kubernetes. */
const SCHEMA = { schema: 'failsafe', uniqueKeys: false, prettyErrors: false } as const;
const LAYOUT = { lineWidth: 0, doubleQuotedAsJSON: true, directives: false } as const;

/** These characters end a line or are refused in YAML 1.1, and the library does not escape them. */
const NEEDS_ESCAPE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;
/** Helm's note of the template that gave a document. */
const HELM_SOURCE = /^# Source: .*/m;

/** A place in the original document: its value as Kubernetes reads it, and its node as it was written. */
interface Original {
  readonly value: unknown;
  readonly node: unknown;
}

const NEW: Original = { value: undefined, node: undefined };

/** Whether every YAML parser reads this text as itself when it has no quotes. */
const needsNoQuotes = (text: string): boolean =>
  /^[A-Za-z/][\w./-]*$/.test(text) && !/^(y|n|yes|no|true|false|on|off|null)$/i.test(text);

const scalarOf = (text: string, type: yaml.Scalar['type']): yaml.Scalar =>
  Object.assign(new yaml.Scalar(text), { type });

function scalarFor(value: unknown, { value: before, node }: Original): yaml.Scalar {
  const spelling = value === before && yaml.isScalar<string>(node) && !node.tag ? node : undefined;
  if (typeof value !== 'string') return scalarOf(spelling?.value || String(value), 'PLAIN');
  if (spelling?.value === value && value.search(NEEDS_ESCAPE) < 0) return scalarOf(value, spelling.type);
  if (needsNoQuotes(value)) return scalarOf(value, 'PLAIN');
  const isOneLineOfAscii = /^[ -~]*$/.test(value);
  return scalarOf(value, isOneLineOfAscii && value.includes('"') ? 'QUOTE_SINGLE' : 'QUOTE_DOUBLE');
}

function mapFor(value: object, original: Original): yaml.YAMLMap {
  const before = new Map(membersOf(original.value));
  const pairs = yaml.isMap(original.node) ? original.node.items : [];
  const pairsByKey = new Map(pairs.map((pair) => [String(pair.key), pair]));
  const map = new yaml.YAMLMap();
  for (const [key, member] of Object.entries(value)) {
    if (member === undefined) continue;
    const pair = before.has(key) ? pairsByKey.get(key) : undefined;
    const keyNode = nodeFor(key, { value: key, node: pair?.key });
    map.items.push(new yaml.Pair(keyNode, nodeFor(member, { value: before.get(key), node: pair?.value })));
  }
  return map;
}

/** Injection inserts items, so containers, volumes and mounts are recognised by name and not by position. */
const identityOf = (item: unknown, index: number): unknown =>
  (isObject(item) && (item.mountPath ?? item.name)) || index;

function listFor(items: readonly unknown[], original: Original): yaml.YAMLSeq {
  const before: readonly unknown[] = Array.isArray(original.value) ? original.value : [];
  const nodes = yaml.isSeq(original.node) ? original.node.items : [];
  // The library gives the first item's comment to the list, and that item may no longer come first.
  if (yaml.isSeq(original.node) && yaml.isNode(nodes[0]) && !nodes[0].commentBefore) {
    nodes[0].commentBefore = original.node.commentBefore;
    original.node.commentBefore = undefined;
  }
  const originals = new Map(before.map((value, index) => [identityOf(value, index), { value, node: nodes[index] }]));
  const list = new yaml.YAMLSeq();
  list.items = items.map((item, index) => nodeFor(item, originals.get(identityOf(item, index)) ?? NEW));
  return list;
}

/** It takes the comments away from `from`, so that those which are left in the end are known. */
function moveComments(from: yaml.Node, to: yaml.Node): void {
  Object.assign(to, { commentBefore: from.commentBefore, comment: from.comment, spaceBefore: from.spaceBefore });
  from.commentBefore = from.comment = undefined;
}

/** Aliases are written out, since injection may change one use of an anchor and not the others. */
function nodeFor(value: unknown, original: Original): yaml.Node {
  let node: yaml.Node;
  if (Array.isArray(value)) node = listFor(value, original);
  else if (isObject(value)) node = mapFor(value, original);
  else node = scalarFor(value, original);
  if (yaml.isCollection(node) && yaml.isCollection(original.node) && original.node.flow)
    node.flow = isDeepStrictEqual(value, original.value);
  if (yaml.isNode(original.node)) moveComments(original.node, node);
  return node;
}

function commentsIn(document: yaml.Document): string[] {
  const comments: (string | null | undefined)[] = [];
  yaml.visit(document, { Node: (_, node) => void comments.push(node.commentBefore, node.comment) });
  return [...comments, document.comment].flatMap((comment) => comment || []);
}

/** Refuses a value that the library would need too much memory or stack for. */
function checkSize(value: unknown, counted = { values: 0 }, depth = 1): void {
  for (const [, member] of membersOf(value)) {
    enforce('nesting', depth);
    enforce('rewrittenValues', ++counted.values);
    checkSize(member, counted, depth + 1);
  }
}

function toText(document: yaml.Document): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return document.toString(LAYOUT).replace(NEEDS_ESCAPE, escape);
}

const documentOf = (contents: yaml.Node): yaml.Document => Object.assign(new yaml.Document(null, SCHEMA), { contents });

function rewrite(text: string, before: unknown, after: unknown): string {
  checkSize(after);
  // JSON has no comments, and is easier to read as YAML.
  const source = /^(---)?\s*\{\s*"/.test(text) ? '' : withoutDirective(text).replaceAll('\r\n', '\n');
  const original = yaml.parseDocument(source, SCHEMA);
  const document = documentOf(nodeFor(after, { value: before, node: original.contents }));
  document.commentBefore = original.commentBefore;
  // A comment on something that injection removed goes to the end.
  document.comment = commentsIn(original).join('\n') || null;
  return toText(document);
}

export interface Change {
  /** The document as it was read, and its value. */
  readonly text: string;
  readonly before: unknown;
  /** It is `before` itself if the document stays as it is. */
  readonly after: unknown;
  /** New objects, which go in front of the document. */
  readonly added: readonly unknown[];
}

/** Indentation can make a document thirty times as long, so the documents of one stream share a budget. */
export function writeDocuments({ text, before, after, added }: Change, budget: Budget): string[] {
  const opening = ['---', ...(HELM_SOURCE.exec(text) ?? [])].join('\n');
  try {
    const documents = added.map((object) => `${opening}\n${toText(documentOf(nodeFor(object, NEW)))}`);
    if (after === before) return [...documents, text];
    const rewritten = `---\n${rewrite(text, before, after)}`;
    budget.spend('injectedBytes', rewritten.length);
    return [...documents, rewritten];
  } catch (error) {
    throw isFault(error, 'refused')
      ? wrongSetting(`${error.message}. Inject the workloads apart from the rest`)
      : error;
  }
}

/** The first document of a file may lack its dashes, and the last its line end. */
export const joinDocuments = (texts: readonly string[]): string =>
  texts
    .map((text, index) => (index === 0 || /^---(\s|$)/.test(text) ? text : `---\n${text}`))
    .map((text, index) => (index === texts.length - 1 || text.endsWith('\n') ? text : `${text}\n`))
    .join('');

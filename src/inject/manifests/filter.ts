// `certferry inject`: manifests in, manifests out. A document that needs no change is written back as it came.
import { wrongAt } from '../../config/given.ts';
import { Fault, quote, within } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { isObject } from '../pod-spec.ts';
import { injectWorkload, type FilterOptions } from './inject-workload.ts';
import { documentParser, splitDocuments, type Document } from './read-manifests.ts';
import type { Manifest } from './roles.ts';
import { joinDocuments, writeDocuments } from './write-manifests.ts';

export interface Input {
  readonly text: string;
  readonly file?: string;
}

export interface Filtered {
  readonly text: string;
  readonly warnings: readonly string[];
}

const itemsOf = (value: unknown): unknown[] | undefined =>
  isObject(value) && String(value.kind).endsWith('List') && Array.isArray(value.items) ? value.items : undefined;

const objectsIn = (value: unknown): Manifest[] =>
  itemsOf(value)?.flatMap(objectsIn) ?? (isObject(value) ? [value] : []);

const identityOf = ({ kind, metadata }: Manifest): string => [kind, metadata?.namespace, metadata?.name].join('/');

const nameOf = ({ kind, metadata }: Manifest): string =>
  `${/^\w+$/.exec(String(kind))?.[0] ?? 'object'} ${quote(String(metadata?.name ?? metadata?.generateName ?? ''))}`;

/** Puts `place` in front of a Fault. A bug keeps its stack. */
function withPlace<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof Fault ? within(place, error) : error;
  }
}

function parseAll({ text, file }: Input): { document: Document; value: unknown; place: string }[] {
  const parse = documentParser();
  let count = 0;
  return splitDocuments(text).map((document) => {
    const place = `${file === undefined ? '' : `${file}, `}document ${count + 1} (line ${document.line})`;
    const value = withPlace(place, () => parse(document)) ?? undefined;
    if (value !== undefined) count++;
    if (value === undefined || isObject(value)) return { document, value, place };
    throw wrongAt(place, 'it is not a Kubernetes object, with an apiVersion and a kind');
  });
}

/** Throws the first mistake, as a Fault('settings') that names its document. */
export function filterManifests(inputs: readonly Input[], options: FilterOptions): Filtered {
  const parsed = inputs.flatMap(parseAll);
  const warnings: string[] = [];
  // A Role that the manifests hold already stays as it is, so that injecting twice changes nothing.
  const present = new Set(parsed.flatMap(({ value }) => objectsIn(value)).map(identityOf));
  let found = false;

  function isNew(object: Manifest): boolean {
    const isPresent = present.has(identityOf(object));
    present.add(identityOf(object));
    return !isPresent;
  }

  /** Roles come first, so that they exist when the pod starts. */
  function filter(value: unknown, place: string): { roles: Manifest[]; value: unknown } {
    if (!isObject(value)) return { roles: [], value };
    const items = itemsOf(value);
    if (items) {
      const results = items.map((item) => filter(item, place));
      const changed = results.some((result, index) => result.value !== items[index]);
      return {
        roles: results.flatMap(({ roles }) => roles),
        value: changed ? { ...value, items: results.map((result) => result.value) } : value,
      };
    }
    const warn = (warning: string): void => void warnings.push(`${nameOf(value)}: ${warning}`);
    const injected = withPlace(`${place}, ${nameOf(value)}`, () => injectWorkload(value, options, warn));
    found ||= injected !== undefined;
    return { roles: injected?.roles.filter(isNew) ?? [], value: injected?.workload ?? value };
  }

  const written = new Budget();
  const parts = parsed.flatMap(({ document, value, place }) => {
    const result = filter(value, place);
    if (result.value === value && result.roles.length === 0) return document.text;
    const change = { text: document.text, before: value, after: result.value, added: result.roles };
    return withPlace(place, () => writeDocuments(change, written));
  });
  if (parsed.every(({ value }) => value === undefined)) warnings.push('the input holds no manifests');
  else if (!found) warnings.push('no pod has a certferry/ annotation that asks for injection, so nothing was injected');
  return { text: joinDocuments(parts), warnings };
}

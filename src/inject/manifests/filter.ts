// `certferry inject`: manifests in, manifests out.
import { Fault, quote, within, wrongSetting } from '../../core/errors.ts';
import { Budget } from '../../core/limits.ts';
import { isObject } from '../pod-spec.ts';
import { documentParser, joinDocuments, splitDocuments, writeDocuments, type Document } from './documents.ts';
import type { Manifest } from './roles.ts';
import { injectWorkload, type FilterOptions } from './inject-workload.ts';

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

/** A bug keeps its stack. */
const placed = (place: string, error: unknown): unknown => (error instanceof Fault ? within(place, error) : error);

function parseAll({ text, file }: Input): { document: Document; value: unknown; place: string }[] {
  const parse = documentParser();
  let count = 0;
  return splitDocuments(text).map((document) => {
    const place = `${file === undefined ? '' : `${file}, `}document ${count + 1} (line ${document.line})`;
    try {
      const value = parse(document) ?? undefined;
      if (value === undefined) return { document, value, place };
      if (!isObject(value)) throw wrongSetting('it is not a Kubernetes object, with an apiVersion and a kind');
      count++;
      return { document, value, place };
    } catch (error) {
      throw placed(place, error);
    }
  });
}

/** Rejects with the first mistake, as a Fault('settings') that names its document. */
export async function filterManifests(inputs: readonly Input[], options: FilterOptions): Promise<Filtered> {
  const parsed = inputs.flatMap(parseAll);
  const warnings: string[] = [];
  // A Role that the manifests hold already stays as it is, so that injecting twice changes nothing.
  const present = new Set(parsed.flatMap(({ value }) => objectsIn(value)).map(identityOf));
  const isNew = (role: Manifest): boolean => present.size < present.add(identityOf(role)).size;
  let found = false;

  /** Roles come first, so that they exist when the pod starts. */
  async function filter(value: unknown, place: string): Promise<{ roles: Manifest[]; value: unknown }> {
    if (!isObject(value)) return { roles: [], value };
    const items = itemsOf(value);
    if (items) {
      const results = [];
      for (const item of items) results.push(await filter(item, place));
      const changed = results.some((result, index) => result.value !== items[index]);
      return {
        roles: results.flatMap(({ roles }) => roles),
        value: changed ? { ...value, items: results.map((result) => result.value) } : value,
      };
    }
    try {
      const injected = await injectWorkload(value, options, (warning) => warnings.push(`${nameOf(value)}: ${warning}`));
      found ||= injected !== undefined;
      return { roles: injected?.roles.filter(isNew) ?? [], value: injected?.workload ?? value };
    } catch (error) {
      throw placed(`${place}, ${nameOf(value)}`, error);
    }
  }

  const parts: string[] = [];
  const written = new Budget();
  for (const { document, value, place } of parsed) {
    const result = await filter(value, place);
    const isSame = result.value === value && result.roles.length === 0;
    try {
      parts.push(isSame ? document.text : writeDocuments([...result.roles, result.value], document, written));
    } catch (error) {
      throw placed(place, error);
    }
  }
  if (!found) warnings.push('no pod has a certferry/ annotation that asks for injection, so nothing was injected');
  return { text: joinDocuments(parts), warnings };
}

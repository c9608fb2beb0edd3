// Reads bundles from YAML: a config file, or what such a file holds under "bundles".
import { join } from 'node:path';
import { fileNameProblem } from '../lib/data.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import type { Environment } from '../lib/runtime.ts';
import { parseBundle, withDefaults, type WrittenBundle } from './bundle.ts';
import { parseAt, wrongAt, type Given, type GivenValue } from './given.ts';
import type { Input } from './kinds.ts';
import { BUNDLE_SETTINGS, PROCESS_SETTINGS, variableOf } from './settings.ts';
import type { BundleSpec } from './spec.ts';
import { suggestion } from './suggest.ts';
import { parseTemplate } from './template.ts';
import { isMapping, parseYaml, type Entry, type Mapping } from './yaml.ts';

export interface ConfigContext {
  readonly dir: string;
  readonly defaults: Given;
  readonly environment: Environment;
}

export type NamedBundle = WrittenBundle & { readonly name: string };

/** The setting that holds the YAML, if it is no file. */
interface Holder {
  readonly place?: string;
  /** How the user writes a setting that no bundle can have. */
  readonly nameOf: (key: string) => string;
}

export const BUNDLE_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
const BUNDLE_KEYS = [...Object.keys(BUNDLE_SETTINGS), 'templates'];
const FILE: Holder = { nameOf: variableOf };

const placeOf = ({ line }: Entry, path: string, { place }: Holder): string =>
  `${place === undefined ? '' : `${place}: `}line ${line}, ${path}`;

function mappingAt(entry: Entry, path: string, holder: Holder): Mapping {
  if (entry.value === '') return new Map();
  if (!isMapping(entry.value)) throw wrongAt(placeOf(entry, path, holder), 'write "name: value" pairs here');
  return entry.value;
}

function checkKeys(mapping: Mapping, known: readonly string[], path: string, holder: Holder): void {
  for (const [key, entry] of mapping) {
    if (known.includes(key)) continue;
    const fix = Object.hasOwn(PROCESS_SETTINGS, key)
      ? `it applies to the whole process, so set ${holder.nameOf(key)}`
      : (suggestion(key, known) ?? 'remove it');
    throw wrongAt(placeOf(entry, path, holder), `unknown key ${quote(key)}; ${fix}`);
  }
}

function inputAt({ value }: Entry, place: string): Input {
  if (typeof value === 'string') return value;
  const items = isMapping(value) ? [value] : value.map((item) => item.value);
  if (!items.every((item) => typeof item === 'string')) throw wrongAt(place, 'write text or a list of texts');
  return items;
}

function readTemplates(entry: Entry, path: string, holder: Holder): Given {
  const templates = new Map<string, GivenValue>();
  for (const [name, template] of mappingAt(entry, path, holder)) {
    const place = placeOf(template, `${path}.${quote(name)}`, holder);
    const problem = fileNameProblem(name);
    if (problem) throw wrongAt(place, `this cannot be a file name, as ${problem}`);
    const input = template.value;
    if (typeof input !== 'string') throw wrongAt(place, 'write the template as text, after a "|"');
    parseAt(place, () => parseTemplate(input));
    templates.set(name, { input, place });
  }
  return templates;
}

function readBundle(name: string, entry: Entry, holder: Holder): NamedBundle {
  if (!BUNDLE_NAME.test(name)) {
    throw wrongAt(
      placeOf(entry, 'bundles', holder),
      `${quote(name)} cannot name a folder; use up to 63 letters, digits and ._-`,
    );
  }
  const path = `bundles.${name}`;
  const mapping = mappingAt(entry, path, holder);
  checkKeys(mapping, BUNDLE_KEYS, path, holder);
  const given = new Map<string, GivenValue>();
  for (const [key, setting] of mapping) {
    const place = placeOf(setting, `${path}.${key}`, holder);
    if (key !== 'templates') given.set(key, { input: inputAt(setting, place), place });
  }
  const templates = mapping.get('templates');
  return {
    name,
    given,
    spelling: { nameOf: (key) => key, place: placeOf(entry, path, holder) },
    templates: templates && readTemplates(templates, `${path}.templates`, holder),
  };
}

function readBundleMapping(entry: Entry, holder: Holder): NamedBundle[] {
  // A template that rendered nothing leaves the key with no value, and that must not remove every bundle.
  if (entry.value === '')
    throw wrongAt(placeOf(entry, 'bundles', holder), 'it is empty; for no bundles, write "bundles: {}"');
  const bundles = mappingAt(entry, 'bundles', holder);
  enforce('bundles', bundles.size);
  return [...bundles].map(([name, bundle]) => readBundle(name, bundle, holder));
}

/** The setting `bundles` holds what a config file has under its one key. */
export function readBundles(text: string, holder: Required<Holder>): NamedBundle[] {
  const root = parseAt(holder.place, () => parseYaml(Buffer.from(text)));
  return readBundleMapping(root, holder);
}

/** What `readBundles` reads. JSON is YAML too. */
export function writeBundles(bundles: readonly NamedBundle[]): string {
  const inputsOf = (given: Given): object => Object.fromEntries([...given].map(([key, { input }]) => [key, input]));
  const entries = bundles.map(({ name, given, templates }) => [
    name,
    { ...inputsOf(given), ...(templates && { templates: inputsOf(templates) }) },
  ]);
  return JSON.stringify(Object.fromEntries(entries));
}

function specOf(bundle: NamedBundle, { dir, defaults, environment }: ConfigContext): BundleSpec {
  const { name, given, templates = [] } = bundle;
  const written = withDefaults(bundle, defaults);
  return {
    ...parseBundle(written, environment),
    inherited: written.inherited,
    name,
    dir: join(dir, name),
    inheritsVerifyAddress: !given.has('verifyAddress'),
    templates: new Map([...templates].map(([file, { input }]) => [file, parseTemplate(String(input))])),
  };
}

export function parseBundles(text: string, context: ConfigContext): BundleSpec[] {
  const place = context.defaults.get('bundles')?.place ?? variableOf('bundles');
  return readBundles(text, { ...FILE, place }).map((bundle) => specOf(bundle, context));
}

export function parseConfig(bytes: Buffer, context: ConfigContext): BundleSpec[] {
  const root = mappingAt(parseYaml(bytes), 'top level', FILE);
  checkKeys(root, ['bundles'], 'top level', FILE);
  const entry = root.get('bundles');
  // A file is empty for a moment while it is saved, and that must not remove every bundle.
  if (!entry) throw wrongSetting('it has no "bundles" key; for no bundles, write "bundles: {}"');
  return readBundleMapping(entry, FILE).map((bundle) => specOf(bundle, context));
}

import { join } from 'node:path';
import { fileNameProblem } from '../lib/data.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import type { Environment } from '../lib/runtime.ts';
import { parseBundle } from './bundle.ts';
import { parseAt, wrongAt, type Given } from './given.ts';
import type { Input } from './kinds.ts';
import { BUNDLE_SETTINGS, PROCESS_SETTINGS, variableOf } from './settings.ts';
import type { BundleSpec, Template } from './spec.ts';
import { nearest } from './suggest.ts';
import { parseTemplate } from './template.ts';
import { isMapping, parseYaml, type Entry, type Mapping } from './yaml.ts';

export interface ConfigContext {
  readonly dir: string;
  readonly defaults: Given;
  readonly environment: Environment;
}

export const BUNDLE_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
const BUNDLE_KEYS = [...Object.keys(BUNDLE_SETTINGS), 'templates'];

const placeOf = (entry: Entry, path: string): string => `line ${entry.line}, ${path}`;

function mappingAt(entry: Entry, path: string): Mapping {
  if (entry.value === '') return new Map();
  if (!isMapping(entry.value)) throw wrongAt(placeOf(entry, path), 'write "name: value" pairs here');
  return entry.value;
}

function checkKeys(mapping: Mapping, known: readonly string[], path: string): void {
  for (const [key, entry] of mapping) {
    if (known.includes(key)) continue;
    const fix = Object.hasOwn(PROCESS_SETTINGS, key)
      ? `it applies to the whole process, so set ${variableOf(key)}`
      : `did you mean "${nearest(key, known)}"?`;
    throw wrongAt(placeOf(entry, path), `unknown key ${quote(key)}; ${fix}`);
  }
}

function inputAt({ value }: Entry, place: string): Input {
  if (typeof value === 'string') return value;
  const items = isMapping(value) ? [value] : value.map((item) => item.value);
  if (!items.every((item) => typeof item === 'string')) throw wrongAt(place, 'write text or a list of texts');
  return items;
}

function parseTemplates(entry: Entry | undefined, path: string): Map<string, Template> {
  const templates = new Map<string, Template>();
  for (const [name, template] of entry ? mappingAt(entry, path) : []) {
    const place = placeOf(template, `${path}.${quote(name)}`);
    const problem = fileNameProblem(name);
    if (problem) throw wrongAt(place, `this cannot be a file name, as ${problem}`);
    const text = template.value;
    if (typeof text !== 'string') throw wrongAt(place, 'write the template as text, after a "|"');
    const parsed = parseAt(place, () => parseTemplate(text));
    templates.set(name, parsed);
  }
  return templates;
}

function parseNamedBundle(name: string, entry: Entry, { dir, defaults, environment }: ConfigContext): BundleSpec {
  if (!BUNDLE_NAME.test(name)) {
    throw wrongAt(
      placeOf(entry, 'bundles'),
      `${quote(name)} cannot name a folder; use up to 63 letters, digits and ._-`,
    );
  }
  const path = `bundles.${name}`;
  const mapping = mappingAt(entry, path);
  checkKeys(mapping, BUNDLE_KEYS, path);
  const given = new Map(defaults);
  // These two name one thing, so either overrides the default of both.
  if (mapping.has('process')) given.delete('pidFile');
  if (mapping.has('pidFile')) given.delete('process');
  for (const [key, setting] of mapping) {
    const place = placeOf(setting, `${path}.${key}`);
    if (key !== 'templates') given.set(key, { input: inputAt(setting, place), place });
  }
  return {
    ...parseBundle(placeOf(entry, path), given, (key) => key, environment),
    name,
    dir: join(dir, name),
    inheritsVerifyAddress: !mapping.has('verifyAddress'),
    templates: parseTemplates(mapping.get('templates'), `${path}.templates`),
  };
}

function parseBundleMapping(entry: Entry, context: ConfigContext): BundleSpec[] {
  // A template that rendered nothing leaves the key with no value, and that must not remove every bundle.
  if (entry.value === '') throw wrongAt(placeOf(entry, 'bundles'), 'it is empty; for no bundles, write "bundles: {}"');
  const bundles = mappingAt(entry, 'bundles');
  enforce('bundles', bundles.size);
  return [...bundles].map(([name, bundle]) => parseNamedBundle(name, bundle, context));
}

/** CERTFERRY_BUNDLES holds what a config file has under its one key. */
export function parseBundles(text: string, context: ConfigContext): BundleSpec[] {
  return parseBundleMapping(parseYaml(Buffer.from(text)), context);
}

export function parseConfig(bytes: Buffer, context: ConfigContext): BundleSpec[] {
  const root = mappingAt(parseYaml(bytes), 'top level');
  checkKeys(root, ['bundles'], 'top level');
  const entry = root.get('bundles');
  // A file is empty for a moment while it is saved, and that must not remove every bundle.
  if (!entry) throw wrongSetting('it has no "bundles" key; for no bundles, write "bundles: {}"');
  return parseBundleMapping(entry, context);
}

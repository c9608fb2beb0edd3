// From annotations and adopted volumes to the sidecar's settings, judged by the sidecar's own parser.
import { parseDefaults } from '../config/bundle.ts';
import { parseBundles } from '../config/file.ts';
import { gather, parseAt, parseTable, wrongAt } from '../config/given.ts';
import type { Input } from '../config/kinds.ts';
import { SOLE_BUNDLE, readOptions } from '../config/options.ts';
import { ANY_POD } from '../config/pod-name.ts';
import { KEYS_BY_VARIABLE, PROCESS_SETTINGS, SETTINGS, variableOf } from '../config/settings.ts';
import { ROLLOUT_VARIABLE, sourcesOf, type BundleSettings, type Origin, type ProcessSettings } from '../config/spec.ts';
import { parsePlainYaml } from '../config/yaml.ts';
import { Fault, wrongSetting } from '../lib/errors.ts';
import type { Adoption } from './adoption/adopt.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { isObject, mapValues } from './pod-spec.ts';

/** One bundle's settings, as they were written. */
export type Inputs = Readonly<Record<string, Input>>;
/** The value of `bundles`, with nothing parsed but its YAML. */
export type BundleTree = Record<string, Inputs>;

export interface Parsed {
  readonly process: ProcessSettings;
  /** Every bundle that is known now. With a config file or a selector, the defaults stand for theirs. */
  readonly bundles: readonly (BundleSettings & { readonly name?: string })[];
}

/** Any of these gives a bundle files. */
export const SOURCE_KEYS = ['source', 'cert', 'key', 'ca'];
/** Beside `source` these describe its bundle, and are no defaults for adopted ones. */
const CONTENT_KEYS = [...SOURCE_KEYS, 'rename'];

/** What a message quotes is the user's own text. "CA" is a word as well. */
const QUOTED_OR_VARIABLE = /"(?:[^"\\]|\\.)*"|\b(?:CERTFERRY_[A-Z_]+|[A-Z][A-Z_]{2,})\b/g;

export const isSet = (text: string | undefined): text is string => Boolean(text?.trim());

/** Of every source that is known now, and of the config file. */
export const originsOf = ({ process, bundles }: Parsed): Origin[] =>
  [...bundles.flatMap(sourcesOf), ...(process.config ? [process.config] : [])].map(({ origin }) => origin);

/** An adopted volume's bundle has its name, unless it is the only one. */
export const bundleOf = ({ process, bundles }: Parsed, volume: string): Parsed['bundles'][number] | undefined =>
  process.bundles === undefined ? bundles[0] : bundles.find(({ name }) => name === volume);

/** Empty without `bundles`. */
export function bundleTree({ bundles }: Settings): BundleTree {
  if (!isSet(bundles)) return {};
  return parseAt(annotationOf('bundles'), () => {
    const tree = parsePlainYaml(bundles);
    if (!isObject(tree) || !Object.values(tree).every((bundle) => bundle === '' || isObject(bundle)))
      throw wrongSetting("write each bundle's name, and its settings under it");
    return mapValues(tree, (bundle) => bundle || {}) as BundleTree;
  });
}

function withOwnRenames(adopted: Settings, rename: Input | undefined): Settings {
  return adopted.rename && rename ? { ...adopted, rename: [adopted.rename, rename].flat().join(',') } : adopted;
}

/** One adopted volume needs only plain variables, which spares the sidecar its YAML parser. */
export function withAdoptions(settings: Settings, adoptions: readonly Adoption[], unmounted: BundleTree): Settings {
  const [first, second] = adoptions;
  const hasUnmounted = Object.keys(unmounted).length > 0;
  if (!first && !hasUnmounted) return settings;
  const rival = ['config', 'selector'].find((key) => isSet(settings[key]));
  const maker = first ? annotationOf('volume') : `${annotationOf('env')} or ${annotationOf('watchEnv')}`;
  if (rival) throw wrongAt(annotationOf(rival), `${maker} is set too, and each decides the bundles; keep one`);
  if (first && !second && !hasUnmounted && !isSet(settings.source) && !isSet(settings.bundles))
    return { ...settings, ...withOwnRenames(first.settings, settings.rename) };

  const tree = bundleTree(settings);
  const defaults = { ...settings };
  const hasOwnContent = (first ? ['source'] : SOURCE_KEYS).some((key) => isSet(settings[key]));
  if (hasOwnContent && !isSet(settings.bundles)) {
    if (adoptions.some(({ name }) => name === SOLE_BUNDLE))
      throw wrongAt(annotationOf('source'), `its bundle is named "${SOLE_BUNDLE}", as is a volume; rename the volume`);
    tree[SOLE_BUNDLE] = Object.fromEntries(Object.entries(settings).filter(([key]) => CONTENT_KEYS.includes(key)));
    for (const key of CONTENT_KEYS) delete defaults[key];
  }
  for (const { name, settings: adopted } of adoptions) {
    const own = Object.hasOwn(tree, name) ? tree[name] : {};
    const { rename } = withOwnRenames(adopted, own?.rename ?? defaults.rename);
    tree[name] = { ...adopted, ...own, ...(rename && { rename }) };
  }
  for (const [name, bundle] of Object.entries(unmounted)) {
    if (adoptions.some((adoption) => adoption.name === name))
      throw wrongAt(annotationOf('volume'), `certferry needs the name "${name}" for a bundle; rename the volume`);
    tree[name] = { ...bundle, ...tree[name] };
  }
  return { ...defaults, bundles: JSON.stringify(tree) };
}

/**
 * Lays what `derive` returns over each bundle's settings. It is given the bundle's own together with the defaults.
 * The sole bundle has no name, and nor have the defaults for a config file's or a selector's bundles.
 */
export function withEachBundle(settings: Settings, derive: (given: Inputs, name?: string) => Settings): Settings {
  if (!isSet(settings.bundles)) return { ...settings, ...derive(settings) };
  const bundles = Object.entries(bundleTree(settings));
  const derived = bundles.map(([name, own]) => [name, own, derive({ ...settings, ...own }, name)] as const);
  if (derived.every(([, , more]) => Object.keys(more).length === 0)) return settings;
  const tree = Object.fromEntries(derived.map(([name, own, more]) => [name, { ...own, ...more }]));
  return { ...settings, bundles: JSON.stringify(tree) };
}

/** The parser names variables, and the user wrote annotations. */
function asAnnotationFault(error: unknown): unknown {
  if (!(error instanceof Fault)) return error;
  const message = error.message.replace(QUOTED_OR_VARIABLE, (word) => {
    const key = KEYS_BY_VARIABLE.get(word) ?? KEYS_BY_VARIABLE.get(`CERTFERRY_${word}`);
    return key ? annotationOf(key) : word;
  });
  return wrongSetting(message.replace(/^settings: (.*; set )/, `$1${annotationOf('volume')}, `));
}

/** Injection may have made `bundles` out of other annotations, and a mistake in it is then one of theirs. */
export function asWritten(error: unknown, given: Settings): unknown {
  if (!(error instanceof Fault) || isSet(given.bundles)) return error;
  const place = /^certferry\/bundles: (?:line \d+, bundles\.[\w-]+(?:\.(\w+))?: )?/;
  const placed = error.message.replace(place, (_, key?: string) => (key ? `${annotationOf(key)}: ` : ''));
  // A key is told from a word by its capital, or by the advice that it stands in.
  const keys = /"(?:[^"\\]|\\.)*"|\b[a-z]+[A-Z]\w+|(?<=\bset (?:\w+(?:,| or) )*)\w+/g;
  return wrongSetting(placed.replace(keys, (word) => (Object.hasOwn(SETTINGS, word) ? annotationOf(word) : word)));
}

export function parseSettings(settings: Settings): Parsed {
  const variables = Object.entries(settings).map(([key, value]) => [variableOf(key), value] as const);
  const environment = { ...Object.fromEntries(variables), [ROLLOUT_VARIABLE]: '', POD_NAME: ANY_POD };
  try {
    const defaults = gather(environment, {});
    const process = parseTable(PROCESS_SETTINGS, defaults);
    const shared = parseDefaults(defaults, environment);
    const discovered = process.selector === undefined ? [] : [{ ...shared, source: [], publishCa: [] }];
    // It refuses settings that do not fit together.
    readOptions(environment, {});
    if (process.bundles === undefined)
      return { process, bundles: process.config || discovered.length === 0 ? [shared] : discovered };
    const context = { dir: process.dir, defaults, environment };
    const named = parseAt(annotationOf('bundles'), () => parseBundles(settings.bundles ?? '', context));
    return { process, bundles: [...named, ...discovered] };
  } catch (error) {
    throw asAnnotationFault(error);
  }
}

// All of a sidecar's settings as one typed value. Injection works on it and writes it out, and `fleet` reads it back.
import { checkBundle, parseValues, withDefaults, type WrittenBundle } from './bundle.ts';
import { discoveryOptions } from './discovery-options.ts';
import { readBundles, writeBundles, type NamedBundle } from './file.ts';
import { ANY_POD, SettingFault, isSetIn, parseTable, type Given, type GivenValue, type Spelling } from './given.ts';
import type { Input } from './kinds.ts';
import { PROCESS_SETTINGS } from './settings.ts';
import { ROLLOUT_VARIABLE, sourcesOf, type BundleSettings, type Origin, type ProcessSettings } from './spec.ts';

/** What a reader found, with no YAML left in it. */
export interface WrittenConfig {
  /** The settings of the process, and those of its sole bundle or the defaults of all. */
  readonly shared: WrittenBundle;
  /** With these, each bundle has a folder of its own. */
  readonly bundles?: readonly NamedBundle[];
}

export interface BundleConfig extends BundleSettings {
  /** The sole bundle has none, and nor has the one that stands for those of a config file or a selector. */
  readonly name?: string;
  /** Its own settings over the defaults. */
  readonly written: WrittenBundle;
}

export interface SidecarConfig {
  readonly process: Omit<ProcessSettings, 'bundles'>;
  /** Every bundle that is known before the sidecar runs. */
  readonly bundles: readonly BundleConfig[];
  readonly written: WrittenConfig;
}

/** Settings to add, by key, as a user would write them. */
export type Inputs = Readonly<Record<string, Input>>;

/** The pod has no name yet, and whoever writes the config out also gives it these variables. */
const POD_VARIABLES = { [ROLLOUT_VARIABLE]: '', POD_NAME: ANY_POD };

/** Takes the YAML of `bundles` out of what a reader of variables, flags or annotations found. */
export function readConfig(given: Given, spelling: Spelling): WrittenConfig {
  const bundles = given.get('bundles');
  if (!bundles || !isSetIn(given, 'bundles')) return { shared: { given, spelling } };
  return {
    shared: { given: new Map([...given].filter(([key]) => key !== 'bundles')), spelling },
    bundles: readBundles(String(bundles.input), { place: bundles.place, nameOf: spelling.nameOf }),
  };
}

/** The text of each setting, by its key. `readConfig` reads it back. */
export function writeConfig({ shared, bundles }: WrittenConfig): Record<string, string> {
  const texts = [...shared.given].map(([key, { input }]): [string, string] => [key, [input].flat().join('\n')]);
  return { ...Object.fromEntries(texts), ...(bundles && { bundles: writeBundles(bundles) }) };
}

/** Parses each value. Whether they fit together is for `checkSidecarConfig`, once nothing more is to be added. */
export function parseSidecarConfig(written: WrittenConfig): SidecarConfig {
  const { shared, bundles } = written;
  const process = parseTable(PROCESS_SETTINGS, shared.given);
  const parse = (one: WrittenBundle): BundleConfig => ({
    ...parseValues(one, POD_VARIABLES),
    name: one.name,
    written: one,
  });
  const defaults = parse(shared);
  const discovered = process.selector === undefined ? [] : [{ ...defaults, source: [], publishCa: [] }];
  if (!bundles)
    return { process, written, bundles: process.config || discovered.length === 0 ? [defaults] : discovered };
  const named = bundles.map((bundle) => parse(withDefaults(bundle, shared.given)));
  return { process, written, bundles: [...named, ...discovered] };
}

/** Refuses what the sidecar would refuse when it starts. */
export function checkSidecarConfig({ process, bundles, written }: SidecarConfig): void {
  const isAlone = !process.config && !written.bundles;
  const discovery = discoveryOptions(process, written.shared, { isAlone, environment: POD_VARIABLES });
  if (process.config && written.bundles) {
    const { nameOf } = written.shared.spelling;
    const problem = `${nameOf('config')} is set too; keep one of them`;
    throw new SettingFault({ key: 'bundles', place: nameOf('bundles') }, problem);
  }
  for (const bundle of bundles)
    if (bundle.name !== undefined || (isAlone && !discovery)) checkBundle(bundle.written, bundle, POD_VARIABLES);
}

/** Of every source that is known now, and of the config file. */
export const originsOf = ({ process, bundles }: Pick<SidecarConfig, 'process' | 'bundles'>): Origin[] =>
  [...bundles.flatMap(sourcesOf), ...(process.config ? [process.config] : [])].map(({ origin }) => origin);

/** Which fields a source has is known only once it is read. */
export function mayHaveLeaf({ process }: SidecarConfig, { name, source, cert }: BundleConfig): boolean {
  return source.length + cert.length > 0 || (name === undefined && (process.config ?? process.selector) !== undefined);
}

/** Whether the user wrote a setting for a bundle or for all, even if they left it empty. */
export function isWritten({ given }: WrittenBundle, key: string): boolean {
  const value = given.get(key);
  return value !== undefined && !value.isDerived;
}

/** Lays settings that certferry worked out over those of one bundle. */
export function withInputs<Bundle extends WrittenBundle>(bundle: Bundle, inputs: Inputs): Bundle {
  const given = new Map(bundle.given);
  for (const [key, input] of Object.entries(inputs))
    given.set(key, { input, place: given.get(key)?.place ?? bundle.spelling.nameOf(key), isDerived: true });
  return { ...bundle, given };
}

const isEmpty = (inputs: Inputs): boolean => Object.keys(inputs).length === 0;

/** Adds settings of the process, or defaults for all bundles. */
export function withSharedSettings(config: SidecarConfig, inputs: Inputs): SidecarConfig {
  const { shared, bundles } = config.written;
  return isEmpty(inputs) ? config : parseSidecarConfig({ shared: withInputs(shared, inputs), bundles });
}

/** Adds to each bundle what `derive` returns for it. */
export function withBundleSettings(config: SidecarConfig, derive: (bundle: BundleConfig) => Inputs): SidecarConfig {
  const { shared, bundles } = config.written;
  const derived = config.bundles.slice(0, bundles?.length).map(derive);
  if (derived.every(isEmpty)) return config;
  if (!bundles) return withSharedSettings(config, derived[0] ?? {});
  return parseSidecarConfig({ shared, bundles: bundles.map((own, index) => withInputs(own, derived[index] ?? {})) });
}

/** Rewrites every setting where it stands. */
export function mapSettings(config: SidecarConfig, change: (key: string, input: Input) => Input): SidecarConfig {
  function changed<Bundle extends WrittenBundle>(bundle: Bundle): Bundle {
    const given = new Map<string, GivenValue>();
    for (const [key, value] of bundle.given) given.set(key, { ...value, input: change(key, value.input) });
    return { ...bundle, given };
  }
  const { shared, bundles } = config.written;
  return parseSidecarConfig({ shared: changed(shared), bundles: bundles?.map(changed) });
}

// What a running sidecar makes of its own variables and flags. It loads the YAML parser only if it has several bundles.
import type { Environment } from '../lib/runtime.ts';
import { parseBundle, parseValues } from './bundle.ts';
import { discoveryOptions, type DiscoveryOptions } from './discovery-options.ts';
import { VARIABLE_SPELLING, gather } from './environment.ts';
import { parseTable, wrongAt } from './given.ts';
import { PROCESS_SETTINGS, variableOf } from './settings.ts';
import type { BundleSpec, ProcessSettings, Reference } from './spec.ts';

/** Where the bundles come from: variables and flags, CERTFERRY_BUNDLES, or a file that may change. */
export type BundleList =
  | { readonly kind: 'fixed'; readonly spec: BundleSpec }
  | { readonly kind: 'inline'; readonly parse: () => Promise<BundleSpec[]> }
  | { readonly kind: 'file'; readonly reference: Reference; readonly parse: (bytes: Buffer) => Promise<BundleSpec[]> };

export interface Options extends Omit<ProcessSettings, 'bundles'> {
  /** The bundles that have a name in the settings. */
  readonly bundles: BundleList;
  /** Only with SELECTOR. */
  readonly discovery?: DiscoveryOptions;
}

export const SOLE_BUNDLE = 'default';

export function readOptions(environment: Environment, flags: Readonly<Record<string, unknown>>): Options {
  const given = gather(environment, flags);
  const shared = { given, spelling: VARIABLE_SPELLING };
  const parsed = parseTable(PROCESS_SETTINGS, given);
  const { config, dir, bundles } = parsed;
  const isAlone = !config && !bundles;
  const settings = { ...parsed, discovery: discoveryOptions(parsed, shared, { isAlone, environment }) };
  if (isAlone && settings.discovery)
    return { ...settings, bundles: { kind: 'inline', parse: () => Promise.resolve([]) } };
  if (isAlone) {
    const spec = { ...parseBundle(shared, environment), name: SOLE_BUNDLE, dir, templates: new Map() };
    return { ...settings, bundles: { kind: 'fixed', spec } };
  }
  // A wrong default is reported now, not when some later bundle first uses it.
  parseValues(shared, environment);
  const context = { dir, defaults: given, environment };
  if (config) {
    if (bundles)
      throw wrongAt(given.get('bundles')?.place ?? '', `${variableOf('config')} is set too; keep one of them`);
    const parse = async (bytes: Buffer): Promise<BundleSpec[]> =>
      (await import('./file.ts')).parseConfig(bytes, context);
    return { ...settings, bundles: { kind: 'file', reference: config, parse } };
  }
  const parse = async (): Promise<BundleSpec[]> => (await import('./file.ts')).parseBundles(bundles ?? '', context);
  return { ...settings, bundles: { kind: 'inline', parse } };
}

import type { Environment } from '../lib/runtime.ts';
import { parseBundle, parseDefaults } from './bundle.ts';
import { discoveryOptions, type DiscoveryOptions } from './discovery-options.ts';
import { gather, parseAt, parseTable, wrongAt } from './given.ts';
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
  const parsed = parseTable(PROCESS_SETTINGS, given);
  const settings = { ...parsed, discovery: discoveryOptions(parsed, given, environment) };
  const { config, dir, bundles, discovery } = settings;
  if (!config && !bundles && discovery)
    return { ...settings, bundles: { kind: 'inline', parse: () => Promise.resolve([]) } };
  if (!config && !bundles) {
    const bundle = parseBundle('settings', given, variableOf, environment);
    return {
      ...settings,
      bundles: { kind: 'fixed', spec: { ...bundle, name: SOLE_BUNDLE, dir, templates: new Map() } },
    };
  }
  // A wrong default is reported now, not when some later bundle first uses it.
  parseDefaults(given, environment);
  const context = { dir, defaults: given, environment };
  const place = given.get('bundles')?.place ?? '';
  if (config) {
    if (bundles) throw wrongAt(place, `${variableOf('config')} is set too; keep one of them`);
    const parse = async (bytes: Buffer): Promise<BundleSpec[]> =>
      (await import('./file.ts')).parseConfig(bytes, context);
    return { ...settings, bundles: { kind: 'file', reference: config, parse } };
  }
  const parse = async (): Promise<BundleSpec[]> => {
    const { parseBundles } = await import('./file.ts');
    return parseAt(place, () => parseBundles(bundles ?? '', context));
  };
  return { ...settings, bundles: { kind: 'inline', parse } };
}

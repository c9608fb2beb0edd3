// The settings of the bundles that SELECTOR makes.
import type { Environment } from '../lib/runtime.ts';
import { parseBundle, parseValues, type WrittenBundle } from './bundle.ts';
import { SettingFault } from './given.ts';
import type { BundleSettings, ProcessSettings } from './spec.ts';

export interface DiscoveryOptions {
  readonly selector: string;
  /** Empty for the pod's own, and `*` alone for all. */
  readonly namespaces: readonly string[];
  /** The settings of each discovered bundle, but for its source. `required` speaks of the first list. */
  readonly defaults: BundleSettings;
  /** Says which setting has no effect, if one has none. */
  readonly unused?: string;
}

/** Nothing without SELECTOR. `isAlone` says that there are no other bundles, for which `shared` could be meant. */
export function discoveryOptions(
  { selector, namespaces }: Pick<ProcessSettings, 'selector' | 'namespaces'>,
  shared: WrittenBundle,
  { isAlone, environment }: { isAlone: boolean; environment: Environment },
): DiscoveryOptions | undefined {
  const { nameOf } = shared.spelling;
  const wrong = (key: string, problem: string): Error =>
    new SettingFault({ key, place: shared.given.get(key)?.place }, problem);
  if (selector === undefined) {
    if (namespaces.length > 0) throw wrong('namespaces', `also set ${nameOf('selector')}`);
    return undefined;
  }
  const { source, publishCa } = parseValues(shared, environment);
  if (isAlone && source.length > 0) {
    throw wrong(
      'source',
      `${nameOf('selector')} gives each bundle its source. For one more bundle, name it in ${nameOf('bundles')}`,
    );
  }
  const given = new Map(shared.given).set('source', { input: 'secret://each', place: nameOf('selector') });
  const defaults = { ...parseBundle({ ...shared, given }, environment), source: [], publishCa: [] };
  // Otherwise whoever can label a Secret could have their CA trusted for admission.
  const unused = `${nameOf('publishCa')} has no effect: it never applies to the bundles of ${nameOf('selector')}`;
  return { selector, namespaces, defaults, ...(isAlone && publishCa.length > 0 && { unused }) };
}

import type { Environment } from '../lib/runtime.ts';
import { parseBundle, parseDefaults } from './bundle.ts';
import { wrongAt, type Given } from './given.ts';
import { variableOf } from './settings.ts';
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

/** Nothing without SELECTOR. */
export function discoveryOptions(
  { selector, namespaces, config, bundles }: ProcessSettings,
  given: Given,
  environment: Environment,
): DiscoveryOptions | undefined {
  const wrong = (key: string, problem: string): Error => wrongAt(given.get(key)?.place ?? key, problem);
  if (selector === undefined) {
    if (namespaces.length > 0) throw wrong('namespaces', `also set ${variableOf('selector')}`);
    return undefined;
  }
  const { source, publishCa } = parseDefaults(given, environment);
  const isAlone = !config && !bundles;
  if (isAlone && source.length > 0) {
    throw wrong(
      'source',
      `${variableOf('selector')} gives each bundle its source. For one more bundle, name it in ${variableOf('bundles')}`,
    );
  }
  const withSource = new Map(given).set('source', { input: 'secret://each', place: variableOf('selector') });
  const defaults = { ...parseBundle('settings', withSource, variableOf, environment), source: [], publishCa: [] };
  // Otherwise whoever can label a Secret could have their CA trusted for admission.
  const unused = `${variableOf('publishCa')} has no effect: it never applies to the bundles of ${variableOf('selector')}`;
  return { selector, namespaces, defaults, ...(isAlone && publishCa.length > 0 && { unused }) };
}

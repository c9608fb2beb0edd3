// Keeps one team from using up the sidecar's memory or the volume, and names the Secrets that get no bundle.
import type { Warning } from '../../api/conditions.ts';
import { LIMITS, type Limit } from '../../lib/limits.ts';
import { LONGEST_NAME, namespaceOf, secretOf } from './bundle-names.ts';

// A memory volume gives even the smallest file a page.
const SMALLEST_FILE = 4096;

export function sizeOf(values: Iterable<Buffer>): number {
  let size = 0;
  for (const { length } of values) size += Math.max(length, SMALLEST_FILE);
  return size;
}

export const describeLimit = (limit: Limit): string => `the limit of ${LIMITS[limit].most} ${LIMITS[limit].of}`;

export class Quota {
  /** The number of bundles that the config has. */
  reserved = 0;
  readonly #isWritten: (name: string) => boolean;
  readonly #charges = new Map<string, number>();
  readonly #namespaces = new Map<string, { bundles: number; bytes: number }>();
  /** The sizes of Secrets that have shrunk. Each is charged in full until its larger files have been replaced. */
  readonly #shrunk = new Map<string, number>();
  #bytes = 0;

  constructor(isWritten: (name: string) => boolean) {
    this.#isWritten = isWritten;
  }

  /** Takes room for a Secret of this size, or gives the limit that it would pass. One that does not grow always fits. */
  request(name: string, size: number): Limit | undefined {
    this.#shrunk.delete(name);
    const charge = this.#charges.get(name);
    if (charge !== undefined && size <= charge) {
      if (size < charge) this.#shrunk.set(name, size);
      return undefined;
    }
    if (this.#limitFor(name, size)) this.#settle();
    const limit = this.#limitFor(name, size);
    if (!limit) this.charge(name, size);
    return limit;
  }

  /** Whatever the limits say. Without a size, the bundle is gone. */
  charge(name: string, size: number | undefined): void {
    const [namespace, before] = [namespaceOf(name), this.#charges.get(name)];
    const usage = this.#namespaces.get(namespace) ?? { bundles: 0, bytes: 0 };
    usage.bundles += Number(size !== undefined) - Number(before !== undefined);
    usage.bytes += (size ?? 0) - (before ?? 0);
    this.#bytes += (size ?? 0) - (before ?? 0);
    this.#shrunk.delete(name);
    if (size === undefined) this.#charges.delete(name);
    else this.#charges.set(name, size);
    if (usage.bundles === 0) this.#namespaces.delete(namespace);
    else this.#namespaces.set(namespace, usage);
  }

  #settle(): void {
    for (const [name, size] of this.#shrunk) if (this.#isWritten(name)) this.charge(name, size);
  }

  #limitFor(name: string, size: number): Limit | undefined {
    const { bundles = 0, bytes = 0 } = this.#namespaces.get(namespaceOf(name)) ?? {};
    const charge = this.#charges.get(name);
    const growth = size - (charge ?? 0);
    if (charge === undefined && bundles >= LIMITS.namespaceBundles.most) return 'namespaceBundles';
    if (charge === undefined && this.#charges.size + this.reserved >= LIMITS.bundles.most) return 'bundles';
    if (bytes + growth > LIMITS.namespaceBytes.most) return 'namespaceBytes';
    return this.#bytes + growth > LIMITS.discoveredBytes.most ? 'discoveredBytes' : undefined;
  }
}

// The status must stay small, whatever teams create. The log names every one.
const NAMES_SHOWN = 20;
const PROBLEMS_SHOWN = 50;

export type SkipCause = Limit | 'nameTaken' | 'nameTooLong';

function explainSkip(cause: SkipCause): Warning {
  if (cause === 'nameTaken')
    return {
      reason: 'BundleNameTaken',
      message: 'a bundle in the config has the name of its folder. Rename that bundle',
    };
  if (cause === 'nameTooLong')
    return {
      reason: 'BundleNameTooLong',
      message: `NAMESPACE_NAME may have ${LONGEST_NAME} characters. Give the Secret a shorter name`,
    };
  const message = `over ${describeLimit(cause)}. Take the label off Secrets that are not needed`;
  return { reason: 'DiscoveryLimitReached', message };
}

export function describeSkipped(names: readonly string[], cause: SkipCause): Warning {
  const { reason, message } = explainSkip(cause);
  const shown = names.slice(0, NAMES_SHOWN).map(secretOf).join(', ');
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more, which the log names` : '';
  return { reason, message: `no bundle for the Secret${names.length > 1 ? 's' : ''} ${shown}${more}: ${message}` };
}

/** A problem for each namespace and cause, or for each cause if that would be too many. */
export function problemsOf(skipped: readonly (readonly [string, SkipCause])[]): Warning[] {
  const groupBy = (keyOf: (name: string) => string): Warning[] => {
    const groups = new Map<string, { names: string[]; cause: SkipCause }>();
    for (const [name, cause] of skipped) {
      const key = `${keyOf(name)} ${cause}`;
      const group = groups.get(key) ?? { names: [], cause };
      group.names.push(name);
      groups.set(key, group);
    }
    return [...groups.values()].map(({ names, cause }) => describeSkipped(names, cause));
  };
  const problems = groupBy(namespaceOf);
  return problems.length <= PROBLEMS_SHOWN ? problems : groupBy(() => '');
}

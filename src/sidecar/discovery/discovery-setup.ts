// What the agent and `check` both need to turn discovered Secrets into bundles.
import { join } from 'node:path';
import type { DiscoveryOptions } from '../../config/discovery-options.ts';
import type { Options } from '../../config/options.ts';
import type { BundleSpec, Reference } from '../../config/spec.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import { bundlesIn } from '../volume/bundle-folders.ts';
import type { Disk } from '../volume/disk.ts';
import { DATA_LINK } from '../volume/layout.ts';
import { readFile } from '../volume/survey.ts';
import { isDiscoveredName, namespaceOf } from './bundle-names.ts';
import type { DiscoveredSecret } from './discovered-secret.ts';
import { sizeOf, type Quota } from './quota.ts';
import { Scope, type ScopeHooks } from './scope.ts';

export type DiscoverySettings = DiscoveryOptions & Pick<Options, 'dir' | 'resyncInterval'>;

const NO_TEMPLATES: BundleSpec['templates'] = new Map();

/** Only the source comes from the Secret. It is never required: one team's mistake must not stop the pod. */
export function specFor({ name, label }: DiscoveredSecret, { defaults, dir }: DiscoverySettings): BundleSpec {
  const namespace = namespaceOf(name);
  const origin = { kind: 'secret', namespace, name: name.slice(namespace.length + 1) } as const;
  const source: Reference = { origin, label, optional: false, base64: false };
  return {
    ...defaults,
    source: [source],
    required: false,
    name,
    dir: join(dir, name),
    templates: NO_TEMPLATES,
    inheritsVerifyAddress: true,
    discovered: true,
  };
}

/** Starts a list and watch for each namespace. */
export function openScopes(
  settings: DiscoverySettings,
  dependencies: Dependencies,
  quota: Quota,
  hooks: ScopeHooks,
): Scope[] {
  const { namespaces, selector, resyncInterval } = settings;
  const context = { ...dependencies, selector, resyncInterval };
  return (namespaces.length > 0 ? namespaces : [undefined]).map(
    (namespace) => new Scope(namespace, context, quota, hooks),
  );
}

function sizeOnDisk(disk: Disk, dir: string): number {
  const folder = join(dir, DATA_LINK);
  try {
    return sizeOf(disk.list(folder).flatMap((name) => readFile(disk, folder, name)?.bytes ?? []));
  } catch {
    // The bundle's reconcile says why its folder cannot be read.
    return 0;
  }
}

/** Makes bundles of the folders that an earlier process left, before any list can give their room to others. */
export function adoptFolders(
  scopes: readonly Scope[],
  disk: Disk,
  root: string,
  isReserved: ScopeHooks['isReserved'],
): void {
  for (const name of bundlesIn(disk, root)) {
    if (!isDiscoveredName(name) || isReserved(name)) continue;
    scopes.find((scope) => scope.covers(name))?.adopt(name, sizeOnDisk(disk, join(root, name)));
  }
}

import { garbled } from '../../kube/request.ts';
import type { KubeObject } from '../../kube/watch.ts';

// Neither part can hold "_", so a bundle's name has one reading.
const BUNDLE_NAME = /^[a-z0-9][a-z0-9-]{0,62}_[a-z0-9][a-z0-9.-]{0,252}$/;

/** A folder's name may have 255 bytes, and has a prefix of 8 while it is made or removed. */
export const LONGEST_NAME = 247;

export const isDiscoveredName = (name: string): boolean => BUNDLE_NAME.test(name);

/** NAMESPACE_NAME. It becomes a path, so the server's word is not taken for it. */
export function bundleNameOf({ metadata: { namespace = '', name = '' } }: KubeObject): string {
  const bundle = `${namespace}_${name}`;
  if (!isDiscoveredName(bundle)) throw garbled();
  return bundle;
}

export const namespaceOf = (bundle: string): string => bundle.slice(0, bundle.indexOf('_'));

/** NAMESPACE/NAME. */
export const secretOf = (bundle: string): string => bundle.replace('_', '/');

import { annotationOf } from '../api/annotations.ts';
import { readBundles } from '../config/file.ts';

export function bundleTree({ bundles }: { bundles: string }): Record<string, object> {
  const read = bundles.trim() ? readBundles(bundles, { place: annotationOf('bundles'), nameOf: annotationOf }) : [];
  return Object.fromEntries(read.map((bundle) => [bundle.name, bundle]));
}

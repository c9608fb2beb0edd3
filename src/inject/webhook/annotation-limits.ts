// One process admits every team's pods, so it takes less from one pod than `certferry inject` does.
import { explain, wrongSetting } from '../../core/errors.ts';
import { enforce, type Limit } from '../../core/limits.ts';
import { annotationOf, askingAnnotations } from '../annotations.ts';
import { bundleTree, isSet } from '../bundle-settings.ts';
import type { Annotations } from '../pod-types.ts';

function refusePast(limit: Limit, amount: number): void {
  try {
    enforce(limit, amount);
  } catch (error) {
    throw wrongSetting(`${explain(error)}. Put the bundles in a ConfigMap, and name it in ${annotationOf('config')}`);
  }
}

export function checkAnnotationLimits(annotations: Annotations = {}): void {
  const values = askingAnnotations(annotations).map(([, value]) => value);
  refusePast('annotationBytes', Buffer.byteLength(values.join('')));
  const [bundles, volumes] = ['bundles', 'volume'].map((key) => String(annotations[annotationOf(key)] ?? ''));
  const names = [...(isSet(bundles) ? Object.keys(bundleTree(bundles)) : []), ...(volumes?.match(/[^\s,]+/g) ?? [])];
  refusePast('annotationBundles', new Set(names).size);
}

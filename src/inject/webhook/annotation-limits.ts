// One process admits every team's pods, so it takes less from one pod than `certferry inject` does.
import { splitList } from '../../config/kinds.ts';
import { explain, wrongSetting } from '../../lib/errors.ts';
import { enforce, type Limit } from '../../lib/limits.ts';
import { annotationOf, askingAnnotations } from '../annotations.ts';
import { bundleTree } from '../bundle-settings.ts';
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
  const textOf = (key: string): string => String(annotations[annotationOf(key)] ?? '');
  const names = [...Object.keys(bundleTree({ bundles: textOf('bundles') })), ...splitList(textOf('volume'))];
  refusePast('annotationBundles', new Set(names).size);
}

// Annotations and labels that were meant for certferry, but do nothing as they are written or where they stand.
// Their author believes that the pod has certferry, so `inject` and the webhook both refuse them.
import { annotationOf, askingAnnotations, lookalikeWarnings, wantsInjection } from '../../api/annotations.ts';
import { quote } from '../../lib/errors.ts';
import { podTemplateOf, templatePathOf } from '../pod-spec.ts';
import type { Manifest } from './roles.ts';

/** A message for each, which says what to change. A pod that turns injection off has none. */
export function strayAnnotations(workload: Manifest): string[] {
  const path = templatePathOf(workload);
  const metadata: Manifest['metadata'] = podTemplateOf(workload)?.metadata;
  const annotations = metadata?.annotations;
  if (!path) return [];
  if (wantsInjection(annotations)) return lookalikeWarnings({ annotations });
  if (annotations?.[annotationOf('inject')] !== undefined) return [];

  // Many charts copy the pod's annotations to the workload, so those count only if the pod asks for nothing.
  const jobTemplate = (workload as { spec?: { jobTemplate?: Manifest } }).spec?.jobTemplate;
  const outer = path.length === 0 ? {} : { ...workload.metadata?.annotations, ...jobTemplate?.metadata?.annotations };
  const place = [...path, 'metadata', 'annotations'].join('.');
  const misplaced = wantsInjection(outer) ? askingAnnotations(outer) : [];
  return [
    ...lookalikeWarnings(metadata),
    ...lookalikeWarnings({ annotations: outer }).map((message) => `${message}, and belong in ${place}`),
    ...misplaced.map(([name]) => `${quote(name)} is not on the pod. Move it to ${place}`),
  ];
}

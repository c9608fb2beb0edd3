// `rollout: self` becomes the workload's name, so that the pod needs rights on that one object and no other.
import { wrongAt } from '../config/given.ts';
import { NO_WORKLOAD } from '../core/workload.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { withEachBundle } from './bundle-settings.ts';
import type { Original } from './sidecar-plan.ts';

const isSelf = (input: unknown): boolean => typeof input === 'string' && input.trim().toLowerCase() === 'self';

export function withOwnWorkload(settings: Settings, { options: { workload } }: Original): Settings {
  function named(): Settings {
    if (!workload) throw wrongAt(annotationOf('rollout'), NO_WORKLOAD);
    return { rollout: `${workload.kind}/${workload.name}` };
  }
  const defaults = isSelf(settings.rollout) ? { ...settings, ...named() } : settings;
  if (!/self/i.test(settings.bundles ?? '')) return defaults;
  return withEachBundle(defaults, ({ rollout }) => (isSelf(rollout) ? named() : {}));
}

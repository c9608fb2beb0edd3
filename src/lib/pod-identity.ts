import { ROLLOUT_VARIABLE } from '../config/spec.ts';
import type { Environment } from './runtime.ts';

/** What the downward API says of this pod. A hand-written pod may give any part of it, or none. */
export interface PodIdentity {
  readonly name?: string;
  readonly namespace?: string;
  readonly uid?: string;
  /** The rollout annotation of the template that the pod was made from; empty if it had none. */
  readonly rolledAt?: string;
}

export function podIdentity(environment: Environment): PodIdentity {
  const parts = {
    name: environment.POD_NAME?.trim() || undefined,
    namespace: environment.POD_NAMESPACE?.trim() || undefined,
    uid: environment.POD_UID?.trim() || undefined,
    rolledAt: environment[ROLLOUT_VARIABLE]?.trim(),
  };
  return Object.fromEntries(Object.entries(parts).filter(([, value]) => value !== undefined));
}

/** Only a part that both know can tell two pods apart, since containers of one pod may have different variables. */
export function isAnotherPod(one: PodIdentity, other: PodIdentity): boolean {
  return (['name', 'uid', 'rolledAt'] as const).some(
    (part) => one[part] !== undefined && other[part] !== undefined && one[part] !== other[part],
  );
}

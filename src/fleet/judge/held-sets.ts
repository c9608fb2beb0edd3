// Sets that a pod keeps out of its volume: whether waiting can still help, and whether `--force` can.
import type { Condition } from '../../api/conditions.ts';
import type { BundleStatus } from '../../api/status-schema.ts';
import { isKubernetes } from '../../config/parse-reference.ts';
import type { Need, Requirement } from './answer.ts';
import { finding, type Finding } from './finding.ts';
import { isMounted, isWaitingForKubelet } from './mounted-sources.ts';
import type { SeenBundle } from './observation.ts';
import { originOf } from './pod-uses.ts';
import { presentVersionOf } from './version-questions.ts';

const REJECTIONS = ['RolledBack', 'CanaryFailed'];

export const rejectionOf = ({ conditions }: BundleStatus): Condition | undefined =>
  conditions?.find(({ status, reason }) => status === 'False' && REJECTIONS.includes(reason));

/** Whether the sidecar has read the newest that this source has, or what it takes to find out. */
function hasReadNewest(source: BundleStatus['sources'][number], seen: SeenBundle): boolean | Need {
  const { refresh } = seen;
  if (isMounted(source, seen)) {
    if (!refresh?.touch) return { action: 'refresh', touchesPod: true, isOptional: true };
    return !isWaitingForKubelet(source, seen);
  }
  const origin = originOf(source.reference);
  if (origin?.kind === 'aws') return refresh?.requestedAt !== undefined || { action: 'refresh', isOptional: true };
  if (!origin || !isKubernetes(origin)) return true;
  const present = presentVersionOf(origin, seen);
  if (typeof present === 'object' && present !== null) return present;
  // If the operator may not look, the watch is trusted: it is quicker than a person.
  return present === null || present === (source.version ?? 'none');
}

export interface Prospect {
  /** The newest set was rejected, so the pod will stay behind. */
  readonly isHopeless: boolean;
  readonly needs: readonly Need[];
}

export function prospectOf(seen: SeenBundle, requirements: readonly Requirement[]): Prospect {
  const { conditions = [], sources, held } = seen.bundle;
  const mayChange =
    !rejectionOf(seen.bundle) ||
    (held !== undefined && seen.forced?.includes(held.set)) ||
    conditions.some(({ type, status }) => (type === 'Read' || type === 'Accepted') && status !== 'True') ||
    requirements.some((one) => one.awaitsLaterVersion?.(seen));
  if (mayChange) return { isHopeless: false, needs: [] };
  const results = sources.map((source) => hasReadNewest(source, seen));
  return {
    isHopeless: results.every((result) => result === true),
    needs: results.filter((result) => typeof result === 'object'),
  };
}

export function checkForceable({ bundle: { held } }: SeenBundle): Finding | undefined {
  if (!held || held.forceable) return undefined;
  const message = 'it holds back a set, and its sidecar cannot see certferry/force. Delete the pod to end the hold';
  return finding('NotForceable', message);
}

// What is said of a bundle, as pure functions of its conditions.
import type { ConditionType, StepResult } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { Stage } from '../../api/status-schema.ts';

export interface Step extends StepResult {
  readonly type: ConditionType;
}

const holds = ({ status }: Step): boolean => status === 'True';
const allHold = (steps: readonly Step[], types: readonly ConditionType[]): boolean =>
  steps.every((step) => holds(step) || !types.includes(step.type));

/** The application was told, and what it was told to do is under way. */
const TOLD: readonly Reason[] = ['ApplicationNotified', 'AwaitingReplacement', 'RolloutPaused', 'RestartPending'];

export const isSettled = (steps: readonly Step[]): boolean => steps.every(holds);

/** A set on trial does not count, since it may yet be taken back. */
export const isTaken = (steps: readonly Step[]): boolean =>
  allHold(steps, ['Written', 'Notified', 'Verified', 'Proven']);

/** All that `init` waits for. A patch that fails does not hold it up if the leaf could be written. */
export function isWritten(steps: readonly Step[]): boolean {
  // The kept set is there for when the newest one is bad.
  if (steps.some(({ reason }) => reason === 'KeptSetWritten')) return true;
  const isPublishing = steps.some(({ type, status }) => type === 'Published' && status === 'Unknown');
  return allHold(steps, ['Accepted', 'Written']) && !isPublishing;
}

/** The earliest step that failed, which is the cause of the later ones. */
export const failureIn = (steps: readonly Step[]): Step | undefined => steps.find(({ status }) => status === 'False');

export function stageOf(steps: readonly Step[], hasFiles: boolean): Stage {
  if (!hasFiles) return 'waiting';
  if (steps.some((step) => step.type === 'Verified' && holds(step))) return 'verified';
  return steps.some(({ type, reason }) => type === 'Notified' && TOLD.includes(reason)) ? 'notified' : 'written';
}

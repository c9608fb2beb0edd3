// Summaries of a bundle's conditions: settled, taken, written, and its stage.
import type { ConditionType, StepResult } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { Stage } from '../../api/status-schema.ts';

export interface Step extends StepResult {
  readonly type: ConditionType;
}

const isTrue = ({ status }: Step): boolean => status === 'True';
const allTrue = (steps: readonly Step[], types: readonly ConditionType[]): boolean =>
  steps.every((step) => isTrue(step) || !types.includes(step.type));

/** The application was told, and what it was told to do is under way. */
const TOLD: readonly Reason[] = ['ApplicationNotified', 'AwaitingReplacement', 'RolloutPaused', 'RestartPending'];

export const isSettled = (steps: readonly Step[]): boolean => steps.every(isTrue);

/** A set on trial does not count, since it may yet be taken back. */
export const isTaken = (steps: readonly Step[]): boolean =>
  allTrue(steps, ['Written', 'Notified', 'Verified', 'Proven']);

/** All that `init` waits for. A patch that fails does not hold it up if the leaf could be written. */
export function isWritten(steps: readonly Step[]): boolean {
  // The kept set is there for when the newest one is bad.
  if (steps.some(({ reason }) => reason === 'KeptSetWritten')) return true;
  const isPublishing = steps.some(({ type, status }) => type === 'Published' && status === 'Unknown');
  return allTrue(steps, ['Accepted', 'Written']) && !isPublishing;
}

/** The earliest step that failed, which is the cause of the later ones. */
export const failureIn = (steps: readonly Step[]): Step | undefined => steps.find(({ status }) => status === 'False');

export function stageOf(steps: readonly Step[], hasFiles: boolean): Stage {
  if (!hasFiles) return 'waiting';
  if (steps.some((step) => step.type === 'Verified' && isTrue(step))) return 'verified';
  return steps.some(({ type, reason }) => type === 'Notified' && TOLD.includes(reason)) ? 'notified' : 'written';
}

// A bundle's progress, in Kubernetes' form.
import { REASONS, type Reason } from './reasons/reason-table.ts';

/** In the order of the steps. */
export const CONDITION_TYPES = [
  'Read',
  'Accepted',
  'Published',
  'Cleared',
  'Written',
  'Notified',
  'Verified',
  'Proven',
] as const;
export type ConditionType = (typeof CONDITION_TYPES)[number];

/** What one step found. Unknown means that it is under way, or has not been tried. */
export interface StepResult {
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason: Reason;
  readonly message: string;
}

export interface Condition extends StepResult {
  readonly type: ConditionType;
  readonly lastTransitionTime: string;
}

export interface Warning {
  readonly reason: Reason;
  readonly message: string;
}

const resultWith =
  (status: StepResult['status']) =>
  (reason: Reason, message = REASONS[reason].means): StepResult => ({ status, reason, message });

export const passed = resultWith('True');
export const failed = resultWith('False');
export const pending = resultWith('Unknown');

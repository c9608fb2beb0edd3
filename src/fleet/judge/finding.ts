import type { Warning } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import { Fault, explain } from '../../lib/errors.ts';

/** Why something is behind, or what is worth a warning. */
export type Finding = Warning;

export const finding = (reason: Reason, message: string): Finding => ({ reason, message });

export const findingOf = (error: unknown, fallback: Reason): Finding =>
  finding((error instanceof Fault && error.reason) || fallback, explain(error));

/** "a, b, c and 4 more". */
export const someOf = (names: readonly string[], most = 3): string =>
  `${names.slice(0, most).join(', ')}${names.length > most ? ` and ${names.length - most} more` : ''}`;

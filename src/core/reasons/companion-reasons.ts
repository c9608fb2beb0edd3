import type { ReasonTable } from './reason-entry.ts';

export const COMPANION_REASONS = {
  CompanionNotRunning: {
    means: 'The container that `certferry/reload-in` adds has not started, or has ended.',
    fix: 'See why with `kubectl describe pod`. Its image needs `sh` and `mkfifo`.',
    transient: true,
  },
} as const satisfies ReasonTable;

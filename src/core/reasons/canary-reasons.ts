import type { ReasonTable } from './reason-entry.ts';

/** Where the newest set stands with the Lease of CANARY. */
export const CANARY_REASONS = {
  CanaryNotNeeded: { means: 'No new set is waiting, or this pod has no working files to keep.' },
  CanaryClaimed: { means: 'This pod is the canary for the newest set.' },
  CanaryPassed: { means: 'The newest set passed its trial in the canary.' },
  AwaitingCanary: {
    means: 'The newest set waits until one pod has tried it.',
    fix: 'Wait for the length of a trial. If it lasts, see the `Proven` condition of the pod that the message names.',
    transient: true,
  },
  CanaryFailed: {
    means: 'The newest set failed in the canary, or two pods tried it and gave no verdict. This pod keeps its files.',
    fix: 'Correct the source. If the set is good after all, end the hold with `certferry fleet --force`.',
  },
  CanaryLeaseMissing: {
    means: 'The Lease that `CANARY` names does not exist. A pod with proven files keeps them.',
    fix: 'Create it with the command in the message. The chart and `certferry inject` make it.',
  },
  CanaryLeaseForbidden: {
    means: 'The service account may not read or patch the Lease. A pod with proven files keeps them.',
    fix: 'Grant `get`, `list`, `watch` and `patch` on that name in `leases.coordination.k8s.io`.',
  },
  CanaryLeaseUnreachable: {
    means: 'The Lease could not be read or patched. A pod with proven files keeps them.',
    fix: 'Check that the pod can reach the API server. certferry keeps trying.',
    transient: true,
  },
} as const satisfies ReasonTable;

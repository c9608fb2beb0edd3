import type { ReasonTable } from './reason-entry.ts';

export const TRIAL_REASONS = {
  SetProven: { means: 'The application has passed its checks on these files.' },
  AwaitingProof: {
    means:
      'The application has yet to pass its checks on these files, for a whole trial if they went in untried. There are none to go back to.',
  },
  OnTrial: { means: 'The files are on trial. The proven set stays in the volume until they pass.' },
  ProofUnsaved: {
    means: 'The files passed, but the volume cannot be written. Until it can, a crash would put them on trial again.',
  },
  KeptForRollout: { means: 'The new pods are the trial of the newest set. This pod keeps its proven files.' },
  RolledBack: {
    means: 'The newest set failed its trial, and the proven files are back.',
    fix: 'Correct the source: a new pod still starts on the set that failed. If that set is good after all, use `certferry fleet --force`.',
  },
  Unhealthy: {
    means: '`HEALTH_URL` does not answer 200 to 399.',
    fix: "Read the application's log. If it is healthy, check `HEALTH_URL` and `HEALTH_HEADERS`.",
    transient: true,
  },
  TrialSkipped: {
    means:
      'A warning: a set gets no trial, since the application had not passed its checks on the one before, or that one is damaged.',
    fix: 'If the application works, check `VERIFY_ADDRESS` and `HEALTH_URL`. Until it passes, nothing can be taken back.',
  },
  TrialInconclusive: {
    means:
      'A warning: the application failed in the same way on the proven files, so the newest set went in after all.',
    fix: 'Look for another cause, or for a wrong `HEALTH_URL`, `VERIFY_ADDRESS` or notifier.',
  },
  NoWayBack: {
    means:
      'A set failed its trial and stays. The proven one is damaged, has expired or breaks an expectation, or the volume cannot be written.',
    fix: 'Store a set that the application can use. A trial needs room for three sets.',
  },
  HoldEnded: {
    means: 'A warning: a set that was held went in with no trial, because the leaf before it was about to expire.',
    fix: 'If the application cannot use it, store one that it can.',
  },
  HoldForced: { means: 'A warning: a set that was held went in with no trial, because of `certferry fleet --force`.' },
} as const satisfies ReasonTable;

// A trial compares the application on a new set with the application on the proven one. These functions are pure.
//
// 1. The proven set leaves the volume only when its successor is proven.
// 2. A set is rejected when a check fails on it, passes on the proven set, and fails on it again. A failure that is
//    certain needs no second try.
// 3. A check that fails on both sets shows nothing. The new set stays, unproven, and is compared again when a check
//    changes or a pause has passed.
// 4. A rejection ends when the application fails on the proven set for a trial's length. The pauses between tries grow.
import type { Warning } from '../../api/conditions.ts';
import { backoff } from '../../lib/backoff.ts';
import {
  PROVEN_FILES_LOST,
  SYMPTOMS,
  isBeingCompared,
  mustGoBack,
  type Comparison,
  type Failure,
  type Revision,
} from '../volume/ledger.ts';
import type { Amendment } from '../volume/volume.ts';
import type { BundleState, WantedSet } from './bundle-state.ts';
import {
  awaitsOwnReload,
  failureOnPresentFiles,
  hasFailedForWholeTrial,
  isOnTrial,
  isPassing,
  isTrialOver,
} from './health-history.ts';

const FIRST_PAUSE = 30_000;
// Long enough for the kubelet to forget the restarts of the last comparison.
const LONGEST_PAUSE = 900_000;

const NOTHING_PROVEN: Warning = {
  reason: 'TrialSkipped',
  message:
    'the new set cannot be taken back, since the application never passed its checks on an earlier one. If it works, check VERIFY_ADDRESS and HEALTH_URL',
};

export type TrialRecord = Pick<Revision, 'proof' | 'proven' | 'comparison' | 'rejected' | 'waiver'>;

export const NO_TRIAL_RECORD: TrialRecord = {
  proof: undefined,
  proven: undefined,
  comparison: undefined,
  rejected: undefined,
  waiver: undefined,
};

/** Rule 1: what is recorded with a set that is about to be written. `bypass` says why it may not be taken back. */
export function trialRecordFor(state: BundleState, set: WantedSet, bypass?: Warning): TrialRecord {
  const { spec, mode, disk, ledger, observed } = state;
  const { current, proven, rejected } = ledger;
  if (set.isKept && !current) return { ...NO_TRIAL_RECORD, proof: 'checks' };
  const unchanged = { proof: current?.proof, proven: current?.proven, waiver: current?.waiver };
  // A repair, or the end of a CA's overlap behind a hold, leaves the trial where it is.
  if (set !== observed?.value.newest) return { ...unchanged, comparison: ledger.comparison, rejected };
  const comparison = ledger.comparison?.digest === set.digest ? ledger.comparison : undefined;
  if (set.digest === current?.digest) return { ...unchanged, comparison, rejected: undefined };
  if (set.digest === proven?.digest) return { ...NO_TRIAL_RECORD, proof: proven.proof };
  // With ROLLOUT, the new pods are the trial.
  if (spec.rollout) return { ...NO_TRIAL_RECORD, waiver: bypass };
  if (proven && (proven !== current || disk.hasFiles)) {
    const wayBack = { ...proven, ...NO_TRIAL_RECORD, proof: proven.proof };
    return { ...NO_TRIAL_RECORD, proven: wayBack, ...(bypass ? { waiver: bypass } : { comparison }) };
  }
  const whyNoWayBack = disk.hasFiles ? NOTHING_PROVEN : proven && PROVEN_FILES_LOST;
  return { ...NO_TRIAL_RECORD, waiver: bypass ?? (mode === 'run' && spec.trial > 0 ? whyNoWayBack : undefined) };
}

/** Whether this bundle's newest set is being tried, or is about to be, and so may be what the application fails on. */
export function isSuspect(state: BundleState): boolean {
  const { current, comparison } = state.ledger;
  if (isOnTrial(state)) {
    const isStuck = current?.waiver !== undefined || (comparison?.failsOnBoth.length ?? 0) > 0;
    return !isStuck && !awaitsOwnReload(state, state.application.health?.value);
  }
  const { newest, clearances = [] } = state.observed?.value ?? {};
  const isNextIn = newest?.digest === comparison?.digest && clearances.every(({ mayWrite }) => mayWrite);
  return isBeingCompared(state.ledger) && !comparison?.failure && isNextIn;
}

const newComparison = (set: string, digest: string, rounds = 0): Comparison => ({
  set,
  digest,
  passesOnProven: [],
  failsOnBoth: [],
  rounds,
});

function rejection({ set, digest, rounds }: Comparison, { symptom, cause }: Failure): Amendment {
  return { rejected: { set, digest, symptom, cause }, comparison: newComparison(set, digest, rounds) };
}

/** The pause counts from when the application was told of the present files. */
function isPauseOver({ application: { health, notifiedAt = Infinity } }: BundleState, rounds: number): boolean {
  const pause = rounds === 0 ? 0 : backoff(FIRST_PAUSE, LONGEST_PAUSE, rounds - 1, 0);
  return health !== undefined && health.value.startedAt - notifiedAt >= pause;
}

/** Rules 2 and 3, while the volume holds the new set. */
function judgeNewSet(state: BundleState, current: Revision): Amendment | undefined {
  const { set = '', digest } = current;
  const comparison = current.comparison?.digest === digest ? current.comparison : newComparison(set, digest);
  if (isPassing(state)) {
    if (isTrialOver(state)) return { ...NO_TRIAL_RECORD, proof: 'trial' };
    return comparison.failsOnBoth.length > 0 ? { comparison: { ...comparison, failsOnBoth: [] } } : undefined;
  }
  const failure = failureOnPresentFiles(state);
  if (!failure || !current.proven || current.waiver) return undefined;
  if (comparison.passesOnProven.includes(failure.symptom)) return rejection(comparison, failure);
  if (comparison.failsOnBoth.includes(failure.symptom) && !isPauseOver(state, comparison.rounds)) return undefined;
  // With two bundles on trial, nothing says which of them the application refused.
  const isCertain = failure.isCertain === true && !state.application.sharesTrial;
  return { comparison: { ...comparison, failure: { ...failure, isCertain } } };
}

/** Rules 2 and 3, while the proven set has its turn. `failure` is what happened on the new set. */
function judgeProvenSet(state: BundleState, comparison: Comparison, failure: Failure): Amendment | undefined {
  const ownFailure = failureOnPresentFiles(state);
  if (!ownFailure && !isPassing(state)) return undefined;
  const { symptom } = failure;
  const { passesOnProven, failsOnBoth, rounds } = comparison;
  const answered = { ...comparison, failure: undefined };
  // A failure names the first check that failed, so the checks before that one passed.
  if (ownFailure && SYMPTOMS.indexOf(ownFailure.symptom) <= SYMPTOMS.indexOf(symptom))
    return { comparison: { ...answered, failsOnBoth: [...new Set([...failsOnBoth, symptom])], rounds: rounds + 1 } };
  if (failure.isCertain) return rejection(comparison, failure);
  return { comparison: { ...answered, passesOnProven: [...passesOnProven, symptom], failsOnBoth: [] } };
}

/** Rule 4. */
function endOfRejection(state: BundleState, { rejected, comparison }: Revision): Amendment | undefined {
  const rounds = comparison?.rounds ?? 0;
  if (!rejected || !hasFailedForWholeTrial(state) || !isPauseOver(state, rounds)) return undefined;
  return { rejected: undefined, comparison: newComparison(rejected.set, rejected.digest, rounds + 1) };
}

/**
 * What the ledger must now record of the present files, if anything. Their record says where the trial stands:
 *
 * | `proof` | `proven` | Also                 | The present files are                    |
 * | ------- | -------- | -------------------- | ---------------------------------------- |
 * | no      | no       |                      | a pod's first                            |
 * | no      | yes      |                      | on trial, and `proven` is the way back   |
 * | no      | either   | `waiver`             | on trial, but will not be taken back     |
 * | no      | yes      | `comparison.failure` | about to make way for the proven set     |
 * | yes     | no       | `comparison.failure` | the proven set, back to be compared      |
 * | yes     | no       | `rejected`           | the proven set, with the newest kept out |
 */
export function nextTrialStep(state: BundleState, current: Revision): Amendment | undefined {
  const { proof, proven: wayBack, comparison, rejected, waiver } = current;
  if (state.spec.trial === 0) {
    const hasTrialRecord = [proof, wayBack, comparison, rejected].some(Boolean);
    return hasTrialRecord ? NO_TRIAL_RECORD : undefined;
  }
  if (mustGoBack(state.ledger)) return undefined;
  const isProven = proof !== undefined;
  if (isProven && comparison?.failure) return judgeProvenSet(state, comparison, comparison.failure);
  if (isProven) return endOfRejection(state, current);
  // The application started on a pod's first files, so they need no trial.
  if (!wayBack && !waiver) return isPassing(state) ? { proof: 'checks' } : undefined;
  return judgeNewSet(state, current);
}

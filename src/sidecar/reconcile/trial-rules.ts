// Judges the application on the files that it has. It is pure.
import type { StepResult, Warning } from '../../api/conditions.ts';
import { REASONS } from '../../api/reasons/reason-table.ts';
import { backoff } from '../../lib/backoff.ts';
import { PROVEN_FILES_LOST, type Rejection, type Revision } from '../volume/ledger.ts';
import type { Amendment } from '../volume/volume.ts';
import {
  bugOf,
  isCurrent,
  type BundleState,
  type HealthHistory,
  type HealthSample,
  type Generations,
  type NotifierInfo,
  type Time,
  type WantedSet,
} from './bundle-state.ts';

const INTERVAL = 1000;
const FAILURES_NEEDED = 3;
const FRESH_FOR = 5000;

const TRIAL_SKIPPED: Warning = {
  reason: 'TrialSkipped',
  message:
    'the new set went in with no trial, since the application did not pass its checks on the one before. If it works, check VERIFY_ADDRESS and HEALTH_URL',
};

export type TrialRecord = Pick<Revision, 'proof' | 'proven' | 'rejected' | 'waiver'>;
export const NO_TRIAL_RECORD: TrialRecord = {
  proof: undefined,
  proven: undefined,
  rejected: undefined,
  waiver: undefined,
};

export const isJudged = ({ mode, spec }: BundleState): boolean =>
  mode === 'run' && (spec.trial > 0 || spec.healthUrl !== undefined);

export const isOnTrial = ({ ledger }: BundleState): boolean => ledger.current?.proven !== undefined;

/** An application may need a trial's length to fail on a set that went in untried, so it is not called proven sooner. */
export function isOnProbation({ spec, ledger, application: { health: checkup } }: BundleState): boolean {
  if (spec.trial === 0 || !ledger.current?.waiver) return false;
  return checkup?.passingSince === undefined || checkup.value.startedAt - checkup.passingSince < spec.trial;
}

export const hasFailedTrial = (state: BundleState): boolean =>
  isOnTrial(state) && state.ledger.rejected?.digest === state.ledger.current?.digest;

export const isTrialEnding = (state: BundleState, { elapsed }: Time): boolean =>
  isOnTrial(state) && elapsed > (state.application.notifiedAt ?? Infinity) + state.spec.trial - INTERVAL;

export const restarts = ({ isProcess, repeatable }: NotifierInfo): boolean => isProcess && !repeatable;

/**
 * Whether the trial's time runs. A try that fails counts, since some servers refuse a set by failing to reload.
 * After a restart, time counts from the new process, so that the kubelet's back-off decides nothing.
 */
export function hasHadItsChance(state: BundleState, target: NotifierInfo): boolean {
  const { result, hasRestarted = false } = state.application.notifications[target.id] ?? {};
  if (!restarts(target) || !isOnTrial(state)) return result !== undefined;
  return hasRestarted || (result?.value.status === 'False' && !REASONS[result.value.reason].transient);
}

/** Adds one examination to what is known. `notified` is that condition now. */
export function checkupAfter(
  state: BundleState,
  { at, examination }: { at: Generations; examination: HealthSample },
  notified: StepResult | undefined,
  { elapsed }: Time,
): HealthHistory {
  const { health: before, notifiedAt: toldAt } = state.application;
  const { unserved, unhealthy, isRunning, wasTold, startedAt } = examination;
  const causes = [
    ['untold', notified?.status === 'False' ? notified.message : undefined],
    ['unserved', unserved],
    ['unhealthy', unhealthy],
  ] as const;
  const [symptom, cause = ''] = causes.find(([, found]) => found !== undefined) ?? [];
  const wasHealthy = before?.wasHealthy === true || unhealthy === undefined;
  // A process that has just started needs time to become healthy.
  const hasTakenSet = wasTold && unserved === undefined && (wasHealthy || !state.targets?.some(restarts));
  const isSameAgain =
    symptom !== undefined && symptom === state.ledger.rejected?.symptom && isRunning && toldAt !== undefined;
  return {
    at,
    value: examination,
    endedAt: elapsed,
    failure: symptom && { symptom, cause },
    failures: symptom ? (before?.failures ?? 0) + 1 : 0,
    strikes: hasTakenSet && unhealthy !== undefined ? (before?.strikes ?? 0) + 1 : 0,
    wasHealthy,
    passingSince: symptom || !wasTold ? undefined : (before?.passingSince ?? startedAt),
    sameAgainSince: isSameAgain ? (before?.sameAgainSince ?? startedAt) : undefined,
  };
}

const hasPassed = (checkup?: HealthHistory): boolean =>
  checkup !== undefined && !checkup.failure && checkup.value.wasTold;

/** Nothing until the application has been seen on the proven files since the sources last changed. */
export function healthOnProven({ ledger, application, now }: BundleState): 'healthy' | 'failing' | undefined {
  const { health: checkup } = application;
  if (!ledger.current?.proof || !checkup || !isCurrent(checkup, now, 'inputs')) return undefined;
  return checkup.failures >= FAILURES_NEEDED ? 'failing' : checkup.failure ? undefined : 'healthy';
}

/** A running application fails on the proven files as it did on the rejected ones, so they were not the cause. */
export function failsEitherWay({ spec, application, ledger }: BundleState): boolean {
  const { sameAgainSince = Infinity, value } = application.health ?? {};
  return ledger.current?.proof !== undefined && value !== undefined && value.startedAt - sameAgainSince >= spec.trial;
}

/** This bundle's newest set may be what the application fails on. */
export const isSuspect = (state: BundleState): boolean =>
  isOnTrial(state) || (state.ledger.rejected !== undefined && !state.application.health?.wasHealthy);

function isFailingAlready(state: BundleState): boolean {
  if (healthOnProven(state) !== 'failing') return false;
  // A rejected set can leave the application in the kubelet's back-off, which says nothing against the proven one.
  if (state.ledger.rejected && state.targets?.some(restarts)) return false;
  // Only for one that runs: two bundles could otherwise each keep out the set that it needs to start.
  const { hasOtherSuspect, isRunning } = state.application.health?.value ?? {};
  return !(hasOtherSuspect && isRunning);
}

/** How a set that is about to be written stands to the proven one. */
export function standingOf(state: BundleState, set: WantedSet, waiver?: Warning): TrialRecord {
  const { spec, disk, ledger, observed } = state;
  const { current, proven, rejected } = ledger;
  const isNewest = set === observed?.value.newest;
  // The end of a CA's overlap behind a hold, or a repair, leaves things as they stand.
  if (!isNewest || set.digest === current?.digest)
    return {
      proof: current?.proof,
      proven: current?.proven,
      waiver: current?.waiver,
      rejected: isNewest ? undefined : rejected,
    };
  if (set.digest === proven?.digest) return { ...NO_TRIAL_RECORD, proof: proven.proof };
  const isLost = proven === current && !disk.hasFiles;
  if (waiver || spec.rollout) return { ...NO_TRIAL_RECORD, waiver };
  if (!proven || isLost || isFailingAlready(state)) {
    const wasWanted = state.mode === 'run' && spec.trial > 0;
    const why = disk.hasFiles ? TRIAL_SKIPPED : proven && PROVEN_FILES_LOST;
    return { ...NO_TRIAL_RECORD, waiver: wasWanted ? why : undefined };
  }
  return { ...NO_TRIAL_RECORD, proven: { ...proven, ...NO_TRIAL_RECORD, proof: proven.proof } };
}

/** A trial shows something only if the application works when it begins. */
export function mustExamineFirst(state: BundleState, standing: TrialRecord, { elapsed }: Time): boolean {
  const { application, spec, mode } = state;
  if (!standing.proven || isOnTrial(state) || mode !== 'run' || spec.trial === 0 || bugOf(state)) return false;
  return healthOnProven(state) === undefined || elapsed - (application.health?.endedAt ?? 0) > FRESH_FOR;
}

/** When the application is next examined, if at all. */
export function nextExamination(state: BundleState, isSwapWaiting: boolean): number | undefined {
  const { spec, now, ledger, application } = state;
  const { health: checkup, notifiedAt: toldAt } = application;
  if (!isJudged(state) || (toldAt === undefined && !isSwapWaiting)) return undefined;
  if (!checkup) return -Infinity;
  const { startedAt } = checkup.value;
  if (isOnTrial(state)) {
    const end = (toldAt ?? 0) + spec.trial;
    return startedAt < end ? Math.min(startedAt + INTERVAL, end) : startedAt + INTERVAL;
  }
  if (!isCurrent(checkup, now, 'resync', 'inputs')) return -Infinity;
  const isUnproven = spec.trial > 0 && !ledger.current?.proof;
  if (checkup.failure || isUnproven) return checkup.endedAt + backoff(125, INTERVAL, checkup.failures, 0);
  if (isSwapWaiting) return -Infinity;
  return isOnProbation(state) ? startedAt + INTERVAL : undefined;
}

function outcomeOf(state: BundleState): 'passed' | Pick<Rejection, 'symptom' | 'cause'> | undefined {
  const { health: checkup, notifiedAt: toldAt = Infinity, restartFailure } = state.application;
  if (restartFailure) return { symptom: 'ended', cause: restartFailure };
  if (state.ledger.current?.restarted)
    return { symptom: 'ended', cause: 'the application ended when it should have reloaded' };
  if (!checkup) return undefined;
  if (checkup.strikes >= FAILURES_NEEDED) return { symptom: 'unhealthy', cause: checkup.value.unhealthy ?? '' };
  if (checkup.value.startedAt < toldAt + state.spec.trial) return undefined;
  return hasPassed(checkup) ? 'passed' : checkup.failure;
}

/** What the ledger must now record of the present files, if anything. */
export function verdictOn(state: BundleState, current: Revision): Amendment | undefined {
  const { proof, proven, rejected, set = '', digest } = current;
  if (state.spec.trial === 0) return (proof ?? proven ?? rejected) && NO_TRIAL_RECORD;
  if (proof || hasFailedTrial(state)) return undefined;
  if (!proven) return hasPassed(state.application.health) ? { proof: 'checks' } : undefined;
  const outcome = outcomeOf(state);
  return outcome === 'passed'
    ? { proof: 'trial', proven: undefined }
    : outcome && { rejected: { ...outcome, set, digest } };
}

// What the checks show of the application on the files that it has now. `trial-rules.ts` compares that between two sets.
import type { StepResult } from '../../api/conditions.ts';
import { REASONS } from '../../api/reasons/reason-table.ts';
import { backoff } from '../../lib/backoff.ts';
import { isOnProvenSetsTurn, type Failure } from '../volume/ledger.ts';
import {
  isCurrent,
  type BundleState,
  type HealthHistory,
  type HealthSample,
  type NotifierInfo,
  type Observed,
  type Time,
} from './bundle-state.ts';

const SAMPLE_INTERVAL = 1000;
const INTERVAL_WHILE_REJECTED = 5000;
const TIME_TO_RECOVER = 10_000;
const FAILURES_NEEDED = 3;
/** The kubelet waits five minutes at most before it starts a container again. */
export const LONGEST_BACK_OFF = 330_000;

/** A program can catch a reload signal and still end on it, so it is watched for this long. */
export const ENDING_WINDOW = 5300;

export const hasChecks = ({ mode, spec }: BundleState): boolean =>
  mode === 'run' && (spec.trial > 0 || spec.healthUrl !== undefined);

export const restarts = ({ isProcess, repeatable }: NotifierInfo): boolean => isProcess && !repeatable;

/** The present files are unproven, and the proven ones are still in the volume. */
export const isOnTrial = ({ ledger }: BundleState): boolean => ledger.current?.proven !== undefined;

/** Whether something hangs on how the application starts or ends, so that its process is watched closely. */
export function isUnderTest(state: BundleState): boolean {
  const isComingBack = state.ledger.rejected !== undefined && state.application.health?.trialStartedAt === undefined;
  return isOnTrial(state) || isOnProvenSetsTurn(state.ledger) || isComingBack;
}

/**
 * Whether this notifier has done what it can. A try that fails counts, since some servers refuse a set by failing to
 * reload. A restart is done when the new process starts, so that the kubelet's back-off decides nothing.
 */
export function hasTriedToNotify(state: BundleState, notifier: NotifierInfo): boolean {
  const { notifications, exit } = state.application;
  const { result, hasRestarted = false } = notifications[notifier.id] ?? {};
  if (exit) return true;
  if (!restarts(notifier) || !isUnderTest(state)) return result !== undefined;
  return hasRestarted || (result?.value.status === 'False' && !REASONS[result.value.reason].transient);
}

/** The first check that fails. Those after it may fail only because of that. */
function failureIn({ isRunning, unserved, unhealthy }: HealthSample, notified?: StepResult): Failure | undefined {
  const notificationFailure = notified?.status === 'False' ? notified.message : undefined;
  if (!isRunning)
    return {
      symptom: 'ended',
      cause: notificationFailure ?? unserved ?? unhealthy ?? 'the application is not running',
    };
  if (notificationFailure !== undefined) return { symptom: 'untold', cause: notificationFailure };
  if (unserved !== undefined) return { symptom: 'unserved', cause: unserved };
  return unhealthy === undefined ? undefined : { symptom: 'unhealthy', cause: unhealthy };
}

/**
 * Nothing tells the application to reload, so an earlier leaf only shows that its own timer has yet to run. That is not
 * waited for while it is unhealthy on a set that was never proven, since the proven one may cure it.
 */
export function awaitsOwnReload(state: BundleState, sample: HealthSample | undefined): boolean {
  if (state.notifiers?.length !== 0 || !sample?.servesEarlierLeaf) return false;
  const isStranded = isOnTrial(state) && sample.unhealthy !== undefined && !sample.servesProvenLeaf;
  return !isStranded;
}

/** A sample says nothing about the present files until the application has had the chance to read them. */
function isAboutPresentFiles(state: BundleState, sample: HealthSample, hasOtherSuspect: boolean): boolean {
  const { notifiedAt, hasRun } = state.application;
  if (notifiedAt === undefined || awaitsOwnReload(state, sample)) return false;
  // The proven files cannot be judged while another bundle's set may be what the application fails on.
  if (hasOtherSuspect && (isOnProvenSetsTurn(state.ledger) || state.ledger.rejected)) return false;
  return hasRun === true || sample.isRunning || sample.startedAt - notifiedAt > LONGEST_BACK_OFF;
}

/** Adds one sample to what is known. `notified` is that condition now. */
export function historyAfter(
  state: BundleState,
  { at, value: sample }: Observed<HealthSample>,
  notified: StepResult | undefined,
  { elapsed, hasOtherSuspect }: Time & { readonly hasOtherSuspect: boolean },
): HealthHistory {
  const { health: before, notifiedAt, exit, wasUnhealthyBefore } = state.application;
  const { startedAt, unhealthy } = sample;
  const failure = failureIn(sample, notified);
  const counts = isAboutPresentFiles(state, sample, hasOtherSuspect);
  // An application that recovers from a failed trial begins a new one.
  const hasRecovered = exit ? sample.isRunning : !failure && failureOnPresentFiles(state) !== undefined;
  const wasHealthy = before?.wasHealthy === true || unhealthy === undefined;
  // A process that has just started, or was unhealthy before, needs time to become healthy.
  const isRecovering = wasUnhealthyBefore === true && startedAt < (notifiedAt ?? Infinity) + TIME_TO_RECOVER;
  const needsTime = !wasHealthy && (isRecovering || state.notifiers?.some(restarts) === true);
  const hasTakenSet = sample.wasNotified && sample.unserved === undefined && !needsTime;
  const isUnhealthy = unhealthy !== undefined && (notifiedAt === undefined || (counts && hasTakenSet));
  return {
    at,
    value: sample,
    endedAt: elapsed,
    failure,
    consecutiveFailures: failure ? (before?.consecutiveFailures ?? 0) + 1 : 0,
    consecutiveUnhealthy: isUnhealthy ? (before?.consecutiveUnhealthy ?? 0) + 1 : 0,
    wasHealthy,
    trialStartedAt: counts ? ((hasRecovered ? undefined : before?.trialStartedAt) ?? startedAt) : undefined,
    failingSince: counts && failure ? (before?.failingSince ?? startedAt) : undefined,
  };
}

/** Whether the last sample showed the application at work on the present files. */
export function isPassing({ application: { health, exit } }: BundleState): boolean {
  return health?.trialStartedAt !== undefined && health.value.wasNotified && !health.failure && !exit;
}

export const isUnhealthy = ({ application: { health } }: BundleState): boolean =>
  (health?.consecutiveUnhealthy ?? 0) >= FAILURES_NEEDED;

export function isTrialOver({ spec, application: { health } }: BundleState): boolean {
  return health?.trialStartedAt !== undefined && health.value.startedAt >= health.trialStartedAt + spec.trial;
}

export function isTrialEnding(state: BundleState, { elapsed }: Time): boolean {
  const end = (state.application.health?.trialStartedAt ?? Infinity) + state.spec.trial;
  return isOnTrial(state) && Math.abs(elapsed - end) < SAMPLE_INTERVAL;
}

export function hasFailedForWholeTrial({ spec, application: { health } }: BundleState): boolean {
  return health?.failingSince !== undefined && health.value.startedAt - health.failingSince >= spec.trial;
}

function refusalOf({ application: { notifications } }: BundleState): Failure | undefined {
  const results = Object.values(notifications).map(({ result }) => result?.value);
  const refusal = results.find((result) => result?.reason === 'ReloadRefused');
  return refusal && { symptom: 'untold', cause: refusal.message, isCertain: true };
}

/** The check that the present files have failed, if that is known yet. */
export function failureOnPresentFiles(state: BundleState): Failure | undefined {
  const { health, exit } = state.application;
  const atOnce = exit ?? refusalOf(state);
  if (atOnce || health?.trialStartedAt === undefined) return atOnce;
  // A new set that does harm goes early. The proven one gets a whole trial in which to undo that harm.
  const isDecided = isTrialOver(state) || (isOnTrial(state) && isUnhealthy(state));
  return isDecided && health.consecutiveFailures >= FAILURES_NEEDED ? health.failure : undefined;
}

/** Nothing until the application has been seen on the proven files since the sources last changed. */
export function healthOnProven({ ledger, application, now }: BundleState): 'healthy' | 'failing' | undefined {
  const { health } = application;
  if (!ledger.current?.proof || !health || !isCurrent(health, now, 'inputs')) return undefined;
  if (!health.failure) return 'healthy';
  return health.consecutiveFailures >= FAILURES_NEEDED ? 'failing' : undefined;
}

/** When the application is next sampled, if at all. */
export function nextSampleAt(state: BundleState, isSplayed: boolean): number | undefined {
  const { spec, now, ledger, application } = state;
  const { health, notifiedAt } = application;
  if (!hasChecks(state) || (notifiedAt === undefined && !isSplayed)) return undefined;
  if (!health) return -Infinity;
  const { startedAt } = health.value;
  const soon = (failures: number): number => health.endedAt + backoff(125, SAMPLE_INTERVAL, failures, 0);
  if (notifiedAt === undefined)
    return health.consecutiveUnhealthy > 0 ? soon(health.consecutiveUnhealthy) : startedAt + SAMPLE_INTERVAL;
  if (isOnTrial(state)) {
    const end = (health.trialStartedAt ?? Infinity) + spec.trial;
    return Math.min(startedAt + SAMPLE_INTERVAL, startedAt < end ? end : Infinity);
  }
  if (!isCurrent(health, now, 'resync', 'inputs')) return -Infinity;
  if (health.failure) return soon(health.consecutiveFailures);
  const isUndecided = isOnProvenSetsTurn(ledger) || (spec.trial > 0 && !ledger.current?.proof);
  if (isUndecided) return isPassing(state) ? startedAt + SAMPLE_INTERVAL : soon(1);
  // The proven value may be revoked at any moment, and the rejected set is then the only one that can work.
  return ledger.rejected ? startedAt + INTERVAL_WHILE_REJECTED : undefined;
}

// What should be under way for a bundle now. It is pure and level-triggered: the loop starts what is named here, and
// cancels what no longer is.
import type { Warning } from '../../api/conditions.ts';
import { earliest } from '../../lib/clock.ts';
import { REPLACEMENT, type Change } from '../notify/notifier.ts';
import { mustGoBack, type Revision } from '../volume/ledger.ts';
import type { Amendment } from '../volume/volume.ts';
import { conditions } from './bundle-conditions.ts';
import {
  bugOf,
  hasListenersToVerify,
  isCurrent,
  presentSet,
  type BundleState,
  type NotifierInfo,
  type Time,
  type WantedSet,
} from './bundle-state.ts';
import { judgeExpiry } from './expiry.ts';
import { ENDING_WINDOW, isOnTrial, isUnderTest, nextSampleAt, restarts } from './health-history.ts';
import { choose, isFollowed, needsSwap, type Choice } from './holds.ts';
import { receiptFrom, swapTicksOf, notificationRecordUpdate } from './notification-record.ts';
import { isTaken } from './settled.ts';
import { nextTrialStep, trialRecordFor } from './trial-rules.ts';

const SWAP_SPACING = 1000;
const FOLLOW_INTERVAL = 250;
const FORCE_INTERVAL = 1000;
const SAMPLE_IS_FRESH_FOR = 2000;

/** Work on the volume. The bundles take turns at it, one at a time. */
export type VolumeAction =
  { type: 'observe' | 'repair' | 'rollBack' } | { type: 'write'; set: WantedSet; bypass?: Warning };

/**
 * Work on the application. It runs in the background, so that a slow application never delays a newer set. An action
 * that is under way starts again when its `round` changes.
 */
export type ApplicationAction = { round?: string | number } & (
  | { type: 'load' | 'verify' | 'sample'; id?: undefined }
  | { type: 'notify'; id: string; change: Partial<Change>; splay: number }
  | { type: 'confirm' | 'watch' | 'watchRestart'; id: string; receipt: string }
);

export type ReconcileAction =
  VolumeAction | ApplicationAction | { type: 'amend'; change: Amendment } | { type: 'wake'; at: number };

const wake = (at: number): ReconcileAction => ({ type: 'wake', at });
const notBefore = (at: number, { elapsed }: Time, action: ReconcileAction): ReconcileAction =>
  elapsed < at ? wake(at) : action;

/** An application that is down after a swap has failed on the new set only if it was running before. */
function mustSampleFirst(state: BundleState, set: WantedSet, { elapsed }: Time): boolean {
  const { mode, spec, application } = state;
  const startsTrial = mode === 'run' && spec.trial > 0 && !isOnTrial(state) && trialRecordFor(state, set).proven;
  if (!startsTrial || bugOf(state)) return false;
  return elapsed - (application.health?.endedAt ?? -Infinity) > SAMPLE_IS_FRESH_FOR;
}

/** How the volume must change, given what was observed of it. */
function nextWrite(state: BundleState, { set, bypass }: Choice, time: Time): ReconcileAction | undefined {
  if (state.disk.needsRepair) return { type: 'repair' };
  if (mustGoBack(state.ledger)) return { type: 'rollBack' };
  if (!set) return undefined;
  if (!needsSwap(state, set)) return set === presentSet(state) ? undefined : { type: 'write', set };
  if (mustSampleFirst(state, set, time)) return { type: 'sample' };
  return notBefore((state.swappedAt ?? -Infinity) + SWAP_SPACING, time, { type: 'write', set, bypass });
}

function forVolume(state: BundleState, choice: Choice, time: Time): ReconcileAction | undefined {
  const { now, observed, failure } = state;
  if (failure && isCurrent(failure, now, 'spec', 'inputs', 'resync') && time.elapsed < failure.retryAt)
    return wake(failure.retryAt);
  const isFresh = isCurrent(observed, now, 'spec', 'inputs', 'resync', 'gates');
  if (!observed || !isFresh || time.now >= (observed.value.requeueAt ?? Infinity)) return { type: 'observe' };
  const observeAgainAfter = (pause: number): ReconcileAction =>
    notBefore(observed.value.madeAt + pause, time, { type: 'observe' });
  // Another certferry writes here, so this one waits until the volume holds what it would have written.
  if (state.mode === 'follow') return isFollowed(state, choice) ? undefined : observeAgainAfter(FOLLOW_INTERVAL);
  return nextWrite(state, choice, time) ?? (choice.hold && observed.value.forced && observeAgainAfter(FORCE_INTERVAL));
}

/** Watches for a process that starts on the present files. `receipt` names one that must end first, if any. */
const watchStart = (state: BundleState, id: string, receipt: string): ReconcileAction[] =>
  isUnderTest(state) && !state.application.exit ? [{ type: 'watchRestart', id, receipt, round: receipt }] : [];

/** SPLAY spreads a change over the replicas. The swaps of a comparison follow from that change, and are spread already. */
function splayOf({ spec, ledger, application }: BundleState): number {
  const isUrgent = ledger.current?.first ?? ledger.comparison ?? ledger.rejected ?? application.skipsSplay;
  return isUrgent ? 0 : spec.splay;
}

function notify(state: BundleState, notifier: NotifierInfo): ReconcileAction[] {
  const { id } = notifier;
  const { result, mustRepeat } = state.application.notifications[id] ?? {};
  const change = { first: mustRepeat ? undefined : state.ledger.current?.first, swapTicks: swapTicksOf(state) };
  const splay = mustRepeat ? 0 : splayOf(state);
  const action: ReconcileAction = { type: 'notify', id, change, splay, round: splay };
  // In the kubelet's back-off there is nobody to signal, and a process that refuses its files ends between two tries.
  const isAbsent = notifier.isProcess && ['ProcessGone', 'ProcessNotFound'].includes(result?.value.reason ?? '');
  return isAbsent ? [action, ...watchStart(state, id, '')] : [action];
}

function watchProcess(state: BundleState, notifier: NotifierInfo, receipt: string, time: Time): ReconcileAction[] {
  const { id } = notifier;
  const { notifications, signalledProcessEnded } = state.application;
  if (restarts(notifier)) return watchStart(state, id, receipt);
  if (!receipt || signalledProcessEnded) return watchStart(state, id, '');
  const watch: ReconcileAction = { type: 'watch', id, receipt };
  if (isUnderTest(state)) return [watch];
  const watchUntil = (notifications[id]?.sentAt ?? -Infinity) + ENDING_WINDOW;
  return time.elapsed < watchUntil ? [watch, wake(watchUntil)] : [];
}

function forNotifier(state: BundleState, notifier: NotifierInfo, { hold }: Choice, time: Time): ReconcileAction[] {
  const { id, kind, isProcess } = notifier;
  const { result, mustRepeat } = state.application.notifications[id] ?? {};
  const receipt = receiptFrom(state, notifier);
  if (hold?.by === 'rollout' && kind === 'rollout' && receipt !== REPLACEMENT)
    return [{ type: 'notify', id, round: hold.set.name, change: {}, splay: state.spec.splay }];
  if (receipt === undefined || mustRepeat) return notify(state, notifier);
  const isConfirmed = result?.value.status === 'True' && isCurrent(result, state.now, 'resync');
  const actions: ReconcileAction[] = isConfirmed ? [] : [{ type: 'confirm', id, receipt }];
  return isProcess ? [...actions, ...watchProcess(state, notifier, receipt, time)] : actions;
}

/** What the state file must record before anything else is done. */
function amendmentOf(
  state: BundleState,
  current: Revision,
  notifiers: readonly NotifierInfo[],
  time: Time,
): Amendment | undefined {
  // The time of the swap is saved before any notification, so that after a crash a restarted application is spared.
  const change = notificationRecordUpdate(state, current, notifiers) ?? nextTrialStep(state, current);
  if (change || !(current.earlierIssuers?.length || current.waiver)) return change;
  // Once the application has these files for good, nothing of those before them matters.
  return isTaken(conditions(state, time)) ? { earlierIssuers: [], waiver: undefined } : undefined;
}

function forApplication(state: BundleState, choice: Choice, isSwapWaiting: boolean, time: Time): ReconcileAction[] {
  const { now, notifiers, application } = state;
  const { current } = state.ledger;
  if (state.mode !== 'run' || !state.isOpen || !state.disk.hasFiles || !current) return [];
  if (bugOf(state)) return [];
  if (!notifiers) return [{ type: 'load' }];
  const change = amendmentOf(state, current, notifiers, time);
  if (change) return [{ type: 'amend', change }];

  const actions = notifiers.flatMap((notifier) => forNotifier(state, notifier, choice, time));
  const { verification } = application;
  const nextAt = verification?.value.nextAt;
  const isVerified = nextAt === undefined && isCurrent(verification, now, 'resync');
  if (hasListenersToVerify(state) && !isVerified && !actions.some(({ type }) => type === 'notify'))
    actions.push(notBefore(nextAt ?? -Infinity, time, { type: 'verify' }));
  const isSplayed = actions.some((action) => action.type === 'notify' && action.splay > 0);
  const sampleAt = isSwapWaiting ? -Infinity : nextSampleAt(state, isSplayed);
  if (sampleAt !== undefined)
    actions.push(notBefore(sampleAt, time, { type: 'sample', round: application.notifiedAt }));
  return actions;
}

export function decide(state: BundleState, time: Time): ReconcileAction[] {
  const choice = choose(state, time);
  const step = forVolume(state, choice, time);
  const isSwapWaiting = step?.type === 'sample';
  const actions = forApplication(state, choice, isSwapWaiting, time);
  if (step && !isSwapWaiting) actions.unshift(step);
  const expiry = judgeExpiry(state.disk.leaf, time.now, state.spec.allowExpired);
  const next = earliest([state.observed?.value.requeueAt, expiry.requeueAt, choice.hold?.until], time.now);
  return next === undefined ? actions : [...actions, wake(time.elapsed + next - time.now)];
}

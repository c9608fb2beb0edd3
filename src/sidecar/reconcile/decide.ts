// What should be under way for a bundle now. It is pure and level-triggered: the loop starts what is named here, and
// cancels what no longer is.
import type { Warning } from '../../api/conditions.ts';
import { earliest } from '../../lib/clock.ts';
import { REPLACEMENT, type Change } from '../notify/notifier.ts';
import type { Revision } from '../volume/ledger.ts';
import type { Amendment } from '../volume/volume.ts';
import { conditions } from './bundle-conditions.ts';
import {
  bugOf,
  isCurrent,
  presentSet,
  type BundleState,
  type NotifierInfo,
  type Time,
  type WantedSet,
} from './bundle-state.ts';
import { judgeExpiry } from './expiry.ts';
import { choose, isFollowed, needsSwap, type Choice } from './holds.ts';
import { receiptFrom, swapTicksOf, unrecorded } from './notification-record.ts';
import { isTaken } from './settled.ts';
import {
  hasFailedTrial,
  isOnTrial,
  mustExamineFirst,
  nextExamination,
  restarts,
  standingOf,
  verdictOn,
} from './trial-rules.ts';

const SWAP_SPACING = 1000;
const FOLLOW_INTERVAL = 250;
const FORCE_INTERVAL = 1000;
// A program can catch a reload signal and still end on it.
const ENDING_WINDOW = 5300;

/** These take turns with those of other bundles, one at a time. */
export type VolumeAction =
  { type: 'observe' | 'repair' | 'rollBack' } | { type: 'write'; set: WantedSet; waiver?: Warning };

/** These go on in the background, so that a slow application never delays a newer set. A new `round` starts one again. */
export type ApplicationAction = { round?: string | number } & (
  | { type: 'load' | 'probe' | 'examine'; id?: undefined }
  | { type: 'tell'; id: string; change: Partial<Change>; splay: number }
  | { type: 'confirm' | 'watch' | 'watchRestart'; id: string; receipt: string }
);

export type ReconcileAction =
  VolumeAction | ApplicationAction | { type: 'amend'; change: Amendment } | { type: 'wake'; at: number };

const wake = (at: number): ReconcileAction => ({ type: 'wake', at });
const notBefore = (at: number, { elapsed }: Time, action: ReconcileAction): ReconcileAction =>
  elapsed < at ? wake(at) : action;

/** How the volume must change, given what was observed of it. */
function nextWrite(state: BundleState, { set, waiver }: Choice, time: Time): ReconcileAction | undefined {
  if (state.disk.needsRepair) return { type: 'repair' };
  if (hasFailedTrial(state)) return { type: 'rollBack' };
  if (!set) return undefined;
  if (!needsSwap(state, set)) return set === presentSet(state) ? undefined : { type: 'write', set };
  if (mustExamineFirst(state, standingOf(state, set, waiver), time)) return { type: 'examine' };
  return notBefore((state.swappedAt ?? -Infinity) + SWAP_SPACING, time, { type: 'write', set, waiver });
}

function forVolume(state: BundleState, choice: Choice, time: Time): ReconcileAction | undefined {
  const { now, observed, failure } = state;
  if (failure && isCurrent(failure, now, 'spec', 'inputs', 'resync') && time.elapsed < failure.retryAt)
    return wake(failure.retryAt);
  const isFresh = isCurrent(observed, now, 'spec', 'inputs', 'resync', 'gates');
  if (!observed || !isFresh || time.now >= (observed.value.requeueAt ?? Infinity)) return { type: 'observe' };
  const lookAgainAfter = (pause: number): ReconcileAction =>
    notBefore(observed.value.madeAt + pause, time, { type: 'observe' });
  // Another certferry writes here, so this one waits until the volume holds what it would have written.
  if (state.mode === 'follow') return isFollowed(state, choice) ? undefined : lookAgainAfter(FOLLOW_INTERVAL);
  return nextWrite(state, choice, time) ?? (choice.hold && observed.value.forced && lookAgainAfter(FORCE_INTERVAL));
}

const restartWatch = (state: BundleState, id: string, receipt: string): ReconcileAction[] =>
  isOnTrial(state) && !state.application.restartFailure ? [{ type: 'watchRestart', id, receipt, round: receipt }] : [];

function forTarget(state: BundleState, target: NotifierInfo, { hold }: Choice, time: Time): ReconcileAction[] {
  const { id, kind, isProcess } = target;
  const { spec, ledger, application } = state;
  const { result, mustRepeat, sentAt = -Infinity } = application.notifications[id] ?? {};
  const receipt = receiptFrom(state, target);
  if (hold?.by === 'rollout' && kind === 'rollout' && receipt !== REPLACEMENT)
    return [{ type: 'tell', id, round: hold.set.name, change: {}, splay: spec.splay }];
  if (receipt === undefined || mustRepeat) {
    const first = mustRepeat ? undefined : ledger.current?.first;
    const splay = first || mustRepeat || (ledger.rejected && !isOnTrial(state)) ? 0 : spec.splay;
    const tell: ReconcileAction = { type: 'tell', id, change: { first, swapTicks: swapTicksOf(state) }, splay };
    // In the kubelet's back-off there is nobody to signal, and a process that refuses its files ends between two tries.
    const isAbsent = restarts(target) && result?.value.status === 'False';
    return isAbsent ? [tell, ...restartWatch(state, id, '')] : [tell];
  }
  const isConfirmed = result?.value.status === 'True' && isCurrent(result, state.now, 'resync');
  const actions: ReconcileAction[] = isConfirmed ? [] : [{ type: 'confirm', id, receipt }];
  if (restarts(target)) return [...actions, ...restartWatch(state, id, receipt)];
  if (!isProcess || application.hasEnded || application.restartFailure) return actions;
  if (isOnTrial(state) && receipt) return [...actions, { type: 'watch', id, receipt }];
  const watchUntil = sentAt + ENDING_WINDOW;
  return time.elapsed < watchUntil ? [...actions, { type: 'watch', id, receipt }, wake(watchUntil)] : actions;
}

function amendmentOf(
  state: BundleState,
  current: Revision,
  targets: readonly NotifierInfo[],
  time: Time,
): Amendment | undefined {
  // The receipts are saved before anyone is told, so that after a crash an application that was restarted is spared.
  const change = unrecorded(state, current, targets) ?? verdictOn(state, current);
  if (change || !(current.earlierIssuers?.length || current.waiver)) return change;
  // Once the application has these files for good, nothing of those before them matters.
  return isTaken(conditions(state, time)) ? { earlierIssuers: [], waiver: undefined } : undefined;
}

function forApplication(state: BundleState, choice: Choice, isSwapWaiting: boolean, time: Time): ReconcileAction[] {
  const { now, spec, targets, application } = state;
  const { current } = state.ledger;
  if (state.mode !== 'run' || !state.isOpen || !state.disk.hasFiles || !current) return [];
  if (bugOf(state)) return [];
  if (!targets) return [{ type: 'load' }];
  const change = amendmentOf(state, current, targets, time);
  if (change) return [{ type: 'amend', change }];

  const actions = targets.flatMap((target) => forTarget(state, target, choice, time));
  const { result, nextAt } = application.handshakes;
  const isVerified = nextAt === undefined && isCurrent(result, now, 'resync');
  if (spec.verifyAddress && !isVerified && !actions.some(({ type }) => type === 'tell'))
    actions.push(notBefore(nextAt ?? -Infinity, time, { type: 'probe' }));
  const examineAt = nextExamination(state, isSwapWaiting);
  if (examineAt !== undefined)
    actions.push(notBefore(examineAt, time, { type: 'examine', round: application.notifiedAt }));
  return actions;
}

export function decide(state: BundleState, time: Time): ReconcileAction[] {
  const choice = choose(state, time);
  const step = forVolume(state, choice, time);
  const isSwapWaiting = step?.type === 'examine';
  const actions = forApplication(state, choice, isSwapWaiting, time);
  if (step && !isSwapWaiting) actions.unshift(step);
  const expiry = judgeExpiry(state.disk.leaf, time.now, state.spec.allowExpired);
  const next = earliest([state.observed?.value.requeueAt, expiry.requeueAt, choice.hold?.until], time.now);
  return next === undefined ? actions : [...actions, wake(time.elapsed + next - time.now)];
}

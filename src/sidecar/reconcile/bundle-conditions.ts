// A bundle's conditions and warnings. They are computed from its state, so they cannot go stale.
import {
  CONDITION_TYPES,
  failed,
  passed,
  pending,
  type ConditionType,
  type StepResult,
  type Warning,
} from '../../api/conditions.ts';
import { REASONS } from '../../api/reasons/reason-table.ts';
import { hasNotifier } from '../../config/spec.ts';
import { quote } from '../../lib/errors.ts';
import type { GateEntry } from '../gates/gate.ts';
import { isBeingCompared, isInconclusive, mustGoBack } from '../volume/ledger.ts';
import {
  bugOf,
  hasListenersToVerify,
  isCurrent,
  presentSet,
  type BundleState,
  type Observed,
  type Time,
} from './bundle-state.ts';
import { judgeExpiry } from './expiry.ts';
import { awaitsOwnReload, hasChecks, isOnTrial } from './health-history.ts';
import { choose, isFollowed, needsSwap } from './holds.ts';
import type { Step } from './settled.ts';

const RECONCILING = pending('Reconciling');
const IN_USE =
  'another certferry keeps this folder, and it does not hold what these settings give. Use the same settings, or another DIR';
const RESTARTED: Warning = {
  reason: 'ApplicationRestarted',
  message:
    'the application ended within seconds of the reload signal. Either the signal ends it, and you need one on which it reloads, or something else ended it',
};

const INCONCLUSIVE: Warning = {
  reason: 'TrialInconclusive',
  message: 'the application fails in the same way on the proven files, so the newest set stays, unproven',
};
const AWAITS_OWN_RELOAD = 'the trial starts when the application, which nothing tells to reload, presents the new leaf';

/** The failure that says most: one that needs a person, then one that may pass, then work under way. */
function worstOf(results: readonly StepResult[]): StepResult | undefined {
  const rank = ({ status, reason }: StepResult): number =>
    status === 'False' ? (REASONS[reason].transient ? 1 : 0) : status === 'Unknown' ? 2 : 3;
  return results.toSorted((one, other) => rank(one) - rank(other))[0];
}

/** After a refresh, a step is True only once it has been seen again. */
const sinceRefresh = <T extends StepResult | undefined>(seen: Observed<T>, { now }: BundleState): T | StepResult =>
  seen.value?.status === 'True' && !isCurrent(seen, now, 'refresh') ? pending('Refreshing') : seen.value;

function accepted({ observed, now }: BundleState, time: Time): StepResult {
  const isInDate = isCurrent(observed, now, 'spec', 'inputs') && time.now < (observed?.value.requeueAt ?? Infinity);
  return observed && isInDate ? observed.value.result : RECONCILING;
}

function gated(type: GateEntry['condition'], state: BundleState): StepResult | undefined {
  const { observed, now } = state;
  const clearances = observed?.value.clearances.filter(({ condition }) => condition === type) ?? [];
  // A leaf that cannot work is held with no gate on.
  if (!state.gates.includes(type) && clearances.every(({ mayWrite }) => mayWrite)) return undefined;
  if (!observed || !isCurrent(observed, now, 'spec', 'refresh')) return RECONCILING;
  return worstOf(clearances);
}

function written(state: BundleState, time: Time): StepResult {
  const { disk, spec, observed, failure } = state;
  if (failure) return failure.value;
  if (!observed) return pending('NoFiles');
  const choice = choose(state, time);
  const { set, hold, awaitsPublishing } = choice;
  const isDue = set !== undefined && needsSwap(state, set);
  if (state.mode === 'follow')
    return isFollowed(state, choice) ? passed('FilesWritten') : pending('VolumeInUse', IN_USE);
  if (isDue || disk.needsRepair || !isCurrent(observed, state.now, 'refresh')) return RECONCILING;
  if (disk.damaged.length > 0) {
    const names = disk.damaged.map(quote).join(', ');
    return failed('FilesDamaged', `${names} in ${spec.dir} changed or vanished, and there is no good set to put back`);
  }
  if (!disk.hasFiles) return state.ledger.current ? RECONCILING : pending('NoFiles');
  const { failure: expired } = judgeExpiry(disk.leaf, time.now, spec.allowExpired);
  if (expired) return expired;
  if (awaitsPublishing) return pending('Reconciling', 'the newest set waits until its CA is published');
  if (state.mode === 'init' && presentSet(state)?.isKept) return passed('KeptSetWritten');
  // For `init`, the proven files are all that the application needs.
  if (hold && state.mode === 'run') return pending('SetHeld');
  return passed('FilesWritten');
}

export function notified(state: BundleState): StepResult | undefined {
  const { spec, notifiers, application, ledger, disk } = state;
  const bug = bugOf(state);
  if (bug && application.bug?.step === 'Notified') return bug;
  const awaitsReplacement = ledger.current?.owed === 'replacement';
  if (state.mode !== 'run' || !(hasNotifier(spec) || awaitsReplacement)) return undefined;
  if (!disk.hasFiles) return pending('NoFiles');
  if (!notifiers) return pending('NotificationPending');
  const results = notifiers.map(({ id }) => {
    const { result } = application.notifications[id] ?? {};
    return result ? sinceRefresh(result, state) : pending('NotificationPending');
  });
  if (awaitsReplacement && !notifiers.some(({ kind }) => kind === 'rollout'))
    results.push(failed('AwaitingReplacement', 'this pod keeps its old values until it is replaced'));
  const worst = worstOf(results);
  if (worst?.reason !== 'AwaitingReplacement' || (spec.trial > 0 && ledger.current?.proof)) return worst;
  return { ...worst, message: `${worst.message}, but only in memory: its files are already the new ones` };
}

function verified(state: BundleState): StepResult | undefined {
  const { verification } = state.application;
  const bug = bugOf(state);
  if (bug && state.application.bug?.step === 'Verified') return bug;
  if (state.mode !== 'run' || !hasListenersToVerify(state)) return undefined;
  if (!state.disk.hasFiles) return pending('NoFiles');
  return verification ? sinceRefresh({ ...verification, value: verification.value.result }, state) : RECONCILING;
}

/** What the trial says, if the newest set is on trial or has failed one. */
function trialResult(state: BundleState): StepResult | undefined {
  const { ledger, observed, application } = state;
  const { current, comparison, rejected } = ledger;
  const cause = (rejected ?? comparison?.failure)?.cause;
  const isNewest = (digest: string): boolean => (observed?.value.newest?.digest ?? digest) === digest;
  if (mustGoBack(ledger) && state.failure)
    return failed('NoWayBack', `the files failed a check (${cause}), but stay until the volume can be written`);
  if (isOnTrial(state)) {
    if (current?.waiver || isInconclusive(ledger)) return undefined;
    return pending('OnTrial', awaitsOwnReload(state, application.health?.value) ? AWAITS_OWN_RELOAD : undefined);
  }
  if (rejected && isNewest(rejected.digest))
    return failed('RolledBack', `the set ${rejected.set} failed its trial, and the proven files are back: ${cause}`);
  if (!comparison || !isNewest(comparison.digest) || !isBeingCompared(ledger)) return undefined;
  return pending(
    'Comparing',
    cause && `the proven files are back to compare, since a check failed on the new set: ${cause}`,
  );
}

function proven(state: BundleState, time: Time): StepResult | undefined {
  const { spec, now, ledger, application } = state;
  const { health } = application;
  if (!hasChecks(state)) return undefined;
  if (!state.disk.hasFiles) return pending('NoFiles');
  const result = trialResult(state);
  if (result) return result;
  if (choose(state, time).hold?.by === 'rollout') return pending('KeptForRollout');
  if (health?.value.unhealthy !== undefined) return failed('Unhealthy', health.value.unhealthy);
  if (spec.trial > 0 && !ledger.current?.proof) return pending('AwaitingProof');
  if (ledger.current?.proof && state.failure?.isProofUnsaved) return pending('ProofUnsaved');
  if (!health) return RECONCILING;
  return isCurrent(health, now, 'refresh') ? passed('SetProven') : pending('Refreshing');
}

const STEPS: Record<ConditionType, (state: BundleState, time: Time) => StepResult | undefined> = {
  Read: ({ read }) => read,
  Accepted: accepted,
  Published: (state) => gated('Published', state),
  Cleared: (state) => gated('Cleared', state),
  Written: written,
  Notified: notified,
  Verified: verified,
  Proven: proven,
};

/** Those that the settings call for, in the order of the steps. */
export function conditions(state: BundleState, time: Time): Step[] {
  const steps: Step[] = [];
  for (const type of CONDITION_TYPES) {
    const result = STEPS[type](state, time);
    if (result) steps.push({ type, status: result.status, reason: result.reason, message: result.message });
  }
  return steps;
}

export function warnings(state: BundleState, time: Time): Warning[] {
  const { observed, disk, ledger, spec, application } = state;
  const all = [
    ...(presentSet(state)?.warnings ?? []),
    ...(observed?.value.warnings ?? []),
    ...(observed?.value.clearances.flatMap((clearance) => clearance.warnings ?? []) ?? []),
    ...(observed?.value.folderWarnings ?? []),
    ...judgeExpiry(disk.leaf, time.now, spec.allowExpired).warnings,
    ...(state.mode === 'run' && disk.hasFiles && ledger.current?.restarted ? [RESTARTED] : []),
    ...(application.verification?.value.warnings ?? []),
    ...(isInconclusive(ledger) ? [INCONCLUSIVE] : []),
    ...(ledger.current?.waiver ? [ledger.current.waiver] : []),
  ];
  return all.length < 2 ? all : [...new Map(all.map((warning) => [warning.message, warning])).values()];
}

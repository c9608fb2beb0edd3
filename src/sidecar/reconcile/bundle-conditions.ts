// What a bundle's state says of each step. It is pure, so no step has a claim to withdraw.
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
import { bugOf, isCurrent, presentSet, type BundleState, type Observed, type Time } from './bundle-state.ts';
import { judgeExpiry } from './expiry.ts';
import { choose, isFollowed, needsSwap } from './holds.ts';
import type { Step } from './settled.ts';
import { hasFailedTrial, isJudged, isOnProbation, isOnTrial } from './trial-rules.ts';

const RECONCILING = pending('Reconciling');
const IN_USE =
  'another certferry keeps this folder, and it does not hold what these settings give. Use the same settings, or another DIR';
const RESTARTED: Warning = {
  reason: 'ApplicationRestarted',
  message:
    'the application ended within seconds of the reload signal. Either the signal ends it, and you need one on which it reloads, or something else ended it',
};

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
  if (!state.gates.includes(type)) return undefined;
  if (!observed || !isCurrent(observed, now, 'spec', 'refresh')) return RECONCILING;
  return worstOf(observed.value.verdicts.filter(({ condition }) => condition === type));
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
  // For `init`, the proven files are all that the application needs.
  if (hold && state.mode === 'run') return pending('SetHeld');
  return passed('FilesWritten');
}

export function notified(state: BundleState): StepResult | undefined {
  const { spec, targets, application, ledger, disk } = state;
  const bug = bugOf(state);
  if (bug) return bug;
  const awaitsReplacement = ledger.current?.owed === 'replacement';
  if (state.mode !== 'run' || !(hasNotifier(spec) || awaitsReplacement)) return undefined;
  if (!disk.hasFiles) return pending('NoFiles');
  if (!targets) return pending('NotificationPending');
  const results = targets.map(({ id }) => {
    const { result } = application.notifications[id] ?? {};
    return result ? sinceRefresh(result, state) : pending('NotificationPending');
  });
  if (awaitsReplacement && !targets.some(({ kind }) => kind === 'rollout'))
    results.push(failed('AwaitingReplacement', 'this pod keeps its old values until it is replaced'));
  const worst = worstOf(results);
  if (worst?.reason !== 'AwaitingReplacement' || (spec.trial > 0 && ledger.current?.proof)) return worst;
  return { ...worst, message: `${worst.message}, but only in memory: its files are already the new ones` };
}

function verified(state: BundleState): StepResult | undefined {
  const { result } = state.application.handshakes;
  if (state.mode !== 'run' || !state.spec.verifyAddress) return undefined;
  if (!state.disk.hasFiles) return pending('NoFiles');
  return result ? sinceRefresh(result, state) : RECONCILING;
}

function proven(state: BundleState, time: Time): StepResult | undefined {
  const { spec, now, ledger, observed } = state;
  const { health: checkup } = state.application;
  if (!isJudged(state)) return undefined;
  if (!state.disk.hasFiles) return pending('NoFiles');
  const { rejected, current } = ledger;
  if (hasFailedTrial(state) && state.failure)
    return failed(
      'NoWayBack',
      `the files failed their trial (${rejected?.cause}), but stay until the volume can be written`,
    );
  if (isOnTrial(state)) return pending('OnTrial');
  if (rejected && (observed?.value.newest ?? rejected).digest === rejected.digest)
    return failed(
      'RolledBack',
      `the set ${rejected.set} failed its trial, and the proven files are back: ${rejected.cause}`,
    );
  if (choose(state, time).hold?.by === 'rollout') return pending('KeptForRollout');
  if (checkup?.value.unhealthy !== undefined) return failed('Unhealthy', checkup.value.unhealthy);
  if ((spec.trial > 0 && !current?.proof) || isOnProbation(state)) return pending('AwaitingProof');
  if (current?.proof && state.failure?.isProofUnsaved) return pending('ProofUnsaved');
  if (!checkup) return RECONCILING;
  return isCurrent(checkup, now, 'refresh') ? passed('SetProven') : pending('Refreshing');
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
    ...(observed?.value.verdicts.flatMap((verdict) => verdict.warnings ?? []) ?? []),
    ...(observed?.value.folderWarnings ?? []),
    ...judgeExpiry(disk.leaf, time.now, spec.allowExpired).warnings,
    ...(state.mode === 'run' && disk.hasFiles && ledger.current?.restarted ? [RESTARTED] : []),
    ...(application.handshakes.warnings ?? []),
    ...(ledger.current?.waiver ? [ledger.current.waiver] : []),
  ];
  return all.length < 2 ? all : [...new Map(all.map((warning) => [warning.message, warning])).values()];
}

// Who has been told of a set, as it is recorded with that set.
import { isDeepStrictEqual } from 'node:util';
import { hasNotifier } from '../../config/spec.ts';
import { REPLACEMENT } from '../notify/notifier.ts';
import type { Revision } from '../volume/ledger.ts';
import type { BundleState, NotifierInfo } from './bundle-state.ts';

export type Receipts = Pick<Revision, 'owed' | 'told' | 'first' | 'swapTicks' | 'restarted'>;

export const receiptsOf = ({ owed, told, first, swapTicks, restarted }: Receipts): Receipts => ({
  owed,
  told,
  first,
  swapTicks,
  restarted,
});

/** The application starts after these files, so no notifier, present or future, has anything to tell it. */
export const BEFORE_START = receiptsOf({ owed: 'nothing', first: 'early' });

/** Nobody has been told. `init` may lack the sidecar's notifiers, so it always leaves a notification pending. */
export function notNotified({ mode, spec }: BundleState, first?: Revision['first']): Receipts {
  if (mode !== 'run' && first) return BEFORE_START;
  const owed = mode === 'run' && !hasNotifier(spec) ? 'nothing' : first ? 'if-running' : 'notification';
  return receiptsOf({ owed, told: {}, first });
}

/** Files that were put back are news to an application that may have read the damage, unless it has yet to start. */
export function afterRepair(state: BundleState, { owed, told = {}, first }: Revision): Receipts {
  const isUnseen = state.mode !== 'run' || (owed === 'if-running' && Object.keys(told).length === 0);
  return notNotified(state, isUnseen ? first : undefined);
}

/** Nothing if the target has yet to be told. */
export function receiptFrom(
  { spec, ledger, application }: BundleState,
  { id, kind }: NotifierInfo,
): string | undefined {
  // The kubelet may have given the application other variables than `init` saw, which only a notifier can tell.
  const { told = spec.watchVariables.length > 0 ? {} : undefined, owed } = ledger.current ?? {};
  const recorded = told ? told[id] : owed === 'replacement' && kind === 'rollout' ? REPLACEMENT : '';
  return application.notifications[id]?.deliveryId ?? recorded;
}

/** After a reboot, the recorded time can lie in the future. */
export const swapTicksOf = ({ ledger, disk }: BundleState): number =>
  Math.min(ledger.current?.swapTicks ?? Infinity, disk.swapTicks ?? Infinity);

/** What the record of the present files lacks, if anything. */
export function unrecorded(
  state: BundleState,
  current: Revision,
  targets: readonly NotifierInfo[],
): Receipts | undefined {
  const told: Record<string, string> = { ...current.told };
  // Taking ROLLOUT out of the settings does not give this pod the values that it lacks.
  if (!current.told && current.owed === 'replacement') told[REPLACEMENT] = REPLACEMENT;
  for (const target of targets) {
    const receipt = receiptFrom(state, target);
    if (receipt !== undefined) told[target.id] = receipt;
  }
  const receipts = Object.values(told);
  const isDue = targets.some(({ id }) => told[id] === undefined);
  if (!current.told && current.first === 'early' && !isDue && !receipts.some(Boolean)) return undefined;
  const whenDue = current.first ? 'if-running' : 'notification';
  const wanted: Receipts = {
    owed: isDue ? whenDue : receipts.includes(REPLACEMENT) ? 'replacement' : 'nothing',
    told,
    first: current.first,
    swapTicks: isDue ? swapTicksOf(state) : current.swapTicks,
    restarted: state.application.signalledProcessEnded === 'soon' ? true : current.restarted,
  };
  return isDeepStrictEqual(wanted, receiptsOf(current)) ? undefined : wanted;
}

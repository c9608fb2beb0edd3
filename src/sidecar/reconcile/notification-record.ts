// Which notifiers have delivered the present files. The state file records that, so that a restart of the sidecar
// neither loses a notification nor repeats one.
import { isDeepStrictEqual } from 'node:util';
import { hasNotifier } from '../../config/spec.ts';
import { REPLACEMENT } from '../notify/notifier.ts';
import type { Revision } from '../volume/ledger.ts';
import type { BundleState, NotifierInfo } from './bundle-state.ts';

export type NotificationRecord = Pick<Revision, 'owed' | 'told' | 'first' | 'swapTicks' | 'restarted'>;

export const notificationRecordOf = ({
  owed,
  told,
  first,
  swapTicks,
  restarted,
}: NotificationRecord): NotificationRecord => ({
  owed,
  told,
  first,
  swapTicks,
  restarted,
});

/** The application starts after these files, so no notifier, present or future, has anything to tell it. */
export const BEFORE_START = notificationRecordOf({ owed: 'nothing', first: 'early' });

/** Nobody has been told. `init` may lack the sidecar's notifiers, so it always leaves a notification pending. */
export function notNotified({ mode, spec }: BundleState, first?: Revision['first']): NotificationRecord {
  if (mode !== 'run' && first) return BEFORE_START;
  const owed = mode === 'run' && !hasNotifier(spec) ? 'nothing' : first ? 'if-running' : 'notification';
  return notificationRecordOf({ owed, told: {}, first });
}

/** Files that were put back are news to an application that may have read the damage, unless it has yet to start. */
export function afterRepair(state: BundleState, { owed, told = {}, first }: Revision): NotificationRecord {
  const isUnseen = state.mode !== 'run' || (owed === 'if-running' && Object.keys(told).length === 0);
  return notNotified(state, isUnseen ? first : undefined);
}

/** What the notifier's delivery of the present files gave. Nothing if that delivery is still due. */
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

/** The record that the present files should have, unless they have it already. */
export function notificationRecordUpdate(
  state: BundleState,
  current: Revision,
  notifiers: readonly NotifierInfo[],
): NotificationRecord | undefined {
  const told: Record<string, string> = { ...current.told };
  // Taking ROLLOUT out of the settings does not give this pod the values that it lacks.
  if (!current.told && current.owed === 'replacement') told[REPLACEMENT] = REPLACEMENT;
  for (const notifier of notifiers) {
    const receipt = receiptFrom(state, notifier);
    if (receipt !== undefined) told[notifier.id] = receipt;
  }
  const receipts = Object.values(told);
  const isDue = notifiers.some(({ id }) => told[id] === undefined);
  // A record without `told` says that the application started on these files, which holds for later notifiers too.
  const isBeforeStart = !current.told && current.first === 'early';
  if (isBeforeStart && !isDue && !receipts.some(Boolean)) return undefined;
  const whenDue = current.first ? 'if-running' : 'notification';
  const wanted: NotificationRecord = {
    owed: isDue ? whenDue : receipts.includes(REPLACEMENT) ? 'replacement' : 'nothing',
    told,
    first: current.first,
    swapTicks: isDue ? swapTicksOf(state) : current.swapTicks,
    restarted: state.application.signalledProcessEnded === 'soon' ? true : current.restarted,
  };
  return isDeepStrictEqual(wanted, notificationRecordOf(current)) ? undefined : wanted;
}

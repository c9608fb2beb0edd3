// What every way of telling the application has in common.
import { rowOf } from '../../apps/known-servers.ts';
import type { BundleSettings, VerifyAddress } from '../../config/spec.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';

export interface Change {
  /** Set for a pod's first files: whether they came before the application was allowed to start. */
  readonly first?: 'early' | 'late';
  /** A time since boot that is no earlier than the swap. */
  readonly swapTicks: number;
}

export interface Delivery {
  /** False if a notification was of no use, as to an application that started with the new files. */
  readonly sent: boolean;
  /** What `confirm` needs to know of this delivery. It is kept in the state file. */
  readonly receipt: string;
}

/**
 * What became of a reload.
 * - `confirmed`: the application's client or command exited 0, its hook answered 2xx, or its workers are new.
 * - `refused`: the application said or showed that it did not load the files, and goes on with the old ones.
 * - `sent`: nothing shows either.
 */
export type ReloadOutcome = 'confirmed' | 'refused' | 'sent';

/** The outcome is the last word of the receipt, so it is stored with it and outlasts the sidecar. */
export const deliveryWith = (outcome: ReloadOutcome, receipt = ''): Delivery => ({
  sent: true,
  receipt: outcome === 'sent' ? receipt : `${receipt} ${outcome}`.trim(),
});

export function outcomeOf(receipt: string | undefined): ReloadOutcome {
  const lastWord = receipt?.split(' ').at(-1);
  return lastWord === 'confirmed' || lastWord === 'refused' ? lastWord : 'sent';
}

/** The ID of the process that a signal went to. Other notifiers' receipts name none. */
export function signalledPid(receipt: string | undefined): number | undefined {
  const pid = /^(\d+)@/.exec(receipt ?? '')?.[1];
  return pid === undefined ? undefined : Number(pid);
}

/** A refusal ends a delivery, since the same files would be refused again. It is `confirm` that reports it. */
export function throwIfRefused(receipt: string, howItShows: string): void {
  if (outcomeOf(receipt) === 'refused')
    throw new Fault('failed', `the server refused the files: ${howItShows}. Its log says why`, 'ReloadRefused');
}

export const SENT = deliveryWith('sent');
export const CONFIRMED = deliveryWith('confirmed');
export const REFUSED = deliveryWith('refused');
export const UNNEEDED: Delivery = { sent: false, receipt: '' };

/** The receipt of a rollout. The pod has not taken its files for as long as it has this one. */
export const REPLACEMENT = 'replacement';

/** The old process has yet to end; there is none; its successor runs; its successor has ended. */
export type RestartPhase = 'stopping' | 'absent' | 'running' | 'ended';

/** A runtime takes longer than this to start a container, so one seldom comes and goes between two looks. */
export const RESTART_POLL = 15;

export interface Notifier {
  readonly kind: 'signal' | 'http' | 'command' | 'rollout';
  /** Notifiers with the same key and place share one delivery. Receipts are stored under the key, so it must not change. */
  readonly key: string;
  /** Where it acts, if not in this container. */
  readonly place?: string;
  /** Names what it does, for messages. It holds nothing secret. */
  readonly target: string;
  /** A reload may be repeated; a restart may not. */
  readonly repeatable: boolean;
  /** How long one try may take, if ten seconds are too few. */
  readonly deadline?: number;
  /** One try. The caller retries, and aborts the signal at the deadline. */
  deliver(change: Change, signal: AbortSignal): Promise<Delivery>;
  /** Throws unless the target exists, may be told, and has done what the delivery asked. It reloads nothing. */
  confirm(receipt: string, signal: AbortSignal): Promise<void>;
  /** For one that tells a process: whether the process that got the delivery has ended. */
  hasEnded?(receipt: string): boolean;
  /** For one that tells a process: whether there is one now. */
  isRunning?(): boolean;
  /** For one that restarts a process: a function to poll after the delivery. */
  watchRestart?(receipt: string, swapTicks: number): () => RestartPhase;
  /** For `certferry check`. It tells the application nothing. What it throws is shown as a failure of its `kind`. */
  check(signal: AbortSignal): Promise<Finding[]>;
}

/** Where a notifier reaches a known server: at the first address that is given, or else on its usual port. */
export function serverAddressOf(spec: BundleSettings): VerifyAddress {
  const given = spec.verifyAddress === 'auto' ? undefined : spec.verifyAddress[0];
  const row = rowOf(spec.app);
  return given ?? { host: '127.0.0.1', port: row?.ports[0] ?? 0, protocol: row?.protocol ?? 'tls' };
}

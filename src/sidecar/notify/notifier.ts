import type { Finding } from '../../lib/data.ts';

export interface Change {
  /** Set for a pod's first files: whether they came before the application was allowed to start. */
  readonly first?: 'early' | 'late';
  /** A time since boot that is no earlier than the swap. */
  readonly swapTicks: number;
}

export interface Delivery {
  /** False if the application started with the new files, and so needed no word of them. */
  readonly sent: boolean;
  /** What `confirm` needs to know of this delivery. It is kept in the state file. */
  readonly receipt: string;
}

export const SENT: Delivery = { sent: true, receipt: '' };
export const UNNEEDED: Delivery = { sent: false, receipt: '' };

/** The receipt of a rollout. The pod has not taken its files for as long as it has this one. */
export const REPLACEMENT = 'replacement';

/** The old process has yet to end; there is none; its successor runs; its successor has ended. */
export type RestartPhase = 'stopping' | 'absent' | 'running' | 'ended';

export interface Notifier {
  readonly kind: 'signal' | 'http' | 'command' | 'rollout';
  /** Notifiers with the same key and place share one delivery. Receipts are stored under the key, so it must not change. */
  readonly key: string;
  /** Where it acts, if not in this container. */
  readonly place?: string;
  /** Says whom it tells, and holds nothing secret. */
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

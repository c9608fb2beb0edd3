import type { Finding } from '../core/data.ts';

export interface Change {
  /** The first files of a pod that has just started. An application that is not running yet needs no word of them. */
  readonly first: boolean;
  /** A time since boot that is no earlier than the swap. */
  readonly swapTicks: number;
}

export type Outcome =
  | 'delivered'
  /** The application will start, or did start, with the new files. */
  | 'unneeded'
  /** This pod keeps its old values until it is replaced. */
  | 'replacing';

export interface Notifier {
  readonly kind: 'signal' | 'http' | 'command' | 'rollout';
  /** Notifiers with the same key share one delivery. */
  readonly key: string;
  /** Says whom it tells, and holds nothing secret. */
  readonly target: string;
  /** A reload may be repeated; a restart may not. */
  readonly repeatable: boolean;
  /** One try. The caller retries, and aborts the signal at the deadline. */
  deliver(change: Change, signal: AbortSignal): Promise<Outcome>;
  /** For `certferry check`. It tells the application nothing. */
  check(signal: AbortSignal): Promise<Finding[]>;
}

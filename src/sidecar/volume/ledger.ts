// What the state file records.
import type { Warning } from '../../api/conditions.ts';
import type { Retiring } from '../../lib/data.ts';
import type { PodIdentity } from '../../lib/pod-identity.ts';
import type { ChangeTimes } from './change-times.ts';

/** What the application has yet to be told. */
export const PENDING_NOTIFICATIONS = ['nothing', 'if-running', 'notification', 'replacement'] as const;
export type PendingNotification = (typeof PENDING_NOTIFICATIONS)[number];

/** The record of one generation of files. */
export interface Revision extends ChangeTimes {
  readonly name: string;
  readonly digest: string;
  readonly files: readonly string[];
  /** Where the chain and the CAs are, after RENAME. */
  readonly certFile: string;
  readonly caFile: string;
  readonly writtenAt: number;
  /** The version of each source that the files reflect; null for one that is absent. */
  readonly versions: Readonly<Record<string, string | null>>;
  readonly retiring: Retiring;
  /** The source whose tls.crt gave the leaf, if one in SOURCE did. */
  readonly leafSource?: string | null;
  readonly owed: PendingNotification;
  /** A time since boot that is no earlier than the swap. */
  readonly swapTicks?: number;

  /** Of each file's content, to tell damage. */
  readonly checksums?: Readonly<Record<string, string>>;
  /** What the plan of these files left for the next plan. */
  readonly provenance?: unknown;
  /** The notifiers that are done with these files, each with its receipt. Without it, none has anything to tell. */
  readonly told?: Readonly<Record<string, string>>;
  /** For a pod's first files: whether they came before the application was allowed to start. */
  readonly first?: 'early' | 'late';
  /** A reload signal for these files ended the application. */
  readonly restarted?: boolean;
  /** The pod in which they were written. A volume can outlive it. */
  readonly pod?: PodIdentity;
  /** With PUBLISH_CA, as PEM: the issuers of this leaf, and of earlier ones that the application may still serve. */
  readonly issuers?: readonly string[];
  readonly earlierIssuers?: readonly string[];
  /** The name under which these files were last planned. */
  readonly set?: string;
  /** With a trial: the application passed its checks on these files, at once or for a whole trial. */
  readonly proof?: 'checks' | 'trial';
  /** While these files are on trial: the set to go back to. Its generation stays in the volume. */
  readonly proven?: Revision;
  readonly rejected?: Rejection;
  /** Why these files are in use although they were held, or failed. It is dropped once the application has them. */
  readonly waiver?: Warning;
}

export const PROVEN_FILES_LOST: Warning = {
  reason: 'TrialSkipped',
  message: 'the proven files are damaged or gone, so this set cannot be taken back',
};

/** A set that failed its trial. */
export interface Rejection {
  /** Its name when it was tried. */
  readonly set: string;
  readonly digest: string;
  /** The application could not be told, did not serve the leaf, failed its health check, or ended. */
  readonly symptom: 'untold' | 'unserved' | 'unhealthy' | 'ended';
  /** What the application did, as a clause. */
  readonly cause: string;
}

/** A set is on trial while `proven` is another revision than `current`. */
export interface Ledger {
  readonly current?: Revision;
  readonly proven?: Revision;
  readonly rejected?: Rejection;
}

/** It all hangs on the record that `..data` names, so one rename changes the files and the ledger together. */
export const ledgerOf = (current: Revision | undefined): Ledger => ({
  current,
  proven: current?.proof ? current : current?.proven,
  rejected: current?.rejected,
});

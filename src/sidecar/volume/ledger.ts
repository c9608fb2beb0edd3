// What the state file records. The names of these fields are stored, and so never change.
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
  /** With a trial: the application passed its checks on these files. A pod's first files need no whole trial. */
  readonly proof?: 'checks' | 'trial';
  /** While these files are on trial: the set to go back to. Its generation stays in the volume. */
  readonly proven?: Revision;
  readonly comparison?: Comparison;
  readonly rejected?: Rejection;
  /** Why these files will not be taken back. It is dropped once they are proven. */
  readonly waiver?: Warning;
}

export const PROVEN_FILES_LOST: Warning = {
  reason: 'TrialSkipped',
  message: 'the proven files are damaged or gone, so this set cannot be taken back',
};

/**
 * The checks, each by the way in which it fails: the application does not run, does not take the reload, does not
 * present the leaf, or is unhealthy. Each depends on those before it.
 */
export const SYMPTOMS = ['ended', 'untold', 'unserved', 'unhealthy'] as const;
export type Symptom = (typeof SYMPTOMS)[number];

export interface Failure {
  readonly symptom: Symptom;
  /** What the application did, as a clause. */
  readonly cause: string;
  /** The server said that it refuses the files, or ended as it read them. */
  readonly isCertain?: boolean;
}

interface NamedSet {
  /** Its name when it was tried. */
  readonly set: string;
  readonly digest: string;
}

/** A set that failed its trial. */
export type Rejection = NamedSet & Pick<Failure, 'symptom' | 'cause'>;

/** What is known of a new set on which a check has failed. It moves with each swap between that set and the proven one. */
export interface Comparison extends NamedSet {
  /** A check that has just failed on the new set, and has yet to be tried on the proven one. */
  readonly failure?: Failure;
  /** The checks that failed on the new set, by what they then did on the proven one. */
  readonly passesOnProven: readonly Symptom[];
  readonly failsOnBoth: readonly Symptom[];
  /** How often neither set has worked. The pause before the next try grows with it. */
  readonly rounds: number;
}

/** A set is on trial while `proven` is another revision than `current`. */
export interface Ledger {
  readonly current?: Revision;
  /** The last set that was proven: `current` itself if that has its `proof`, and otherwise its way back. */
  readonly proven?: Revision;
  readonly comparison?: Comparison;
  readonly rejected?: Rejection;
}

/** The ledger follows from the record that `..data` names, so one rename changes the files and the ledger together. */
export const ledgerOf = (current: Revision | undefined): Ledger => ({
  current,
  proven: current?.proof ? current : current?.proven,
  comparison: current?.comparison,
  rejected: current?.rejected,
});

/** The present files have failed a check, and the proven ones are due back. */
export const mustGoBack = ({ current, comparison, rejected }: Ledger): boolean =>
  current?.proven !== undefined && (rejected?.digest === current.digest || comparison?.failure !== undefined);

/** The proven files are back, to show whether the check that failed on the new set passes on them. */
export const isOnProvenSetsTurn = ({ current, comparison }: Ledger): boolean =>
  current?.proof !== undefined && comparison?.failure !== undefined;

/** A check fails on both sets, so the new one stays, unproven. */
export const isInconclusive = ({ comparison }: Ledger): boolean =>
  comparison !== undefined && !comparison.failure && comparison.failsOnBoth.length > 0;

/** A check has failed on the new set, and the verdict is still to come. The volume may hold either set meanwhile. */
export const isBeingCompared = (ledger: Ledger): boolean =>
  ledger.comparison !== undefined && !ledger.rejected && !isInconclusive(ledger);

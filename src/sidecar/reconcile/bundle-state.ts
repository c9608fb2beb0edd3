// All that is known of one bundle, as a value. `apply-event.ts` gives the next one, and only `loop.ts` keeps it.
import { pending, type StepResult, type Warning } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import type { Readings } from '../bundle/inputs.ts';
import type { AcceptedPlan } from '../bundle/plan-types.ts';
import type { GateDecision, GateEntry } from '../gates/gate.ts';
import type { Notifier } from '../notify/notifier.ts';
import type { Verification } from '../verify/verification.ts';
import type { Failure, Ledger, Revision } from '../volume/ledger.ts';
import type { Mode } from './dependencies.ts';
import type { Lifetime } from './expiry.ts';

/** Like `observedGeneration`: each counter goes up when what was seen before may no longer hold. */
export interface Generations {
  readonly spec: number;
  /** A source has a new value, or the clock was set. */
  readonly inputs: number;
  /** A resync or a refresh. The volume and the application are observed again. */
  readonly resync: number;
  /** A refresh. Unlike a resync, it makes each condition Unknown until it is observed again. */
  readonly refresh: number;
  /** The files that the application finds. */
  readonly files: number;
  /** A gate may answer differently. */
  readonly gates: number;
}

export interface Observed<T> {
  readonly at: Generations;
  readonly value: T;
}

export const isCurrent = (
  seen: Observed<unknown> | undefined,
  now: Generations,
  ...counters: (keyof Generations)[]
): boolean => seen !== undefined && counters.every((counter) => seen.at[counter] === now[counter]);

/** `now` is the wall clock. Every other time in the state is in `elapsed`, which never jumps. */
export interface Time {
  readonly now: number;
  readonly elapsed: number;
}

/** An accepted plan, and what it was made from. */
export interface WantedSet extends Omit<AcceptedPlan, 'certificates'>, Pick<Revision, 'digest' | 'versions'> {
  readonly name: string;
  /** Names these very files in this pod. Force goes by it, and so does not reach what later settings make of the set. */
  readonly exactName: string;
  readonly spec: BundleSpec;
  readonly readings: Readings;
  readonly leaf?: Lifetime;
  /** Another pod of the workload proved it, and kept it for new pods. */
  readonly isKept?: boolean;
}

export interface PlanOutcome {
  readonly result: StepResult;
  /** Absent unless the newest readings are accepted. */
  readonly newest?: WantedSet;
  readonly warnings: readonly Warning[];
  /** When, by the wall clock, the same readings would give another plan. */
  readonly requeueAt?: number;
}

/** Whether the newest set may be written, and the condition that says so. */
export type Clearance = GateDecision & Pick<GateEntry, 'condition'>;

export interface Observation extends PlanOutcome {
  /** The present set without the CAs whose overlap is over, for when the newest cannot go in. */
  readonly fallback?: WantedSet;
  /** For a pod that has no files yet: what a gate has it start on in place of the newest set. */
  readonly firstSet?: WantedSet | 'undecided';
  readonly clearances: readonly Clearance[];
  readonly folderWarnings: readonly Warning[];
  /** The sets that FORCE_FILE names. Absent if there is no such file. */
  readonly forced?: readonly string[];
  readonly madeAt: number;
}

export interface VolumeState {
  readonly hasFiles: boolean;
  readonly damaged: readonly string[];
  readonly leaf?: Lifetime;
  /** How the files differ from the plan that gave them. */
  readonly drift?: 'content' | 'modes';
  readonly needsRepair?: boolean;
  /** A time since boot that is no earlier than the last change of the files. */
  readonly swapTicks?: number;
}

export interface NotifierInfo extends Pick<Notifier, 'kind' | 'repeatable'> {
  /** A notifier's key may hold a token, so the state file has this in its place. */
  readonly id: string;
  /** The notifier signals a process whose end can be seen. */
  readonly isProcess: boolean;
}

export interface NotificationState {
  readonly deliveryId?: string;
  readonly sentAt?: number;
  readonly result?: Observed<StepResult>;
  /** The application still serves an earlier leaf, so the reload is sent again. */
  readonly mustRepeat?: boolean;
  readonly hasRestarted?: boolean;
}

/** One run of the checks. `unserved` and `unhealthy` say what is wrong, if anything. */
export interface HealthSample {
  readonly startedAt: number;
  readonly wasNotified: boolean;
  readonly isRunning: boolean;
  readonly unserved?: string;
  /** All that `unserved` means is that a leaf from before the last swap is still presented. */
  readonly servesEarlierLeaf?: boolean;
  /** That leaf is the proven set's. */
  readonly servesProvenLeaf?: boolean;
  readonly unhealthy?: string;
}

/** The last sample, and what those before it add. */
export interface HealthHistory extends Observed<HealthSample> {
  readonly endedAt: number;
  readonly failure?: Failure;
  readonly consecutiveFailures: number;
  /** Samples in a row that failed the health check, but for those of a process that is still starting or reloading. */
  readonly consecutiveUnhealthy: number;
  readonly wasHealthy: boolean;
  /** Absent until the application has had the chance to read the files. */
  readonly trialStartedAt?: number;
  readonly failingSince?: number;
}

/** What is known of the application on the present files. It starts afresh when the files or the settings change. */
export interface ApplicationState {
  readonly notifications: Readonly<Record<string, NotificationState>>;
  readonly verification?: Observed<Verification>;
  /** The application was running when these files went in, or has run since. Until then the kubelet may be holding it back. */
  readonly hasRun?: boolean;
  /** The application was unhealthy before it was told of these files. */
  readonly wasUnhealthyBefore?: boolean;
  /** The process that got a reload signal has ended: within seconds of that signal, or later. */
  readonly signalledProcessEnded?: 'soon' | 'later';
  /** A process that had these files has ended, and none has run since. */
  readonly exit?: Failure;
  /** The application is failing already, so SPLAY protects nothing. */
  readonly skipsSplay?: boolean;
  /** Another bundle has been on trial at the same time as these files. */
  readonly sharesTrial?: boolean;
  /** When every notifier had done what it could. */
  readonly notifiedAt?: number;
  readonly health?: HealthHistory;
  readonly bug?: Observed<StepResult> & { readonly step: 'Notified' | 'Verified' };
}

export interface BundleState {
  readonly now: Generations;
  readonly mode: Mode;
  readonly spec: BundleSpec;
  /** A random number that spreads the ends of the replicas' holds. */
  readonly jitter: number;
  /** The conditions of the gates that the settings turn on. */
  readonly gates: readonly GateEntry['condition'][];
  /** Whether the bundle's first files come before the application may start. Absent if it runs without them already. */
  readonly arrival: Revision['first'];
  readonly read: StepResult;
  readonly observed?: Observed<Observation>;
  readonly ledger: Ledger;
  /** The sets in the ledger, as far as this process has planned them and so can write them again. */
  readonly planned: readonly WantedSet[];
  readonly disk: VolumeState;
  /** Whether the first repair was tried. Until then the ledger may be that of an earlier pod. */
  readonly isOpen?: boolean;
  readonly swappedAt?: number;
  /** The last write failed. */
  readonly failure?: Observed<StepResult> & { readonly retryAt: number; readonly isProofUnsaved: boolean };
  readonly failures: number;
  /** Absent until the notifiers are loaded. */
  readonly notifiers?: readonly NotifierInfo[];
  readonly application: ApplicationState;
}

export const NEW_APPLICATION: ApplicationState = { notifications: {} };

export const initialState = (given: Pick<BundleState, 'spec' | 'mode' | 'arrival' | 'jitter'>): BundleState => ({
  ...given,
  now: { spec: 0, inputs: 0, resync: 0, refresh: 0, files: 0, gates: 0 },
  gates: [],
  read: pending('AwaitingSource'),
  ledger: {},
  planned: [],
  disk: { hasFiles: false, damaged: [], needsRepair: given.mode !== 'follow' },
  failures: 0,
  application: NEW_APPLICATION,
});

export const hasListenersToVerify = ({ spec }: BundleState): boolean =>
  spec.verifyAddress === 'auto' || spec.verifyAddress.length > 0;

export const presentSet = ({ planned, ledger }: BundleState): WantedSet | undefined =>
  planned.find(({ digest }) => digest === ledger.current?.digest);

/** After a bug in the work on the application, that work rests until the next resync. */
export const bugOf = ({ application: { bug }, now }: BundleState): StepResult | undefined =>
  isCurrent(bug, now, 'resync') ? bug?.value : undefined;

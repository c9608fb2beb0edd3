// A gate can keep an accepted set out of the volume. To add one:
//
// 1. Write a file in this folder that exports `openGate(context: GateContext): Gate`. publish-ca/publish-ca-gate.ts is
//    the shortest example. A gate that waits for a time sets its own timer, and calls `wake`.
// 2. Give it an entry in `GATES`, in open-gates.ts, before the canary's.
// 3. Add its reasons to src/api/reasons/gate-reasons.ts. A new table there also goes into reason-table.ts.
// 4. So that `fleet --force` reaches the pod, name its setting in `mayHold`, in src/inject/plan/containers.ts, and beside
//    `tryUpstream` in charts/certferry/templates/_settings.tpl.
//
// No gate is asked before a rollback. A set that comes back for a second try is the `candidate` again, and
// `ledger.comparison` then has its digest. Let it pass, unless it must not be in the volume now.
//
// The reconcile then asks the gate about each set, and shows its answer in the status, the log, Events and metrics.
import type { StepResult, Warning } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import type { PodIdentity } from '../../lib/pod-identity.ts';
import type { Environment, Runtime } from '../../lib/runtime.ts';
import type { Readings } from '../bundle/inputs.ts';
import type { AcceptedPlan, SetContents } from '../bundle/plan-types.ts';
import type { OpenSource } from '../sources/registry.ts';
import type { Ledger } from '../volume/ledger.ts';

export interface FileSet extends SetContents {
  /** The same in every replica, and safe to publish. A source's new version changes it, even with the same content. */
  readonly name: string;
  /** Equal for equal content, but only within this pod. Never publish it. */
  readonly digest: string;
  /** What the set was made from. Unset for files that an earlier process wrote and the sources no longer give. */
  readonly readings?: Readings;
}

export interface GateInput {
  /** What each source last said, whether or not that makes an acceptable set. */
  readonly readings: Readings;
  /** The newest acceptable set, if there is one. The volume may hold it already. */
  readonly candidate?: FileSet & Pick<AcceptedPlan, 'trust'>;
  /** The set in the volume, unless there is none or it is damaged. */
  readonly present?: FileSet;
  readonly ledger: Ledger;
  /** The volume holds the proven set, and the application passed its last checks. */
  readonly isHealthyOnProven: boolean;
  /** The volume holds the proven set, and the application failed them. With neither, its health is not known yet. */
  readonly isFailingOnProven: boolean;
  /** A failed trial or an earlier gate keeps the candidate out, whatever this gate says. */
  readonly isBlocked: boolean;
}

/** The gate's condition, and whether the candidate may be written now. */
export interface GateDecision extends StepResult {
  readonly mayWrite: boolean;
  readonly warnings?: readonly Warning[];
  /** While the candidate waits, the present set keeps even those CAs whose overlap is over. */
  readonly keepsRetiringCas?: boolean;
  /** For a pod that has no files yet: the readings to start on in place of the newest, or that it must wait to hear. */
  readonly firstSet?: Readings | 'undecided';
}

export interface Gate {
  /** Called in every reconcile. It answers at once from what it has seen, and does any I/O in the background. */
  admit(input: GateInput): GateDecision;
  /** Somebody asked for a refresh. The gate reads again, and relies on nothing that it saw before. */
  refresh?(): void;
  /** The bundle or its settings are going. At shutdown, the process waits a moment for the promise. */
  stop(): Promise<void> | void;
}

/** What a gate may use of the process. It opens its own connections. */
export interface GateDependencies extends Runtime {
  readonly pod: PodIdentity;
  readonly environment: Environment;
  readonly resyncInterval: number;
  readonly openSource: OpenSource;
}

export interface GateContext {
  readonly spec: BundleSpec;
  readonly dependencies: GateDependencies;
  /** What the pod's other bundles hold now. A leaf in one bundle and its CAs in another belong together. */
  readonly otherBundles: () => readonly SetContents[];
  /** Asks for a reconcile, because `admit` may now answer differently. */
  readonly wake: () => void;
}

export interface GateEntry {
  /**
   * The condition that shows the gate's answer. Most gates use `Cleared`, under which a wait ends before the leaf
   * expires, or by force, and does not hold a pod's first files. A wait under `Published` has no such exceptions.
   */
  readonly condition: 'Published' | 'Cleared';
  /** Whether the gate has a say in a pod's first files, and so runs under `init` too. */
  readonly runsInInit?: boolean;
  /** The settings that the gate reads, or something falsy if it is off. When they change, the gate is opened again. */
  readonly settings: (spec: BundleSpec) => unknown;
  readonly load: () => Promise<{ openGate(context: GateContext): Gate | Promise<Gate> }>;
}

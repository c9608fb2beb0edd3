// A gate can keep an accepted set out of the volume. To add one, write a file here that exports `openGate`, and give
// it a line in gate-list.ts.
import type { X509Certificate } from 'node:crypto';
import type { StepResult, Warning } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import type { AcceptedPlan } from '../bundle/plan-types.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import type { Ledger } from '../volume/ledger.ts';

/** A set of files. The functions parse, so call them only when needed. */
export interface FileSet {
  /** The same in every replica, and safe to publish. A source's new version changes it, even with the same content. */
  readonly name: string;
  /** Equal for equal content, but only within this pod. Never publish it. */
  readonly digest: string;
  /** The leaf first. Empty if the set has none. */
  chain(): readonly X509Certificate[];
  /** As PEM. */
  key(): Buffer | undefined;
  cas(): readonly X509Certificate[];
}

export interface GateInput {
  /** The newest acceptable set, if there is one. The volume may hold it already. */
  readonly candidate?: FileSet & Pick<AcceptedPlan, 'trust'>;
  /** The set in the volume, unless there is none or it is damaged. */
  readonly present?: FileSet;
  readonly ledger: Ledger;
  /** The volume holds the proven set, and the application passed its checks at the last look. */
  readonly isHealthyOnProven: boolean;
  /** The volume holds the proven set, and the application failed them. With neither, it is not known yet. */
  readonly isFailingOnProven: boolean;
  /** A failed trial or an earlier gate keeps the candidate out, whatever this gate says. */
  readonly isBlocked: boolean;
}

/** The gate's condition, and whether the candidate may be written now. */
export interface Verdict extends StepResult {
  readonly mayWrite: boolean;
  readonly warnings?: readonly Warning[];
  /** While the candidate waits, the present set keeps even those CAs whose overlap is over. */
  readonly keepsRetiringCas?: boolean;
}

export interface Gate {
  /** Called in every reconcile. It answers at once from what it has seen, and does any I/O in the background. */
  admit(input: GateInput): Verdict;
  /** Somebody asked for a refresh: look again now, and claim nothing from before. */
  refresh?(): void;
  /** The bundle or its settings are going. At shutdown, the process waits a moment for the promise. */
  stop(): Promise<void> | void;
}

export interface GateContext {
  readonly spec: BundleSpec;
  readonly dependencies: Dependencies;
  /** Asks for a reconcile, because `admit` may now answer differently. */
  readonly wake: () => void;
}

export interface GateEntry {
  /** A wait under `Cleared` ends before the leaf expires, or by force. It never holds a pod's first files. */
  readonly condition: 'Published' | 'Cleared';
  /** The settings that the gate reads, or something falsy if it is off. When they change, it is opened anew. */
  readonly settings: (spec: BundleSpec) => unknown;
  readonly load: () => Promise<{ openGate(context: GateContext): Gate | Promise<Gate> }>;
}

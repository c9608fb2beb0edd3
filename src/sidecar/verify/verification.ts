// What the reconcile knows of a bundle's listeners, and when it must have them asked again.
import type { StepResult, Warning } from '../../api/conditions.ts';

/** It concerns one set of files. The reconcile keeps the last one, and drops it when the files or the settings change. */
export interface Verification {
  /** The Verified condition. Absent if there is nothing to verify, as for a client's leaf. */
  readonly result?: StepResult;
  readonly warnings: readonly Warning[];
  /** When, in elapsed time, to verify again. Absent if that can wait for the next resync. */
  readonly nextAt?: number;
  /** The application has kept the old leaf for so long that the reloads that can do no harm should be repeated. */
  readonly isReloadDue: boolean;
  /** What the next verification of these files goes on from. */
  readonly progress: Progress;
}

interface Progress {
  readonly matches: number;
  readonly failures: number;
  readonly reloads: number;
  readonly reloadAt?: number;
}

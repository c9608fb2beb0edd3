import type { StepResult, Warning } from '../../api/conditions.ts';
import type { BundleSettings, BundleSpec } from '../../config/spec.ts';
import type { Connection } from '../../kube/connection.ts';
import type { GateDependencies, GateEntry } from '../gates/gate.ts';
import type { Notifier } from '../notify/notifier.ts';
import type { NotifyQueue } from '../notify/queue.ts';
import type { Sources } from '../sources/registry.ts';
import type { VerifyDependencies } from '../verify/dependencies.ts';
import type { PodContext } from '../verify/pod-bundles.ts';
import type { Disk } from '../volume/disk.ts';
import type { WorkQueue } from '../work-queue.ts';

/** Everything outside the process that a reconcile touches. The simulation replaces all of it. */
export interface Dependencies extends GateDependencies, VerifyDependencies {
  readonly disk: Disk;
  /** To the cluster in which SELECTOR looks. */
  readonly connect: () => Promise<Connection>;
  readonly notifiersFor: (spec: BundleSettings & Partial<Pick<BundleSpec, 'dir'>>) => Promise<Notifier[]>;
  readonly ticksSinceBoot: () => number;
  /** In place of those in open-gates.ts. */
  readonly gates?: readonly GateEntry[];
  /** Only with EVENTS. */
  readonly recordEvent?: (type: 'Normal' | 'Warning', event: Warning) => void;
}

/** `init` notifies nobody. `follow` is `init` on a folder that another certferry keeps, and so writes nothing either. */
export type Mode = 'run' | 'init' | 'follow';

/** What the bundles of one process share. */
export interface ReconcileContext extends PodContext {
  readonly mode: Mode;
  readonly dependencies: Dependencies;
  readonly forceFile?: string;
  readonly sources: Sources;
  readonly workQueue: Pick<WorkQueue, 'add'>;
  readonly notifyQueue: NotifyQueue;
  /** The bundles whose newest set may be what the application fails on. */
  readonly suspects: Set<string>;
  /** Set while the bundles' own settings are not known to be current, as when an edit of the config is refused. */
  readonly settingsState: () => StepResult | undefined;
  /** Whether the kubelet may have started the application by now. */
  readonly wasReady: () => boolean;
  readonly onProgress: () => void;
}

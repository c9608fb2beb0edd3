import type { BundleStatus, Status } from '../../api/status-schema.ts';
import type { Finding } from './answer.ts';
import type { Pod } from './listed-pod.ts';
import type { Sidecar } from './sidecar-spec.ts';

export interface Refresh {
  /** When the sidecar took the request, by its own clock. */
  readonly requestedAt?: string;
  /** Present once the pod was annotated, to hurry the kubelet. */
  readonly touch?: {
    /** The values of the annotation that were set since this run began. */
    readonly marks: readonly string[];
    /** Too little time has passed to suppose that the kubelet has acted. */
    readonly isRecent: boolean;
  };
}

/** What came of asking one sidecar. */
export interface SidecarReply {
  readonly sidecar: Sidecar;
  readonly status?: Status;
  /** Why there is no status. */
  readonly failure?: Finding;
  readonly refresh?: Refresh;
}

export interface ListedPod {
  readonly pod: Pod;
  /** When the pod was listed, by the cluster's clock. */
  readonly listedAt: number;
  /** Its ports that another listed pod has too, on the same node's network. */
  readonly sharedPorts?: readonly number[];
}

/** All that was learnt about one pod. The verdict is a function of this and the query. */
export interface Observation extends ListedPod {
  /** Empty if the pod was not asked. */
  readonly replies: readonly SidecarReply[];
  /** The resourceVersion that an object has now, by its reference. Null if that could not be read. */
  readonly presentVersions?: ReadonlyMap<string, string | null>;
  /** The held sets that this run has forced. */
  readonly forced?: readonly string[];
}

/** One bundle, with all that is known around it. */
export interface SeenBundle extends Observation, SidecarReply {
  readonly status: Status;
  readonly bundle: BundleStatus;
}

// All that was learnt about one pod. The verdict is a function of this and the query.
import type { Warning } from '../../api/conditions.ts';
import type { BundleStatus, Status } from '../../api/status-schema.ts';
import type { Pod, Sidecar } from './listed-pod.ts';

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
  readonly failure?: Warning;
  readonly refresh?: Refresh;
}

/** What the metadata of a Secret or ConfigMap says now. */
export interface PresentObject {
  /** Its resourceVersion, or `none` if it does not exist. */
  readonly version: string;
  readonly createdAt?: string;
  readonly isImmutable?: boolean;
}

export interface ListedPod {
  readonly pod: Pod;
  /** When the pod was listed, by the cluster's clock. */
  readonly listedAt: number;
  /** The namespace of the kubeconfig's context. */
  readonly contextNamespace: string;
  /** Its ports that another listed pod has too, on the same node's network. */
  readonly sharedPorts?: readonly number[];
}

export interface Observation extends ListedPod {
  /** Empty if the pod was not asked. */
  readonly replies: readonly SidecarReply[];
  /** The objects that were looked up, by their references. Null if the operator may not read one. */
  readonly presentObjects?: ReadonlyMap<string, PresentObject | null>;
  /** The held sets that this run has forced. */
  readonly forced?: readonly string[];
}

/** One bundle, with all that is known around it. */
export interface SeenBundle extends Observation, SidecarReply {
  readonly status: Status;
  readonly bundle: BundleStatus;
}

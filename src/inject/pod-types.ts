// What injection takes and gives.
import type { V1PodSpec } from '@kubernetes/client-node';
import type { Access, Annotations } from '../api/annotations.ts';
import type { Workload } from '../config/workload.ts';

export type {
  V1Container as Container,
  V1EnvVar as Variable,
  V1Volume as Volume,
  V1VolumeMount as Mount,
} from '@kubernetes/client-node';
export type PodSpec = V1PodSpec;
export type { Annotations };

/** A Pod, or a workload's pod template. */
export interface Pod {
  readonly metadata?: { readonly annotations?: Annotations };
  readonly spec: PodSpec;
}

/** What the operator of the injector chooses. No annotation can change the image. */
export interface InjectOptions {
  readonly image: string;
  readonly imagePullPolicy?: string;
  readonly resources?: object;
  /** Whether a pod may set `certferry/resources`. */
  readonly allowResources?: boolean;
  /** The pod's namespace, if it is known. */
  readonly namespace?: string;
  /** For {pod}: the pod's name, if it is known. */
  readonly podName?: string;
  /** For `rollout: self`: the workload that the pod belongs to. */
  readonly workload?: Workload;
  /** For `certferry/env`: the 35 of Kubernetes 1.35, if it is known. */
  readonly minorVersion?: number;
  /** For a pod without `certferry/access`. */
  readonly defaultAccess: Access;
  /** The caller binds a Role for the rules, which every container that has the pod's token gains. */
  readonly makesRoles?: boolean;
  /** Why that is `mount`, if not for want of permissions. It is recorded, since no user sees a controller's warnings. */
  readonly accessNote?: string;
  /** The platform assigns user and group IDs, as OpenShift does. */
  readonly platformIds?: boolean;
}

/** A permission that the pod's service account needs. */
export interface Rule {
  /** Unset, it is the pod's own. */
  readonly namespace?: string;
  readonly clusterWide?: boolean;
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly verbs: readonly string[];
  /** More than reading the pod's own named objects in its namespace. */
  readonly wide: boolean;
  /** The sidecar works without it, and is then silent about it. */
  readonly optional?: boolean;
  /** Completes "needed for ...". */
  readonly neededFor: string;
}

export interface Injection {
  readonly pod: Pod;
  readonly rules: readonly Rule[];
  readonly warnings: string[];
}

// Where a feature takes part in injection. Each list runs in order, and only on a pod that has no certferry yet.
import type { Request, Settings } from './annotations.ts';
import { addCompanion } from './application-companion.ts';
import { withOwnName } from './application-replicas.ts';
import { withApplication } from './application.ts';
import type { BundleTree } from './bundle-settings.ts';
import type { Plan } from './sidecar-plan.ts';
import { addForceFile, warnOfRestartsInStep, withHealthUrl } from './trial-wiring.ts';
import type { Container, InjectOptions, Mount, PodSpec, Volume } from './pod-types.ts';
import { withOwnWorkload } from './variables-workload.ts';
import { addVariables, variablesBundle, withVariablesAlone } from './variables-bundle.ts';

/** The pod as its author wrote it. It must not be changed. */
export interface Original {
  readonly request: Request;
  readonly spec: PodSpec;
  readonly options: InjectOptions;
  readonly warnings: string[];
}

export interface Draft extends Original {
  /** With the adopted volumes, and with what earlier steps derived. */
  readonly settings: Settings;
  /** The containers that will get a bundle's files, the ordinary ones first. The sole bundle needs no name. */
  readonly readersOf: (bundle?: string) => Container[];
}

/** The pod while it is reshaped: the application has its mounts, and certferry's containers are still to be made. */
export interface Assembly {
  /** A copy, to be changed. */
  readonly spec: PodSpec;
  readonly plan: Plan;
  readonly options: InjectOptions;
  readonly warnings: string[];
  /** The containers that get files. */
  readonly readers: readonly Container[];
  /** The name of the emptyDir. certferry mounts it one level above DIR. */
  readonly filesVolume: string;
  /** More for certferry's own containers. */
  readonly sidecar: { readonly settings: Record<string, string>; readonly mounts: Mount[] };
  /** Adds a volume to the pod under a free name, which it returns. */
  readonly addVolume: (wanted: string, source: Omit<Volume, 'name'>) => string;
}

/** 1. Bundles that no container mounts. The pod's other annotations are their defaults. */
export const UNMOUNTED_BUNDLES: readonly ((original: Original) => BundleTree)[] = [variablesBundle];

/** 2. Settings that follow from the pod's containers, before any are parsed. Each step returns all the settings. */
export const DERIVATIONS: readonly ((draft: Draft) => Settings | Promise<Settings>)[] = [
  withVariablesAlone,
  withOwnWorkload,
  withOwnName,
  withApplication,
  withHealthUrl,
];

/** 3. More containers, volumes, mounts and settings. */
export const ADDITIONS: readonly ((assembly: Assembly) => void)[] = [
  addVariables,
  addCompanion,
  addForceFile,
  warnOfRestartsInStep,
];

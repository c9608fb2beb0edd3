// A pod has one identity, so each bundle can see what the others have written.
import type { BundleSpec } from '../../config/spec.ts';
import type { VolumeContents } from '../bundle/plan-types.ts';
import type { ClockReading } from '../volume/change-times.ts';

export interface WrittenBundle {
  readonly spec: BundleSpec;
  readonly contents: VolumeContents;
}

/** The bundles that have a name in the settings, and files. Discovered ones belong to others, and are left out. */
export type PodBundles = () => readonly WrittenBundle[];

/** What the bundles of one process know of their pod. */
export interface PodContext {
  readonly podBundles: PodBundles;
  readonly readClock: () => ClockReading;
}

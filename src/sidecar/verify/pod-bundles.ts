// A pod has one identity, so each bundle can see what the others have written.
import type { BundleSpec } from '../../config/spec.ts';
import type { VolumeContents } from '../bundle/plan-types.ts';

export interface WrittenBundle {
  readonly spec: BundleSpec;
  readonly contents: VolumeContents;
}

/** The bundles that have a name in the settings, and files. Discovered ones belong to others, and are left out. */
export type PodBundles = () => readonly WrittenBundle[];

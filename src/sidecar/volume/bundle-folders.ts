import { join } from 'node:path';
import type { Disk } from './disk.ts';
import { DATA_LINK, STATE_FOLDER } from './layout.ts';
import { Volume } from './volume.ts';

/** The bundles that have a folder under `root`. The state folder is what marks one as certferry's. */
export function bundlesIn(disk: Disk, root: string): string[] {
  const isBundle = (name: string): boolean => {
    try {
      return disk.targetOf(join(root, name)) === undefined && disk.modeOf(join(root, name, STATE_FOLDER)) !== undefined;
    } catch {
      // A folder that this user cannot enter is somebody else's.
      return false;
    }
  };
  return disk.list(root).filter((name) => !name.startsWith('..') && isBundle(name));
}

/** Whether an earlier process has written any bundle here. */
export function someBundleHasFiles(disk: Disk, root: string): boolean {
  try {
    return bundlesIn(disk, root).some((name) => disk.targetOf(join(root, name, DATA_LINK)) !== undefined);
  } catch {
    // The first write says what is wrong with the volume.
    return false;
  }
}

/** It reads every file, since a damaged one does not count. */
export function allBundlesHaveFiles(disk: Disk, root: string, isExempt?: (name: string) => boolean): boolean {
  const hasFiles = (name: string): boolean => new Volume(disk, join(root, name), 0).hasFiles;
  const names = bundlesIn(disk, root);
  return names.some(hasFiles) && names.every((name) => isExempt?.(name) || hasFiles(name));
}

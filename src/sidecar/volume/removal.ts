import { join } from 'node:path';
import type { Disk } from './disk.ts';
import { ASIDE, DATA_LINK, NEXT_LINK, STATE_FOLDER, asidePath, isGeneration, ownLinks } from './layout.ts';
import { statePath } from './state-file.ts';

/**
 * Removes a bundle's folder, but no file that somebody else put there.
 *
 * 1. Drop the record, so that no repair can bring back half a generation.
 * 2. Remove `..data`: all the files vanish at once.
 * 3. Remove the generations and the links.
 * 4. Remove the state folder last, so that an interrupted removal is found and finished.
 */
export function removeBundle(disk: Disk, dir: string): void {
  disk.remove(statePath(dir));
  disk.remove(join(dir, DATA_LINK));
  for (const name of [NEXT_LINK, ...disk.list(dir).filter(isGeneration), ...ownLinks(disk, dir)])
    disk.remove(join(dir, name));
  if (disk.list(dir).some((name) => name !== STATE_FOLDER)) {
    disk.remove(join(dir, STATE_FOLDER));
  } else {
    disk.rename(dir, asidePath(dir));
    disk.remove(asidePath(dir));
  }
}

export function clearAside(disk: Disk, root: string): void {
  for (const name of disk.list(root)) if (name.startsWith(ASIDE)) disk.remove(join(root, name));
}

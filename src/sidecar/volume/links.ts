// The links by which an application finds the files.
import { join } from 'node:path';
import { Fault, quote } from '../../lib/errors.ts';
import type { Disk } from './disk.ts';
import { DATA_LINK, linkTarget, ownLinks, replaceLink } from './layout.ts';
import type { Revision } from './ledger.ts';

const isLinked = (disk: Disk, dir: string, name: string): boolean =>
  disk.targetOf(join(dir, name)) === linkTarget(name);

export const pointsTo = (disk: Disk, dir: string, { name }: Revision): boolean =>
  disk.targetOf(join(dir, DATA_LINK)) === name;

export function hasAllLinks(disk: Disk, dir: string, generation: Revision): boolean {
  return pointsTo(disk, dir, generation) && generation.files.every((name) => isLinked(disk, dir, name));
}

/** Links the names. Something else in the place of one is replaced only if the name is among certferry's `own`. */
export function addLinks(disk: Disk, dir: string, names: readonly string[], own: readonly string[]): void {
  for (const name of names) {
    // In this order, since asking a missing link for its target costs an exception.
    if (disk.modeOf(join(dir, name)) === undefined) disk.link(linkTarget(name), join(dir, name));
    else if (isLinked(disk, dir, name)) continue;
    else if (own.includes(name)) replaceLink(disk, dir, name, linkTarget(name));
    else {
      const message = `${quote(name)} is in the way, and certferry did not write it. Remove it, or use RENAME`;
      throw new Fault('failed', message, 'FileInTheWay');
    }
  }
}

export function dropOtherLinks(disk: Disk, dir: string, names: readonly string[]): void {
  for (const name of ownLinks(disk, dir, new Set(names))) disk.remove(join(dir, name));
}

// The kubelet's layout: NAME -> ..data/NAME, and ..data -> ..GENERATION.
import { randomBytes } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import type { Reason } from '../../api/reasons/reason-table.ts';
import { isoTime } from '../../lib/clock.ts';
import { Fault, codeOf, explain, quote } from '../../lib/errors.ts';
import type { Disk } from './disk.ts';
import type { Revision } from './ledger.ts';

export const DATA_LINK = '..data';
export const NEXT_LINK = '..data_tmp';
export const STATE_FOLDER = '..state';
export const FOLDER_MODE = 0o755;
export const ASIDE = '..aside-';

/** The folder's path is resolved and the names are checked, so this spares each swap the normalising of `join`. */
export const pathIn = (folder: string, ...names: string[]): string => `${folder}/${names.join('/')}`;

/** Where a bundle's folder is while it is made or removed. In its own place it always has its state folder. */
export const asidePath = (dir: string): string => join(dirname(dir), `${ASIDE}${basename(dir)}`);

export function makeFolders(disk: Disk, dir: string): void {
  const place = disk.modeOf(dir) === undefined ? asidePath(dir) : dir;
  if (place !== dir) disk.remove(place);
  disk.makeFolder(place, FOLDER_MODE);
  disk.makeFolder(pathIn(place, STATE_FOLDER), 0o700);
  if (place !== dir) disk.rename(place, dir);
}

export const isGeneration = (name: string): boolean => /^\.\.\d{4}(_\d\d){5}\.[\da-f]{10}$/.test(name);

export function newGeneration(now: number): string {
  return `..${isoTime(now).slice(0, 19).replace(/\D/g, '_')}.${randomBytes(5).toString('hex')}`;
}

export const linkTarget = (name: string): string => `${DATA_LINK}/${name}`;

/** The links in a folder that certferry made. Everything else there is somebody else's. */
export function ownLinks(disk: Disk, dir: string, except?: ReadonlySet<string>): string[] {
  return disk
    .list(dir)
    .filter(
      (name) => !name.startsWith('..') && !except?.has(name) && disk.targetOf(pathIn(dir, name)) === linkTarget(name),
    );
}

export function pointTo(disk: Disk, dir: string, generation: string): void {
  replaceLink(disk, dir, DATA_LINK, generation);
}

/** Makes a name a link by one rename, whatever link or file it was. */
export function replaceLink(disk: Disk, dir: string, name: string, target: string): void {
  disk.remove(pathIn(dir, NEXT_LINK));
  disk.link(target, pathIn(dir, NEXT_LINK));
  try {
    disk.rename(pathIn(dir, NEXT_LINK), pathIn(dir, name));
  } catch (error) {
    if (codeOf(error) !== 'EISDIR') throw error;
    disk.remove(pathIn(dir, name));
    disk.rename(pathIn(dir, NEXT_LINK), pathIn(dir, name));
  }
}

const CAUSES: Readonly<Record<string, readonly [Reason, string]>> = {
  ENOSPC: ['VolumeFull', 'the volume is full (ENOSPC). Raise its sizeLimit, or free space in it'],
  EDQUOT: ['VolumeFull', 'the volume is over its quota (EDQUOT). Raise its sizeLimit, or free space in it'],
  EROFS: [
    'VolumeNotWritable',
    'the volume is read-only (EROFS). Mount an emptyDir there, without readOnly in this container',
  ],
  EACCES: ['VolumeNotWritable', 'this user may not write there (EACCES). Mount an emptyDir there and set fsGroup'],
};

export function volumeFault(dir: string, error: unknown): Fault {
  const [reason, cause] = CAUSES[codeOf(error) ?? ''] ?? [
    error instanceof Fault ? error.reason : undefined,
    explain(error),
  ];
  return new Fault('failed', `cannot write to ${dir}: ${cause}`, reason ?? 'WriteFailed');
}

/** In a sticky folder that all may write to, `fs.protected_symlinks` stops other users from following links. */
export function stickyWarning(disk: Disk, dir: string): string | undefined {
  if (((disk.modeOf(`${dir}/.`) ?? 0) & 0o1002) !== 0o1002) return undefined;
  return `${dir} is sticky and world-writable, so another user may be unable to follow links in it. Set DIR to a subfolder of the volume`;
}

// The links by which an application finds the files.

const isLinked = (disk: Disk, dir: string, name: string): boolean =>
  disk.targetOf(pathIn(dir, name)) === linkTarget(name);

export const pointsTo = (disk: Disk, dir: string, { name }: Revision): boolean =>
  disk.targetOf(pathIn(dir, DATA_LINK)) === name;

export function hasAllLinks(disk: Disk, dir: string, generation: Revision): boolean {
  return pointsTo(disk, dir, generation) && generation.files.every((name) => isLinked(disk, dir, name));
}

/** Links the names. Something else in the place of one is replaced only if the name is among certferry's `own`. */
export function addLinks(disk: Disk, dir: string, names: readonly string[], own: readonly string[]): void {
  for (const name of names) {
    // In this order, since asking a missing link for its target costs an exception.
    if (disk.modeOf(pathIn(dir, name)) === undefined) disk.link(linkTarget(name), pathIn(dir, name));
    else if (isLinked(disk, dir, name)) continue;
    else if (own.includes(name)) replaceLink(disk, dir, name, linkTarget(name));
    else {
      const message = `${quote(name)} is in the way, and certferry did not write it. Remove it, or use RENAME`;
      throw new Fault('failed', message, 'FileInTheWay');
    }
  }
}

export function dropOtherLinks(disk: Disk, dir: string, names: readonly string[]): void {
  for (const name of ownLinks(disk, dir, new Set(names))) disk.remove(pathIn(dir, name));
}

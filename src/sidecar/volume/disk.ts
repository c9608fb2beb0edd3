import fs from 'node:fs';
import { dirname } from 'node:path';
import { codeOf } from '../../lib/errors.ts';

/** Every file operation that the volume uses. Each is one step at which a test can crash it. */
export interface Disk {
  /** The names in a folder; none if it is missing. */
  list(folder: string): string[];
  read(path: string): Buffer;
  /** The permission bits of a path itself; nothing if it is missing. */
  modeOf(path: string): number | undefined;
  /** The target of a link; nothing if the path is missing or not a link. */
  targetOf(path: string): string | undefined;
  makeFolder(path: string, mode: number): void;
  /** Writes a file, sets its mode and syncs it. */
  write(path: string, bytes: Buffer, mode: number): void;
  /** Changes a file's times, which a watcher of that file hears. */
  touch(path: string): void;
  link(target: string, path: string): void;
  rename(from: string, to: string): void;
  /** Removes a file, a link or a whole folder, if it exists. */
  remove(path: string): void;
  syncFolder(path: string): void;
}

function unless<T>(codes: readonly string[], operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (codes.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

function withFile(path: string, flags: string, work: (descriptor: number) => void): void {
  const descriptor = fs.openSync(path, flags, 0o600);
  try {
    work(descriptor);
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

// Synchronous on purpose: on a memory volume each call takes microseconds, less than a trip to the thread pool.
export const realDisk: Disk = {
  list: (folder) => unless(['ENOENT', 'ENOTDIR'], () => fs.readdirSync(folder)) ?? [],
  read: (path) => fs.readFileSync(path),
  modeOf(path) {
    const stats = unless(['ENOTDIR'], () => fs.lstatSync(path, { throwIfNoEntry: false }));
    return stats && stats.mode & 0o7777;
  },
  targetOf: (path) => unless(['ENOENT', 'EINVAL', 'ENOTDIR'], () => fs.readlinkSync(path)),
  // No chmod follows, since that would clear the inherited setgid bit, and new files would lose the fsGroup.
  makeFolder(path, mode) {
    if (fs.existsSync(path)) return;
    // Not Node's `recursive`, which reports a read-only or full volume as ENOENT.
    realDisk.makeFolder(dirname(path), mode);
    unless(['EEXIST'], () => fs.mkdirSync(path, mode));
  },
  write: (path, bytes, mode) =>
    withFile(path, 'wx', (descriptor) => {
      fs.writeFileSync(descriptor, bytes);
      fs.fchmodSync(descriptor, mode);
    }),
  touch: (path) => unless(['ENOENT'], () => fs.utimesSync(path, new Date(), new Date())),
  link: (target, path) => fs.symlinkSync(target, path),
  rename: (from, to) => fs.renameSync(from, to),
  remove(path) {
    // rmSync passes over a dangling link on some versions of Node.
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) fs.rmSync(path, { recursive: true });
    else if (stats) fs.unlinkSync(path);
  },
  syncFolder: (path) => withFile(path, 'r', () => undefined),
};

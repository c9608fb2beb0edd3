import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { PROCESS_SETTINGS } from '../../config/settings.ts';
import type { BundleSpec } from '../../config/spec.ts';
import type { Finding } from '../../lib/data.ts';
import type { Disk } from '../volume/disk.ts';
import { stickyWarning, volumeFault } from '../volume/layout.ts';

const finding = (result: Finding['result'], detail: string): Finding[] => [{ result, check: 'folder', detail }];

/** A pipeline that tries a certificate has no volume: DIR is the default, and nothing is mounted there. */
export function lacksVolume(root: string, isInPod: boolean): boolean {
  return !isInPod && root === PROCESS_SETTINGS.dir.default && !existsSync(dirname(root));
}

export function checkFolder({ dir }: BundleSpec, disk: Disk): Finding[] {
  let existing = dir;
  while (!existsSync(existing)) existing = dirname(existing);
  if (!statSync(existing).isDirectory()) return finding('fail', `${existing} is not a folder. Set DIR to one`);
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch (error) {
    return finding('fail', volumeFault(existing, error).message);
  }
  const warning = stickyWarning(disk, dir);
  return warning
    ? finding('warn', warning)
    : finding('ok', `${dir} can be ${existing === dir ? 'written' : 'created'}`);
}

// `certferry status`: what the volume holds, read from the volume alone.
import { join } from 'node:path';
import { SOLE_BUNDLE } from '../config/options.ts';
import { isoTime } from '../core/clock.ts';
import type { CertificateStatus } from '../core/status.ts';
import type { Disk } from '../volume/disk.ts';
import { bundlesIn } from '../volume/bundles.ts';
import { Volume } from '../volume/volume.ts';
import { describeHoldings } from './holdings.ts';

export interface Stock {
  readonly name: string;
  readonly dir: string;
  /** Null, like `pending`, when the state file cannot be read. */
  readonly writtenAt: string | null;
  /** Whether the application has yet to be told. */
  readonly pending: boolean | null;
  readonly files: readonly string[];
  readonly certificates: readonly CertificateStatus[];
  readonly sources: readonly { readonly reference: string; readonly appliedVersion: string | null }[];
}

export function takeInventory(disk: Disk, root: string, now: number): Stock[] {
  const folders = [
    { name: SOLE_BUNDLE, dir: root },
    ...bundlesIn(disk, root).map((name) => ({ name, dir: join(root, name) })),
  ];
  return folders.flatMap(({ name, dir }) => {
    const volume = new Volume(disk, dir, now);
    const { current, stateProblem } = volume;
    if (!current || !volume.hasFiles) return [];
    return {
      name,
      dir,
      writtenAt: stateProblem ? null : isoTime(current.writtenAt),
      pending: stateProblem ? null : current.owed !== 'nothing',
      files: current.files,
      certificates: describeHoldings(volume),
      sources: Object.entries(current.versions).map(([reference, appliedVersion]) => ({ reference, appliedVersion })),
    };
  });
}

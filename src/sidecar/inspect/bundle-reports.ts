// `certferry status`: what the volume holds, and what the sidecar that keeps it says.
import { join } from 'node:path';
import type { BundleStatus, CertificateStatus, Status } from '../../api/status-schema.ts';
import { SOLE_BUNDLE } from '../../config/options.ts';
import { flagOf } from '../../config/settings.ts';
import { isoTime } from '../../lib/clock.ts';
import { certificatesOf } from '../reconcile/report/volume-certificates.ts';
import { bundlesIn } from '../volume/bundle-folders.ts';
import type { Disk } from '../volume/disk.ts';
import { Volume } from '../volume/volume.ts';

/** The fields from `BundleStatus` are there only while a sidecar runs. */
export interface BundleReport extends Partial<
  Pick<BundleStatus, 'settled' | 'conditions' | 'warnings' | 'evidence' | 'appSettings'>
> {
  readonly name: string;
  readonly dir: string;
  /** Null, like `pending`, when there are no files or the state file cannot be read. */
  readonly writtenAt: string | null;
  /** Whether the application has yet to be told. */
  readonly pending: boolean | null;
  readonly files: readonly string[];
  /** Those of the files that are missing, or hold something else than was written. */
  readonly damaged: readonly string[];
  readonly certificates: readonly CertificateStatus[];
  readonly sources: readonly { readonly reference: string; readonly appliedVersion: string | null }[];
}

export function reportBundles(disk: Disk, root: string, now: number, sidecar: Status | undefined): BundleReport[] {
  const live = new Map(sidecar?.bundles.map((bundle) => [bundle.name, bundle]));
  const subfolders = new Set(bundlesIn(disk, root));
  const isSole = live.has(SOLE_BUNDLE) && !subfolders.has(SOLE_BUNDLE);
  const names = new Set([...subfolders, ...(isSole ? [] : live.keys())]);
  const folders = [
    { name: SOLE_BUNDLE, dir: root, status: isSole ? live.get(SOLE_BUNDLE) : undefined },
    ...[...names].map((name) => ({ name, dir: join(root, name), status: live.get(name) })),
  ];
  return folders.flatMap(({ name, dir, status }) => {
    const volume = new Volume(disk, dir, now);
    const current = volume.hasFiles || volume.damaged.length > 0 ? volume.current : undefined;
    if (!current && !status) return [];
    const record = volume.stateProblem ? undefined : current;
    return {
      name,
      dir,
      writtenAt: record ? isoTime(record.writtenAt) : null,
      pending: record ? record.owed !== 'nothing' : null,
      files: current?.files ?? [],
      damaged: volume.damaged,
      // Only the sidecar knows the names that RENAME gave, if the state file is lost.
      certificates: status?.certificates ?? certificatesOf(volume).statuses,
      sources: Object.entries(current?.versions ?? {}).map(([reference, appliedVersion]) => ({
        reference,
        appliedVersion,
      })),
      ...(status && {
        settled: status.settled,
        conditions: status.conditions,
        warnings: status.warnings,
        evidence: status.evidence,
      }),
      ...(status?.appSettings && { appSettings: status.appSettings }),
    };
  });
}

/** What APP came to, in one line. */
export const showAppSettings = (settings: Readonly<Record<string, string>>): string =>
  Object.entries(settings)
    .map(([key, value]) => `${flagOf(key).slice(2)}=${value}`)
    .join(', ');

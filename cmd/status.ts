import { takeInventory, type Stock } from '../src/agent/inventory.ts';
import { gather, parseTable } from '../src/config/given.ts';
import { PROCESS_SETTINGS } from '../src/config/settings.ts';
import { Fault, within } from '../src/core/errors.ts';
import { expiryCell, renderTable, wantsColour } from '../src/observe/table.ts';
import { realDisk } from '../src/volume/disk.ts';
import type { Flags } from './start.ts';

function render(bundles: readonly Stock[], now: number): string {
  const pendingText = (pending: boolean | null): string =>
    pending === null ? 'unknown' : pending ? 'pending' : 'none due';
  const folders = bundles.map(({ name, writtenAt, pending, files }) => [
    name,
    writtenAt ?? 'unknown',
    pendingText(pending),
    files.join(' '),
  ]);
  const certificates = bundles.flatMap(({ name, certificates: held }) =>
    held.map(({ kind, subject, issuer, notAfter, names, retiringSince }) => [
      name,
      retiringSince ? 'ca, retiring' : kind,
      subject,
      issuer,
      expiryCell(notAfter, now),
      names.join(' '),
    ]),
  );
  const sources = bundles.flatMap(({ name, sources: read }) =>
    read.map(({ reference, appliedVersion }) => [name, reference, appliedVersion ?? 'absent']),
  );
  const colour = wantsColour(process.stdout);
  return [
    renderTable(['BUNDLE', 'WRITTEN', 'NOTIFICATION', 'FILES'], folders, colour),
    certificates.length > 0 &&
      renderTable(['BUNDLE', 'KIND', 'SUBJECT', 'ISSUER', 'EXPIRES', 'NAMES'], certificates, colour),
    sources.length > 0 && renderTable(['BUNDLE', 'SOURCE', 'VERSION'], sources, colour),
  ]
    .filter(Boolean)
    .join('\n');
}

export function main(flags: Flags): Promise<number> {
  const { dir } = parseTable(PROCESS_SETTINGS, gather(process.env, flags));
  let bundles: Stock[];
  try {
    bundles = takeInventory(realDisk, dir, Date.now());
  } catch (error) {
    throw within(`cannot read ${dir}; run this in certferry's own container`, error);
  }
  if (bundles.length === 0)
    throw new Fault('failed', `${dir} holds no files from certferry. Run certferry check to see why`);
  process.stdout.write(flags.json ? `${JSON.stringify({ bundles }, null, 2)}\n` : render(bundles, Date.now()));
  return Promise.resolve(0);
}

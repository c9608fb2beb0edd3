import type { Warning } from '../src/api/conditions.ts';
import type { ListenerStatus, Status } from '../src/api/status-schema.ts';
import { gather } from '../src/config/environment.ts';
import { parseTable } from '../src/config/given.ts';
import { PROCESS_SETTINGS } from '../src/config/settings.ts';
import { Fault, within } from '../src/lib/errors.ts';
import { expiryCell, renderTable, wantsColour, type Cell } from '../src/lib/text-table.ts';
import { reportBundles, showAppSettings, type BundleReport } from '../src/sidecar/inspect/bundle-reports.ts';
import { sidecarStatus } from '../src/sidecar/inspect/sidecar-client.ts';
import { realDisk } from '../src/sidecar/volume/disk.ts';
import type { Flags } from './start.ts';

const COLOURS = { True: 'green', Unknown: 'yellow', False: 'red' } as const;

function progressRows(bundles: readonly BundleReport[], problems: readonly Warning[]): Cell[][] {
  return [
    ...problems.map(({ reason, message }): Cell[] => ['', { text: 'Problem', colour: 'red' }, '', reason, message]),
    ...bundles.flatMap(({ name, conditions = [], warnings = [] }): Cell[][] => [
      ...conditions.map(({ type, status, reason, message }) => [
        name,
        type,
        { text: status, colour: COLOURS[status] },
        reason,
        status === 'True' ? '' : message,
      ]),
      ...warnings.map(({ reason, message }): Cell[] => [
        name,
        { text: 'Warning', colour: 'yellow' },
        '',
        reason,
        message,
      ]),
    ]),
  ];
}

const RESULT_COLOURS = { new: 'green', pending: 'yellow', unknown: 'yellow', old: 'red' } as const;

const evidenceRows = (bundles: readonly BundleReport[]): Cell[][] =>
  bundles.flatMap(({ name, evidence = [] }) =>
    evidence.map(({ kind, result, files, detail }) => [
      name,
      kind,
      { text: result, colour: RESULT_COLOURS[result] },
      files.join(' '),
      detail,
    ]),
  );

const listenerRows = (listeners: readonly ListenerStatus[]): Cell[][] =>
  listeners.map(({ address, container = '', state, protocol = 'tls' }) => [
    address,
    container,
    protocol === 'tls' ? state : `${state}, after the ${protocol} preamble`,
  ]);

function render(bundles: readonly BundleReport[], sidecar: Status | undefined, now: number): string {
  const progress = progressRows(bundles, sidecar?.problems ?? []);
  const evidence = evidenceRows(bundles);
  const listeners = listenerRows(sidecar?.listeners ?? []);
  const pendingText = (pending: boolean | null): string =>
    pending === null ? 'unknown' : pending ? 'pending' : 'none due';
  const folders = bundles.map(({ name, writtenAt, pending, files, damaged }) => [
    name,
    writtenAt ?? (files.length > 0 ? 'unknown' : ''),
    files.length > 0 ? pendingText(pending) : '',
    files.map((file) => (damaged.includes(file) ? `${file} (damaged)` : file)).join(' '),
  ]);
  const certificates = bundles.flatMap(({ name, certificates: held }) =>
    held.map(({ kind, subject, issuer, notAfter, names, retiringSince, file }) => [
      name,
      retiringSince ? 'ca, retiring' : file ? `ca, in ${file}` : kind,
      subject,
      issuer,
      expiryCell(notAfter, now),
      names.join(' '),
    ]),
  );
  const sources = bundles.flatMap(({ name, sources: read }) =>
    read.map(({ reference, appliedVersion }) => [name, reference, appliedVersion ?? 'absent']),
  );
  const apps = bundles.flatMap(({ name, appSettings }) => (appSettings ? [[name, showAppSettings(appSettings)]] : []));
  const colour = wantsColour(process.stdout);
  return [
    renderTable(['BUNDLE', 'WRITTEN', 'NOTIFICATION', 'FILES'], folders, colour),
    certificates.length > 0 &&
      renderTable(['BUNDLE', 'KIND', 'SUBJECT', 'ISSUER', 'EXPIRES', 'NAMES'], certificates, colour),
    sources.length > 0 && renderTable(['BUNDLE', 'SOURCE', 'VERSION'], sources, colour),
    apps.length > 0 && renderTable(['BUNDLE', 'APPLICATION'], apps, colour),
    listeners.length > 0 && renderTable(['LISTENER', 'CONTAINER', 'STATE'], listeners, colour),
    evidence.length > 0 && renderTable(['BUNDLE', 'EVIDENCE', 'RESULT', 'FILES', 'DETAIL'], evidence, colour),
    progress.length > 0 && renderTable(['BUNDLE', 'CONDITION', 'STATUS', 'REASON', 'MESSAGE'], progress, colour),
  ]
    .filter(Boolean)
    .join('\n');
}

export async function main(flags: Flags): Promise<number> {
  const { dir } = parseTable(PROCESS_SETTINGS, gather(process.env, flags));
  const sidecar = await sidecarStatus(dir);
  let bundles: BundleReport[];
  try {
    bundles = reportBundles(realDisk, dir, Date.now(), sidecar);
  } catch (error) {
    throw within(`cannot read ${dir}; run this in certferry's own container`, error);
  }
  const { problems, listeners } = sidecar ?? {};
  if (bundles.length > 0 || problems?.length)
    process.stdout.write(
      flags.json
        ? `${JSON.stringify({ bundles, listeners, problems }, null, 2)}\n`
        : render(bundles, sidecar, Date.now()),
    );
  if (!bundles.some(({ writtenAt, files }) => writtenAt ?? files.length > 0))
    throw new Fault('failed', `${dir} holds no files from certferry. Run certferry check to see why`);
  return 0;
}

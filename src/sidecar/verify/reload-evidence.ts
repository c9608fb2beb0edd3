// What the application's answer to a notification shows about a bundle's files. It is pure.
import { isIP } from 'node:net';
import { rowOf, type Application, type FileKind } from '../../apps/known-servers.ts';
import type { Evidence, ListenerOwner } from '../../api/status-schema.ts';
import type { BundleSpec } from '../../config/spec.ts';
import { VARIABLES_FILE, WATCHED_FILE } from '../../config/variables.ts';
import type { SetContents } from '../bundle/plan-types.ts';
import type { Notifier, ReloadOutcome } from '../notify/notifier.ts';
import { FILE_NAMES } from '../volume/change-times.ts';

/** One notifier's part in the present files. */
export interface Reload {
  readonly kind: Exclude<Notifier['kind'], 'rollout'>;
  /** Absent until the application has been told. */
  readonly outcome?: ReloadOutcome;
  /** The container that a signal went to, if that shows. */
  readonly container?: string;
}

export interface ChangedFile {
  readonly name: string;
  readonly kinds: readonly FileKind[];
  readonly changedAt: number;
  /** The application started with the file as it is now. */
  readonly isFromBeforeStart: boolean;
}

/** A listener of the known server presents a leaf that entered the volume then, so it has read its files since. */
export interface SeenOnWire extends ListenerOwner {
  readonly since: number;
}

/** A container takes its variables when it starts, whatever it is told later. */
export const isReloadable = (file: string): boolean => file !== VARIABLES_FILE && file !== WATCHED_FILE;

/** What each file is to a server. One file may hold CAs and revocation lists. */
export function kindsOfFiles(contents: SetContents): Map<string, FileKind[]> {
  const leafFiles = contents.leaves().flatMap(({ files }) => files);
  const kindsOf = (file: string): FileKind[] => {
    const kinds: FileKind[] = leafFiles.includes(file) ? ['leaf'] : [];
    if (contents.caFiles.includes(file)) kinds.push('cas');
    if (file.endsWith('.crl') || contents.read(file)?.includes('BEGIN X509 CRL')) kinds.push('crls');
    return kinds.length > 0 ? kinds : ['other'];
  };
  return new Map(contents.files.map((file) => [file, kindsOf(file)]));
}

const namesOf = (files: readonly ChangedFile[]): string[] => files.map(({ name }) => name);

const REFUSED = 'refused the reload, and goes on with the files that it had. Its log says why';
const NOT_TOLD = 'has yet to be told to reload';

/** A hook speaks for the container that owns its port, and so for none if it is elsewhere. */
function portOfHook(reloadUrl: string): number | undefined {
  const { hostname, port, protocol } = new URL(reloadUrl);
  const mayBeInPod = hostname === 'localhost' || hostname.startsWith('[') || isIP(hostname) !== 0;
  return mayBeInPod ? Number(port || (protocol === 'https:' ? 443 : 80)) : undefined;
}

function ofApplication(
  { kind, outcome, container }: Reload,
  files: readonly ChangedFile[],
  spec: BundleSpec,
): Evidence {
  const port = kind === 'http' && spec.reloadUrl !== undefined ? portOfHook(spec.reloadUrl) : undefined;
  const about = { kind: kind === 'http' ? 'hook' : kind, files: namesOf(files), container, port } as const;
  if (outcome === undefined) return { ...about, result: 'pending', detail: `the application ${NOT_TOLD}` };
  if (outcome === 'refused') return { ...about, result: 'old', detail: `the application ${REFUSED}` };
  if (outcome === 'confirmed' && kind === 'http' && port === undefined)
    return { ...about, result: 'unknown', detail: 'the hook is not known to be in this pod. Call it at 127.0.0.1' };
  if (outcome === 'confirmed')
    return { ...about, result: 'new', detail: kind === 'http' ? 'its hook answered 2xx' : 'its reload was confirmed' };
  const detail =
    kind === 'signal'
      ? 'a signal does not show that it was heeded. Give it RELOAD_URL or RELOAD_COMMAND, or restart it'
      : 'it has not been told of these files. Restart it';
  return { ...about, result: 'unknown', detail };
}

function ofKnownServer(
  row: Application,
  name: string,
  reloads: readonly Reload[],
  files: readonly ChangedFile[],
  wire: SeenOnWire | undefined,
): Evidence[] {
  const container = reloads.find((reload) => reload.container !== undefined)?.container;
  const entry = (result: Evidence['result'], some: readonly ChangedFile[], detail: string): Evidence => ({
    kind: 'reload',
    result,
    files: namesOf(some),
    container,
    detail: `${name} ${detail}`,
  });
  const isCovered = ({ kinds }: ChangedFile): boolean => kinds.every((kind) => row.covers.includes(kind));
  const covered = files.filter(isCovered);
  const uncovered = files.filter((file) => !isCovered(file) && !file.isFromBeforeStart);
  const leftOut = entry('old', uncovered, `reads ${namesOf(uncovered).join(', ')} only when it starts. Restart it`);

  const has = (outcome: ReloadOutcome | undefined): boolean => reloads.some((reload) => reload.outcome === outcome);
  if (row.confirmedBy === 'each connection') return [leftOut, entry('new', covered, 'reads them for each connection')];
  if (has('refused')) return [leftOut, entry('old', covered, REFUSED)];
  if (has('confirmed')) return [leftOut, entry('new', covered, 'confirmed its reload')];

  const { since = -Infinity, ...owner } = wire ?? {};
  const loaded = covered.filter(
    ({ changedAt, name: file }) => changedAt <= since && (file !== FILE_NAMES || reloads.length > 0),
  );
  const others = covered.filter((file) => !loaded.includes(file));
  return [
    leftOut,
    { ...entry('new', loaded, 'presents a leaf that was written with these files, or after them'), ...owner },
    has(undefined)
      ? entry('pending', others, NOT_TOLD)
      : entry('unknown', others, 'gives no sign that it has read these files again. Restart it'),
  ];
}

export function reloadEvidence(
  spec: BundleSpec,
  reloads: readonly Reload[],
  files: readonly ChangedFile[],
  wire?: SeenOnWire,
): Evidence[] {
  const row = rowOf(spec.app);
  const evidence =
    row && spec.app
      ? ofKnownServer(row, spec.app, reloads, files, wire)
      : reloads.map((reload) => ofApplication(reload, files, spec));
  // Nothing is in doubt about a file that the application started with.
  const changed = namesOf(files.filter(({ isFromBeforeStart }) => !isFromBeforeStart));
  return evidence
    .map((entry) => ({
      ...entry,
      files: entry.files.filter((file) => entry.result === 'new' || changed.includes(file)),
    }))
    .filter((entry) => entry.files.length > 0);
}

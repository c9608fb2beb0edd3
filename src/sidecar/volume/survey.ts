// Works out what a folder holds, and changes nothing.
import { KEY_FILE, type OutputFile } from '../../lib/data.ts';
import { isBug } from '../../lib/errors.ts';
import type { PodIdentity } from '../../lib/pod-identity.ts';
import type { Disk } from './disk.ts';
import { DATA_LINK, isGeneration, pathIn } from './layout.ts';
import type { Revision } from './ledger.ts';
import { checksumOf, checksumsOf, digestOf, loadState, newState, type Loaded, type State } from './state-file.ts';

export type Survey = Loaded & {
  /** The set of files that the folder holds, if any. */
  readonly current?: Revision;
};

/** Where the settings put the chain and the CAs. */
export type FileNames = Pick<Revision, 'certFile' | 'caFile'>;

/** A file of a generation, unless it is missing or cannot be read. */
export function readFile(disk: Disk, folder: string, name: string): OutputFile | undefined {
  try {
    return { name, bytes: disk.read(pathIn(folder, name)), mode: disk.modeOf(pathIn(folder, name)) ?? 0 };
  } catch (error) {
    if (isBug(error)) throw error;
    return undefined;
  }
}

export const readFiles = (disk: Disk, dir: string, { name, files }: Revision): OutputFile[] =>
  files.flatMap((file) => readFile(disk, pathIn(dir, name), file) ?? []);

export function isIntact(state: State, { checksums }: Revision, { name, bytes }: OutputFile): boolean {
  return checksums?.[name] === checksumOf(state, bytes);
}

/** The names of a generation's files that are missing, or hold something else than was written. */
export function damagedFiles(state: State, generation: Revision, found: readonly OutputFile[]): readonly string[] {
  const sound = new Set(found.filter((file) => isIntact(state, generation, file)).map(({ name }) => name));
  return generation.files.filter((name) => !sound.has(name));
}

/** Describes files whose record is lost. Nobody knows whether the application was told, so it is told again. */
function describeUnrecorded(
  disk: Disk,
  folder: string,
  state: State,
): Pick<Revision, 'digest' | 'checksums' | 'files' | 'owed' | 'told'> {
  const files = disk.list(folder).map((name) => {
    const path = pathIn(folder, name);
    return { name, mode: disk.modeOf(path) ?? 0, bytes: disk.read(path) };
  });
  const names = files.map(({ name }) => name);
  return {
    digest: digestOf(state, files),
    checksums: checksumsOf(state, files),
    files: names,
    owed: 'notification',
    told: {},
  };
}

export function survey(disk: Disk, dir: string, now: number, names: FileNames): Survey {
  if (disk.modeOf(dir) === undefined) return { state: newState(), condition: 'missing' };
  const loaded = loadState(disk, dir);
  const { generations } = loaded.state;
  const exists = (name: string): boolean => isGeneration(name) && disk.modeOf(pathIn(dir, name)) !== undefined;

  const name = disk.targetOf(pathIn(dir, DATA_LINK));
  const opened = (record?: Revision): Survey => ({
    ...loaded,
    current: record && fromOlderRecord(loaded.state, record, () => readFiles(disk, dir, record)),
  });
  const record = generations.find((generation) => generation.name === name);
  if (record) return opened(record);
  // A generation is recorded only once it is complete, so one without a link can safely be given its link.
  if (name === undefined || !exists(name)) return opened(generations.findLast((one) => exists(one.name)));
  const found = describeUnrecorded(disk, pathIn(dir, name), loaded.state);
  return { ...loaded, current: { name, ...found, ...names, writtenAt: now, versions: {}, retiring: {} } };
}

/** Version 0.1 recorded only a digest of the set. That counts a keystore by its password, which is not known here. */
function soundFiles(state: State, record: Revision, found: readonly OutputFile[]): readonly OutputFile[] {
  if (found.length < record.files.length) return found;
  const mayHoldKeystore = found.some(({ bytes }) => bytes[0] === 0x30 && (bytes[1] ?? 0) > 0x80);
  if (!mayHoldKeystore) return digestOf(state, found) === record.digest ? found : [];
  const isNeverEmpty = (name: string): boolean =>
    [record.certFile, KEY_FILE].includes(name) || name.endsWith('store.p12');
  return found.filter(({ name, bytes }) => bytes.length > 0 || !isNeverEmpty(name));
}

/** Fills in what a record of version 0.1 lacks. */
function fromOlderRecord(state: State, record: Revision, readFiles: () => readonly OutputFile[]): Revision {
  const { owed, told, first, checksums } = record;
  const isNotificationDue = !told && (owed === 'notification' || owed === 'if-running');
  return {
    ...record,
    ...(isNotificationDue && { told: {} }),
    ...(!first && owed === 'if-running' && { first: 'early' }),
    ...(!checksums && { checksums: checksumsOf(state, soundFiles(state, record, readFiles())) }),
  };
}

/** For a record that names no pod: one that a rollout made after the write is the replacement. */
export const wasReplaced = ({ owed, writtenAt }: Revision, { rolledAt = '' }: PodIdentity): boolean =>
  owed === 'replacement' && Date.parse(rolledAt) >= writtenAt;

// Reads and writes `..state/state.json`. Every start reads it, so its shape is checked without loading a library.
import { createHmac, randomBytes } from 'node:crypto';
import { fileNameProblem, type OutputFile } from '../../lib/data.ts';
import { codeOf } from '../../lib/errors.ts';
import type { Disk } from './disk.ts';
import { STATE_FOLDER, isGeneration, pathIn } from './layout.ts';
import { PENDING_NOTIFICATIONS, SYMPTOMS, type Comparison, type Revision } from './ledger.ts';

export const STATE_FORMAT = 1;

export interface State {
  readonly format: typeof STATE_FORMAT;
  readonly key: string;
  /** During a swap there are two, oldest first. The link `..data` says which one holds. */
  readonly generations: readonly Revision[];
}

export const statePath = (dir: string): string => pathIn(dir, STATE_FOLDER, 'state.json');
export const stagedStatePath = (dir: string): string => `${statePath(dir)}.tmp`;

export const newState = (): State => ({ format: STATE_FORMAT, key: randomBytes(32).toString('hex'), generations: [] });

const isText = (value: unknown): value is string => typeof value === 'string';
const isTime = (value: unknown): boolean => typeof value === 'number' && Math.abs(value) < 1e15;
const isFileName = (value: unknown): boolean => isText(value) && !fileNameProblem(value);
const isTableOf = (table: unknown, test: (value: unknown) => boolean): boolean =>
  typeof table === 'object' && table !== null && Object.values(table).every(test);

function isValidComparison({ set, digest, failure, passesOnProven, failsOnBoth, rounds }: Comparison): boolean {
  const symptoms = [...passesOnProven, ...failsOnBoth, ...(failure ? [failure.symptom] : [])];
  return (
    [set, digest, failure?.cause ?? ''].every(isText) &&
    symptoms.every((symptom) => SYMPTOMS.includes(symptom)) &&
    Number.isInteger(rounds)
  );
}

function isValidRevision(record: Revision): boolean {
  return (
    isGeneration(record.name) &&
    [record.digest, record.leafSource ?? ''].every(isText) &&
    [record.certFile, record.caFile].every(isFileName) &&
    record.files.every(isFileName) &&
    isTime(record.writtenAt) &&
    [record.swapTicks ?? 0, record.writtenBeforeStartAt ?? 0].every(isTime) &&
    isTableOf(record.versions, (version) => version === null || isText(version)) &&
    [record.retiring, record.unchangedSince ?? {}].every((table) => isTableOf(table, isTime)) &&
    [record.checksums, record.told, record.pod].every((table = {}) => isTableOf(table, isText)) &&
    [record.issuers, record.earlierIssuers].every((pems = []) => pems.every(isText)) &&
    PENDING_NOTIFICATIONS.includes(record.owed) &&
    [record.set ?? '', record.proof ?? ''].every(isText) &&
    [record.rejected, record.waiver].every((table) => isTableOf(table ?? {}, isText)) &&
    (record.comparison === undefined || isValidComparison(record.comparison)) &&
    (record.proven === undefined || (record.proven.proven === undefined && isValidRevision(record.proven)))
  );
}

export type Loaded = { readonly state: State } & (
  { readonly condition: 'sound' | 'missing' | 'damaged' } | { readonly condition: 'newer'; readonly format: number }
);

/** Gives a fresh state if the file cannot be used. It changes nothing on disk. */
export function loadState(disk: Disk, dir: string): Loaded {
  try {
    const state = JSON.parse(disk.read(statePath(dir)).toString()) as State;
    const format: number = state.format;
    if (Number.isInteger(format) && format > STATE_FORMAT) return { state: newState(), condition: 'newer', format };
    const sound =
      format === STATE_FORMAT && /^[\da-f]{64}$/.test(state.key) && state.generations.every(isValidRevision);
    if (sound) return { state, condition: 'sound' };
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return { state: newState(), condition: 'missing' };
  }
  return { state: newState(), condition: 'damaged' };
}

export function saveState(disk: Disk, dir: string, state: State): void {
  disk.remove(stagedStatePath(dir));
  disk.write(stagedStatePath(dir), Buffer.from(JSON.stringify(state)), 0o600);
  disk.rename(stagedStatePath(dir), statePath(dir));
  disk.syncFolder(pathIn(dir, STATE_FOLDER));
}

/** A file as it is planned. A keystore differs each time that it is made, and so counts by its password. */
export type WantedFile = OutputFile | (Omit<OutputFile, 'bytes'> & { readonly password: string });

/** Keyed, so that the digest of a weak password cannot be looked up or compared between pods. */
export function digestOf(state: State, files: readonly WantedFile[]): string {
  const hmac = createHmac('sha256', state.key);
  for (const file of files.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const counted = 'bytes' in file ? file.bytes : file.password;
    hmac.update(`${file.name}\0${file.mode}\0${Buffer.byteLength(counted)}\0`).update(counted);
  }
  return hmac.digest('hex');
}

/** Keyed for the same reason. */
export function checksumOf(state: State, content: Buffer | string): string {
  return createHmac('sha256', state.key).update(content).digest('base64url').slice(0, 22);
}

export function checksumsOf(state: State, files: readonly OutputFile[]): Record<string, string> {
  return Object.fromEntries(files.map(({ name, bytes }) => [name, checksumOf(state, bytes)]));
}

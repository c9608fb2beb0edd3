import { createHmac, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { fileNameProblem, type OutputFile, type Retiring } from '../core/data.ts';
import { codeOf } from '../core/errors.ts';
import type { Disk } from './disk.ts';
import { STATE_FOLDER, isGeneration } from './layout.ts';

export const STATE_FORMAT = 1;

/** What the application has yet to be told. */
export const DEBTS = ['nothing', 'if-running', 'notification', 'replacement'] as const;
export type Debt = (typeof DEBTS)[number];

export interface Generation {
  readonly name: string;
  readonly digest: string;
  readonly files: readonly string[];
  /** Where the chain and the CAs are, after RENAME. */
  readonly certFile: string;
  readonly caFile: string;
  readonly writtenAt: number;
  /** The version of each source that the files reflect; null for one that is absent. */
  readonly versions: Readonly<Record<string, string | null>>;
  readonly retiring: Retiring;
  /** The source whose tls.crt gave the leaf, if one in SOURCE did. */
  readonly leafSource?: string | null;
  readonly owed: Debt;
  /** A time since boot that is no earlier than the swap. */
  readonly swapTicks?: number;
}

export interface State {
  readonly format: typeof STATE_FORMAT;
  readonly key: string;
  /** During a swap there are two, oldest first. The link `..data` says which one holds. */
  readonly generations: readonly Generation[];
}

export const statePath = (dir: string): string => join(dir, STATE_FOLDER, 'state.json');
export const stagedStatePath = (dir: string): string => `${statePath(dir)}.tmp`;

const newState = (): State => ({ format: STATE_FORMAT, key: randomBytes(32).toString('hex'), generations: [] });

const isText = (value: unknown): value is string => typeof value === 'string';
const isTime = (value: unknown): boolean => typeof value === 'number' && Math.abs(value) < 1e15;
const isFileName = (value: unknown): boolean => isText(value) && !fileNameProblem(value);
const isTableOf = (table: unknown, test: (value: unknown) => boolean): boolean =>
  typeof table === 'object' && table !== null && Object.values(table).every(test);

function isValidGeneration(record: Generation): boolean {
  return (
    isGeneration(record.name) &&
    [record.digest, record.leafSource ?? ''].every(isText) &&
    [record.certFile, record.caFile].every(isFileName) &&
    record.files.every(isFileName) &&
    isTime(record.writtenAt) &&
    isTime(record.swapTicks ?? 0) &&
    isTableOf(record.versions, (version) => version === null || isText(version)) &&
    isTableOf(record.retiring, isTime) &&
    DEBTS.includes(record.owed)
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
      format === STATE_FORMAT && /^[\da-f]{64}$/.test(state.key) && state.generations.every(isValidGeneration);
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
  disk.syncFolder(join(dir, STATE_FOLDER));
}

/** Keyed, so that the digest of a weak password cannot be looked up or compared between pods. */
export function digestOf(state: State, files: readonly OutputFile[]): string {
  const hmac = createHmac('sha256', state.key);
  for (const { name, mode, bytes } of files.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    hmac.update(`${name}\0${mode}\0${bytes.length}\0`).update(bytes);
  }
  return hmac.digest('hex');
}

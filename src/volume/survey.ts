import { join } from 'node:path';
import { CA_FILE, CERT_FILE } from '../core/data.ts';
import type { Disk } from './disk.ts';
import { DATA_LINK, isGeneration } from './layout.ts';
import { digestOf, loadState, type Generation, type Loaded, type State } from './state.ts';

export type Survey = Loaded & {
  /** The whole set of files that the folder holds, if any. */
  readonly current?: Generation;
};

/** Describes files whose record is lost. Nobody knows whether the application was told, so it is told again. */
function adopt(disk: Disk, dir: string, name: string, state: State, now: number): Generation {
  const files = disk.list(join(dir, name)).map((file) => {
    const path = join(dir, name, file);
    return { name: file, mode: disk.modeOf(path) ?? 0, bytes: disk.read(path) };
  });
  return {
    name,
    digest: digestOf(state, files),
    files: files.map((file) => file.name),
    certFile: CERT_FILE,
    caFile: CA_FILE,
    writtenAt: now,
    versions: {},
    retiring: {},
    owed: 'notification',
  };
}

/** Works out what a folder holds, and changes nothing. */
export function survey(disk: Disk, dir: string, now: number): Survey {
  const loaded = loadState(disk, dir);
  const { generations } = loaded.state;
  const exists = (name: string): boolean => isGeneration(name) && disk.modeOf(join(dir, name)) !== undefined;
  const isWhole = ({ name, files }: Generation): boolean =>
    exists(name) && files.every((file) => disk.modeOf(join(dir, name, file)) !== undefined);

  const linked = disk.targetOf(join(dir, DATA_LINK));
  // A generation is recorded only once it is complete, so one without a link can safely be given its link.
  if (linked === undefined || !exists(linked)) return { ...loaded, current: generations.findLast(isWhole) };
  const record = generations.find(({ name }) => name === linked);
  return { ...loaded, current: record && isWhole(record) ? record : adopt(disk, dir, linked, loaded.state, now) };
}

import { CA_FILE, CERT_FILE, type OutputFile } from '../../lib/data.ts';
import { changeTimesAfter, type ClockReading } from './change-times.ts';
import type { Disk } from './disk.ts';
import {
  DATA_LINK,
  FOLDER_MODE,
  NEXT_LINK,
  addLinks,
  dropOtherLinks,
  hasAllLinks,
  isGeneration,
  makeFolders,
  newGeneration,
  pointTo,
  pointsTo,
  pathIn,
} from './layout.ts';
import { PROVEN_FILES_LOST, ledgerOf, type Ledger, type Revision } from './ledger.ts';
import {
  STATE_FORMAT,
  checksumOf,
  checksumsOf,
  digestOf,
  loadState,
  saveState,
  stagedStatePath,
  statePath,
  type State,
  type WantedFile,
} from './state-file.ts';
import { damagedFiles, isIntact, readFile, readFiles, survey, type FileNames, type Survey } from './survey.ts';

export type Description = Omit<Revision, 'name' | 'files'>;
export type Amendment = Partial<Omit<Description, 'digest' | 'writtenAt'>>;

/** One bundle's folder. Whichever step fails or is never reached, the files that can be opened are one whole set. */
export class Volume {
  readonly #disk: Disk;
  readonly #dir: string;
  readonly #found: Survey;
  readonly #state: State;
  #current?: Revision;
  /** The proven generation as the state file has it. A full disk can keep a passed trial out of that file. */
  #savedProven?: string;
  #damaged: readonly string[] = [];

  /** Only reads, so that the files in a read-only or full volume are still known. */
  constructor(disk: Disk, dir: string, now: number, names: FileNames = { certFile: CERT_FILE, caFile: CA_FILE }) {
    this.#disk = disk;
    this.#dir = dir;
    this.#found = survey(disk, dir, now, names);
    this.#state = this.#found.state;
    this.#current = this.#found.current;
    this.#savedProven = this.#current?.proven?.name;
    if (this.#current?.proven && !this.#current.rejected && !this.readProven())
      this.#current = { ...this.#current, proven: undefined, comparison: undefined, waiver: PROVEN_FILES_LOST };
    this.inspect();
  }

  get current(): Revision | undefined {
    return this.#current;
  }

  get ledger(): Ledger {
    return ledgerOf(this.#current);
  }

  /** The files that were missing or changed at the last inspection. */
  get damaged(): readonly string[] {
    return this.#damaged;
  }

  /** Whether an application that looked now would find the current files. It costs one system call. */
  get hasFiles(): boolean {
    return this.#current !== undefined && this.#damaged.length === 0 && pointsTo(this.#disk, this.#dir, this.#current);
  }

  /** Whether the links and the state file are as certferry left them. */
  get isInOrder(): boolean {
    if (!this.#current) return true;
    const { generations } = loadState(this.#disk, this.#dir).state;
    return (
      hasAllLinks(this.#disk, this.#dir, this.#current) && generations.some(({ name }) => name === this.#current?.name)
    );
  }

  /** What was wrong with the state file at the start, if anything. */
  get stateProblem(): string | undefined {
    const found = this.#found;
    const outcome = 'The files stay, and the application is notified once more';
    if (found.condition === 'newer') {
      return `${statePath(this.#dir)} has format ${found.format}, from a newer certferry; this one knows ${STATE_FORMAT} and sets it aside. ${outcome}`;
    }
    const lost = found.condition === 'damaged' || (found.condition === 'missing' && found.current);
    return lost ? `${statePath(this.#dir)} is ${found.condition}, and is made anew. ${outcome}` : undefined;
  }

  digest(files: readonly WantedFile[]): string {
    return digestOf(this.#state, files);
  }

  /** Stands in the state file for a text that may hold a secret. */
  checksum(text: string): string {
    return checksumOf(this.#state, text);
  }

  /** Nothing for a file that is missing or damaged. */
  read(name: string): Buffer | undefined {
    const current = this.#current;
    if (!current?.files.includes(name)) return undefined;
    const file = readFile(this.#disk, pathIn(this.#dir, current.name), name);
    return file && isIntact(this.#state, current, file) ? file.bytes : undefined;
  }

  /** Reads the current files, notes which of them are damaged, and gives what it found. */
  inspect(): OutputFile[] {
    const current = this.#current;
    if (!current) return [];
    const found = readFiles(this.#disk, this.#dir, current);
    this.#damaged = damagedFiles(this.#state, current, found);
    return found;
  }

  /** The files to go back to, unless any is damaged. */
  readProven(): OutputFile[] | undefined {
    const proven = this.#current?.proven;
    if (!proven) return undefined;
    const found = readFiles(this.#disk, this.#dir, proven);
    return damagedFiles(this.#state, proven, found).length === 0 ? found : undefined;
  }

  /** How the disk differs from the set that it should hold, if it does. */
  compare(wanted: readonly WantedFile[]): 'content' | 'modes' | undefined {
    const found = new Map(this.inspect().map((file) => [file.name, file]));
    const isThere = (file: WantedFile): boolean => {
      const bytes = found.get(file.name)?.bytes;
      return bytes !== undefined && ('bytes' in file ? bytes.equals(file.bytes) : bytes.length > 0);
    };
    if (this.#damaged.length > 0 || !wanted.every(isThere)) return 'content';
    return wanted.every(({ name, mode }) => found.get(name)?.mode === mode) ? undefined : 'modes';
  }

  /**
   * Finishes or undoes whatever was interrupted, and puts back links. It touches nothing that is in order, and so
   * wakes no watcher. `beforeRelinking` is called if what an application sees is about to change.
   */
  repair(beforeRelinking?: () => void): void {
    const [disk, dir, current] = [this.#disk, this.#dir, this.#current];
    const isNew = !current && disk.modeOf(dir) === undefined;
    makeFolders(disk, dir);
    if (isNew) return;
    disk.remove(stagedStatePath(dir));
    disk.remove(pathIn(dir, NEXT_LINK));
    if (this.#found.condition === 'newer') {
      const aside = `${statePath(dir)}.format-${this.#found.format}`;
      if (loadState(disk, dir).condition === 'newer') disk.rename(statePath(dir), aside);
    }
    if (!current) disk.remove(pathIn(dir, DATA_LINK));
    else if (this.#damaged.length === 0 && !hasAllLinks(disk, dir, current)) {
      beforeRelinking?.();
      addLinks(disk, dir, current.files, current.files);
      if (!pointsTo(disk, dir, current)) pointTo(disk, dir, current.name);
    }
    dropOtherLinks(disk, dir, current?.files ?? []);
    this.#discardUnused();

    const saved = loadState(disk, dir).state.generations.find(({ name }) => name === current?.name);
    const isSaved = current ? JSON.stringify(saved) === JSON.stringify(this.#current) : !this.stateProblem;
    if (isSaved) return;
    this.#save(this.#current);
    this.#discardUnused();
  }

  /**
   * Replaces the set of files.
   *
   * 1. Write the new generation, with its modes, and sync it.
   * 2. Record it, with its pending notification, beside the record of the old one.
   * 3. Link its new names. Until the next step those links lead nowhere.
   * 4. Point `..data` at it, by one rename.
   *
   * The caller then runs `tidy`, and discards the old generation once readers are done with it.
   */
  swap(files: readonly OutputFile[], description: Description, clock?: ClockReading): void {
    const [disk, dir] = [this.#disk, this.#dir];
    const checksums = checksumsOf(this.#state, files);
    const next: Revision = {
      ...description,
      ...changeTimesAfter(this.#current, checksums, clock),
      name: newGeneration(description.writtenAt),
      files: files.map(({ name }) => name),
      checksums,
    };
    try {
      makeFolders(disk, dir);
      disk.makeFolder(pathIn(dir, next.name), FOLDER_MODE);
      for (const { name, bytes, mode } of files) disk.write(pathIn(dir, next.name, name), bytes, mode);
      disk.syncFolder(pathIn(dir, next.name));
      this.#save(this.#current, next);
      addLinks(disk, dir, next.files, this.#current?.files ?? []);
      pointTo(disk, dir, next.name);
    } catch (error) {
      this.#abandon(next.name);
      throw error;
    }
    [this.#current, this.#savedProven, this.#damaged] = [next, next.proven?.name, []];
  }

  /** Makes the last swap durable, removes the links of files that it dropped, and wakes those who watch the old files. */
  tidy(previous?: Revision): void {
    dropOtherLinks(this.#disk, this.#dir, this.#current?.files ?? []);
    this.#disk.syncFolder(this.#dir);
    // A watch on tls.crt follows the links to the old file, and would hear nothing until that is removed.
    for (const name of previous?.files ?? []) this.#disk.touch(pathIn(this.#dir, previous?.name ?? '', name));
  }

  /** Amends the record of the current files. The change holds in memory even if it cannot be saved. */
  amend(change: Amendment): void {
    if (!this.#current) return;
    this.#current = { ...this.#current, ...change };
    this.#save(this.#current);
  }

  /** Removes a generation, unless it is the current or the proven one. */
  discard(generation: string): void {
    const inUse = [this.#current?.name, this.#current?.proven?.name, this.#savedProven];
    if (!inUse.includes(generation)) this.#disk.remove(pathIn(this.#dir, generation));
  }

  #discardUnused(): void {
    const linked = this.#disk.targetOf(pathIn(this.#dir, DATA_LINK));
    for (const name of this.#disk.list(this.#dir)) if (isGeneration(name) && name !== linked) this.discard(name);
  }

  /** `next` is the record of a generation that is about to be swapped in. */
  #save(current: Revision | undefined, next?: Revision): void {
    const generations = [current, next].filter((record) => record !== undefined);
    saveState(this.#disk, this.#dir, { ...this.#state, generations });
    this.#savedProven = current?.proven?.name;
  }

  #abandon(generation: string): void {
    try {
      this.discard(generation);
      dropOtherLinks(this.#disk, this.#dir, this.#current?.files ?? []);
    } catch {
      // The first error is the one to report, and the next repair clears what is left.
    }
  }
}

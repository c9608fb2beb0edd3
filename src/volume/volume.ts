import { join } from 'node:path';
import type { OutputFile } from '../core/data.ts';
import { Fault, quote } from '../core/errors.ts';
import type { Disk } from './disk.ts';
import {
  DATA_LINK,
  FOLDER_MODE,
  NEXT_LINK,
  isGeneration,
  linkTarget,
  makeFolders,
  newGeneration,
  ownLinks,
  pointTo,
} from './layout.ts';
import { STATE_FORMAT, digestOf, saveState, stagedStatePath, statePath, type Generation, type State } from './state.ts';
import { survey, type Survey } from './survey.ts';

export type Description = Omit<Generation, 'name' | 'files'>;

/** One bundle's folder. Whichever step fails or is never reached, the files that can be opened are one whole set. */
export class Volume {
  readonly #disk: Disk;
  readonly #dir: string;
  readonly #found: Survey;
  readonly #state: State;
  #current?: Generation;

  /** Only reads, so that the files in a read-only or full volume are still known. */
  constructor(disk: Disk, dir: string, now: number) {
    this.#disk = disk;
    this.#dir = dir;
    this.#found = survey(disk, dir, now);
    this.#state = this.#found.state;
    this.#current = this.#found.current;
  }

  get current(): Generation | undefined {
    return this.#current;
  }

  /** Whether an application that looked now would find the current files. */
  get hasFiles(): boolean {
    return this.#current !== undefined && this.#disk.targetOf(join(this.#dir, DATA_LINK)) === this.#current.name;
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

  digest(files: readonly OutputFile[]): string {
    return digestOf(this.#state, files);
  }

  read(name: string): Buffer | undefined {
    return this.#current?.files.includes(name) ? this.#disk.read(join(this.#dir, this.#current.name, name)) : undefined;
  }

  /** Finishes or undoes whatever was interrupted. It touches nothing that is in order, and so wakes no watcher. */
  repair(): void {
    const [disk, dir, current] = [this.#disk, this.#dir, this.#current];
    makeFolders(disk, dir);
    disk.remove(stagedStatePath(dir));
    disk.remove(join(dir, NEXT_LINK));
    this.#addLinks(current?.files ?? []);
    if (!current) disk.remove(join(dir, DATA_LINK));
    else if (!this.hasFiles) pointTo(disk, dir, current.name);
    this.#dropStaleLinks();
    for (const name of disk.list(dir)) if (isGeneration(name)) this.discard(name);

    if (this.#found.condition === 'newer') {
      const aside = `${statePath(dir)}.format-${this.#found.format}`;
      if (disk.modeOf(aside) === undefined) disk.rename(statePath(dir), aside);
    }
    if (current ? !this.#state.generations.includes(current) : this.stateProblem) this.#save(current);
  }

  /**
   * Replaces the set of files.
   *
   * 1. Write the new generation, with its modes, and sync it.
   * 2. Record it, with the notification that it owes, beside the record of the old one.
   * 3. Link its new names. Until the next step those links lead nowhere.
   * 4. Point `..data` at it, by one rename.
   *
   * The caller then runs `tidy`, and discards the old generation once readers are done with it.
   */
  swap(files: readonly OutputFile[], description: Description): void {
    const [disk, dir] = [this.#disk, this.#dir];
    const next: Generation = {
      ...description,
      name: newGeneration(description.writtenAt),
      files: files.map(({ name }) => name),
    };
    try {
      makeFolders(disk, dir);
      disk.makeFolder(join(dir, next.name), FOLDER_MODE);
      for (const { name, bytes, mode } of files) disk.write(join(dir, next.name, name), bytes, mode);
      disk.syncFolder(join(dir, next.name));
      this.#save(this.#current, next);
      this.#addLinks(next.files);
      pointTo(disk, dir, next.name);
    } catch (error) {
      this.#abandon(next.name);
      throw error;
    }
    this.#current = next;
  }

  /** Makes the last swap durable, and removes the links of files that it dropped. */
  tidy(): void {
    this.#dropStaleLinks();
    this.#disk.syncFolder(this.#dir);
  }

  /** Amends the record of the current files. The change holds in memory even if it cannot be saved. */
  amend(change: Partial<Omit<Description, 'digest' | 'writtenAt'>>): void {
    if (!this.#current) return;
    this.#current = { ...this.#current, ...change };
    this.#save(this.#current);
  }

  discard(generation: string): void {
    if (generation !== this.#current?.name) this.#disk.remove(join(this.#dir, generation));
  }

  #save(...generations: (Generation | undefined)[]): void {
    saveState(this.#disk, this.#dir, {
      ...this.#state,
      generations: generations.filter((record) => record !== undefined),
    });
  }

  #addLinks(names: readonly string[]): void {
    for (const name of names) {
      const path = join(this.#dir, name);
      if (this.#disk.targetOf(path) === linkTarget(name)) continue;
      if (this.#disk.modeOf(path) !== undefined) {
        throw new Fault(
          'failed',
          `${quote(name)} is in the way, and certferry did not write it. Remove it, or use RENAME`,
        );
      }
      this.#disk.link(linkTarget(name), path);
    }
  }

  #dropStaleLinks(): void {
    const wanted = new Set(this.#current?.files);
    for (const name of ownLinks(this.#disk, this.#dir)) if (!wanted.has(name)) this.#disk.remove(join(this.#dir, name));
  }

  #abandon(generation: string): void {
    try {
      this.discard(generation);
      this.#dropStaleLinks();
    } catch {
      // The first error is the one to report, and the next repair clears what is left.
    }
  }
}

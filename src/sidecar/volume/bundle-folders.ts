// The folders of all the bundles in a volume: finding them, and removing those that are no longer wanted.
import { join } from 'node:path';
import { Backoff } from '../../lib/backoff.ts';
import type { Cancel } from '../../lib/clock.ts';
import { ErrorLatch } from '../../lib/error-latch.ts';
import { isBug, reportBug } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';
import type { Disk } from './disk.ts';
import { ASIDE, DATA_LINK, NEXT_LINK, STATE_FOLDER, asidePath, isGeneration, ownLinks, volumeFault } from './layout.ts';
import { statePath } from './state-file.ts';
import { Volume } from './volume.ts';

/** The bundles that have a folder under `root`. The state folder is what marks one as certferry's. */
export function bundlesIn(disk: Disk, root: string): string[] {
  const isBundle = (name: string): boolean => {
    try {
      return disk.targetOf(join(root, name)) === undefined && disk.modeOf(join(root, name, STATE_FOLDER)) !== undefined;
    } catch {
      // A folder that this user cannot enter is somebody else's.
      return false;
    }
  };
  return disk.list(root).filter((name) => !name.startsWith('..') && isBundle(name));
}

/** Whether an earlier process has written any bundle here. */
export function someBundleHasFiles(disk: Disk, root: string): boolean {
  try {
    return bundlesIn(disk, root).some((name) => disk.targetOf(join(root, name, DATA_LINK)) !== undefined);
  } catch {
    // The first write says what is wrong with the volume.
    return false;
  }
}

/** Reads every file, since a damaged one does not count. */
export function allBundlesHaveFiles(disk: Disk, root: string, isExempt?: (name: string) => boolean): boolean {
  const hasFiles = (name: string): boolean => new Volume(disk, join(root, name), 0).hasFiles;
  const names = bundlesIn(disk, root);
  return names.some(hasFiles) && names.every((name) => isExempt?.(name) || hasFiles(name));
}

/**
 * Removes a bundle's folder, but no file that somebody else put there.
 *
 * 1. Drop the record, so that no repair can bring back half a generation.
 * 2. Remove `..data`: all the files vanish at once.
 * 3. Remove the generations and the links.
 * 4. Remove the state folder last, so that an interrupted removal is found and finished.
 */
export function removeBundle(disk: Disk, dir: string): void {
  disk.remove(statePath(dir));
  disk.remove(join(dir, DATA_LINK));
  for (const name of [NEXT_LINK, ...disk.list(dir).filter(isGeneration), ...ownLinks(disk, dir)])
    disk.remove(join(dir, name));
  if (disk.list(dir).some((name) => name !== STATE_FOLDER)) {
    disk.remove(join(dir, STATE_FOLDER));
  } else {
    disk.rename(dir, asidePath(dir));
    disk.remove(asidePath(dir));
  }
}

export function clearAside(disk: Disk, root: string): void {
  for (const name of disk.list(root)) if (name.startsWith(ASIDE)) disk.remove(join(root, name));
}

/** Wraps the removal of one bundle. It must call `remove`. */
export type AroundRemoval = (name: string, remove: () => void) => void;

/** Removes bundles that are no longer wanted. It goes by the folders, so it also finds one that left while certferry was down. */
export class Sweeper {
  readonly #root: string;
  readonly #dependencies: Runtime & { readonly disk: Disk };
  readonly #failure: ErrorLatch;
  readonly #retries: Backoff;
  #cancelRetry?: Cancel;

  constructor(root: string, dependencies: Runtime & { readonly disk: Disk }) {
    this.#root = root;
    this.#dependencies = dependencies;
    this.#failure = new ErrorLatch((message) => dependencies.log.error({}, message));
    this.#retries = new Backoff(500, 15_000, dependencies.random);
  }

  /** Why a folder that should have gone is still there. */
  get failure(): string | undefined {
    return this.#failure.message;
  }

  /** Retries until it succeeds or is called again. Each try asks `wanted` again. */
  keepOnly(wanted: Pick<ReadonlySet<string>, 'has'>, around: AroundRemoval = (_, remove) => remove()): void {
    const { disk, clock, log } = this.#dependencies;
    const errors: unknown[] = [];
    const attempt = (step: () => void): void => {
      try {
        step();
      } catch (error) {
        errors.push(error);
      }
    };
    const remove = (name: string): void => {
      around(name, () => removeBundle(disk, join(this.#root, name)));
      log.info({ bundle: name }, 'removed the bundle and its files');
    };
    this.stop();
    attempt(() => clearAside(disk, this.#root));
    attempt(() => {
      // One folder that cannot be removed does not stop the removal of the others.
      for (const name of bundlesIn(disk, this.#root)) if (!wanted.has(name)) attempt(() => remove(name));
    });
    if (errors.length === 0) {
      if (this.#failure.clear()) this.#retries.reset();
      return;
    }
    const [error] = errors;
    this.#failure.raise((isBug(error) ? reportBug(error, log) : volumeFault(this.#root, error)).message);
    this.#cancelRetry = clock.after(this.#retries.next(), () => this.keepOnly(wanted, around));
  }

  stop(): void {
    this.#cancelRetry?.();
  }
}

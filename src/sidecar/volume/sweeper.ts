import { join } from 'node:path';
import { Backoff } from '../../lib/backoff.ts';
import type { Cancel } from '../../lib/clock.ts';
import { ErrorLatch } from '../../lib/error-latch.ts';
import { isBug, reportBug } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { bundlesIn } from './bundle-folders.ts';
import type { Disk } from './disk.ts';
import { volumeFault } from './layout.ts';
import { clearAside, removeBundle } from './removal.ts';

/** Is handed each removal, and must carry it out. */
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

  /** It tries until it succeeds or is called again, and asks `wanted` anew each time. */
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
      // A folder that cannot be removed keeps no other.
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

import { join } from 'node:path';
import type { Warning } from '../../api/conditions.ts';
import { hasNotifier } from '../../config/spec.ts';
import { ErrorLatch } from '../../lib/error-latch.ts';
import { explain, isBug, reportBug } from '../../lib/errors.ts';
import { isAnotherPod, type PodIdentity } from '../../lib/pod-identity.ts';
import type { Notifier } from '../notify/notifier.ts';
import type { ReconcileContext } from '../reconcile/dependencies.ts';
import { DATA_LINK } from '../volume/layout.ts';
import { isDiscoveredName } from './bundle-names.ts';
import type { DiscoverySettings } from './scope.ts';

/** In DIR, for as long as the application has yet to hear of a removal. It names the pod. */
const RECORD = '..removal-pending';

/** Tells the application that folders have gone. A bundle records its own pending notification, but these have no folder left. */
export class RemovalNotification {
  readonly #settings: DiscoverySettings;
  readonly #context: ReconcileContext;
  readonly #path: string;
  readonly #failure: ErrorLatch;
  #delivery?: AbortController;

  constructor(settings: DiscoverySettings, context: ReconcileContext) {
    this.#settings = settings;
    this.#context = context;
    this.#path = join(settings.dir, RECORD);
    this.#failure = new ErrorLatch((message) => context.dependencies.log.warn({ reason: 'RemovalPending' }, message));
    if (context.mode === 'run' && this.#wasLeftPending()) this.#deliver();
  }

  get problems(): Warning[] {
    const message = this.#failure.message ?? 'a folder was removed, and the application has not been told yet';
    return this.#delivery ? [{ reason: 'RemovalPending', message }] : [];
  }

  /** Records the notification, removes the folder, and delivers. In that order, no crash can lose it. */
  around(name: string, remove: () => void): void {
    const { disk, pod } = this.#context.dependencies;
    const { dir, defaults } = this.#settings;
    const hasFiles = (): boolean => disk.targetOf(join(dir, name, DATA_LINK)) !== undefined;
    if (!hasNotifier(defaults) || !isDiscoveredName(name) || !hasFiles()) return remove();
    this.#onDisk(() => {
      if (disk.modeOf(this.#path) !== undefined) return;
      disk.write(this.#path, Buffer.from(JSON.stringify(pod)), 0o600);
      disk.syncFolder(dir);
    });
    try {
      remove();
    } finally {
      if (!hasFiles()) this.#deliver();
    }
  }

  stop(): void {
    this.#delivery?.abort();
  }

  /** It takes the place of a delivery under way, and shares a try with the bundles that wait for the same target. */
  #deliver(): void {
    if (this.#context.mode !== 'run') return;
    this.stop();
    this.#delivery = new AbortController();
    this.#run(this.#delivery.signal).catch((error: unknown) =>
      this.#failure.raise(reportBug(error, this.#context.dependencies.log).message),
    );
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { disk, notifiersFor } = this.#context.dependencies;
    const notifiers = await notifiersFor(this.#settings.defaults);
    await Promise.all(notifiers.map((notifier) => this.#notify(notifier, signal)));
    if (signal.aborted) return;
    this.#delivery = undefined;
    this.#failure.clear();
    this.#onDisk(() => disk.remove(this.#path));
  }

  async #notify(notifier: Notifier, signal: AbortSignal): Promise<void> {
    const { notifyQueue, dependencies } = this.#context;
    const onFailure = (error: unknown): void => {
      const cause = isBug(error) ? reportBug(error, dependencies.log) : error;
      this.#failure.raise(`a folder was removed; ${notifier.target}: ${explain(cause)}`);
    };
    const change = { swapTicks: dependencies.ticksSinceBoot() };
    const delay = this.#settings.defaults.splay * dependencies.random();
    const delivery = await notifyQueue.deliver({ notifier, change, delay, signal, onFailure });
    if (delivery) await notifyQueue.confirm({ notifier, receipt: delivery.receipt, signal, onFailure });
  }

  #wasLeftPending(): boolean {
    const { disk, pod } = this.#context.dependencies;
    try {
      if (disk.modeOf(this.#path) === undefined) return false;
      if (!isAnotherPod(JSON.parse(disk.read(this.#path).toString()) as PodIdentity, pod)) return true;
    } catch {
      // It was cut short, or DIR cannot be read. One notification too many does no harm.
      return true;
    }
    // The volume has outlived its pod. With ROLLOUT, each new pod would otherwise start the next rollout.
    this.#onDisk(() => disk.remove(this.#path));
    return false;
  }

  /** On a full volume, the removal is what makes room, so it goes ahead. */
  #onDisk(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.#context.dependencies.log.error({}, `cannot update ${this.#path}: ${explain(error)}`);
    }
  }
}

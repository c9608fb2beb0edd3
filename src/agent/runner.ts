import { Backoff } from '../core/backoff.ts';
import { at, isoTime, type Cancel } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import { hasNotifier, sourcesOf, type BundleSpec } from '../core/spec.ts';
import type { BundleStatus } from '../core/status.ts';
import type { Couriers } from '../notify/courier.ts';
import { stickyWarning, volumeFault } from '../volume/layout.ts';
import type { Debt } from '../volume/state.ts';
import { Volume } from '../volume/volume.ts';
import { Complaint } from './complaint.ts';
import { Delivery } from './delivery.ts';
import { watchExpiry } from './expiry.ts';
import { readingsOf, type Feed, type Feeds, type Subscription } from './feeds.ts';
import { describeHoldings, leafIn } from './holdings.ts';
import { Planner } from './planner.ts';
import { Publisher } from './publisher.ts';
import type { World } from './world.ts';

export interface Crew {
  readonly world: World;
  readonly feeds: Feeds;
  /** Absent under `init`, which notifies nobody. */
  readonly couriers?: Couriers;
  readonly onProgress: () => void;
}

/** Keeps one bundle current. It is level-triggered: every event only says "look again". */
export class BundleRunner {
  readonly #crew: Crew;
  readonly #log: Log;
  readonly #sinceStartUp: boolean;
  readonly #delivery?: Delivery;
  readonly #planner: Planner;
  readonly #volumeError: Complaint;
  readonly #retries: Backoff;
  readonly #timers = new Map<'plan' | 'swap' | 'retry' | 'expiry', Cancel>();
  #spec: BundleSpec;
  #subscriptions: Subscription[] = [];
  #folder?: { readonly volume: Volume; readonly publisher: Publisher };
  #announced?: { readonly generation: string; readonly spec: BundleSpec };
  #needsRepair = true;
  #dirty = false;
  #busy = false;
  #upToDate = false;
  #stopped = false;
  #swaps = 0;

  /** `sinceStartUp` is false for a bundle that an edit adds while the application runs. */
  constructor(spec: BundleSpec, crew: Crew, sinceStartUp: boolean) {
    const log = (this.#log = crew.world.log.child({ bundle: spec.name }));
    this.#spec = spec;
    this.#crew = crew;
    this.#sinceStartUp = sinceStartUp;
    this.#delivery = crew.couriers && new Delivery(crew.world, crew.couriers, log);
    this.#retries = new Backoff(500, 15_000, crew.world.random);
    this.#volumeError = new Complaint((message) => log.error({}, message));
    this.#planner = new Planner(crew.world.clock, log);
    this.configure(spec);
  }

  get spec(): BundleSpec {
    return this.#spec;
  }

  get hasFiles(): boolean {
    return this.#folder?.volume.hasFiles ?? false;
  }

  /** The volume reflects the newest values that were read. */
  get upToDate(): boolean {
    return this.#upToDate;
  }

  get error(): string | undefined {
    return (
      this.#volumeError.message ??
      this.#planner.refusal ??
      this.#feeds.find(({ error }) => error)?.error ??
      this.#delivery?.error
    );
  }

  configure(spec: BundleSpec): void {
    const old = this.#subscriptions;
    const listener = (event: string): void => (event === 'changed' ? this.#lookAgain() : this.#crew.onProgress());
    this.#spec = spec;
    // The new ones first, so that a source that stays is not fetched again.
    this.#subscriptions = sourcesOf(spec).map((reference) => this.#crew.feeds.subscribe(reference, spec, listener));
    for (const { end } of old) end();
    this.#lookAgain();
  }

  stop(): void {
    this.#stopped = true;
    for (const { end } of this.#subscriptions) end();
    for (const cancel of this.#timers.values()) cancel();
    this.#delivery?.stop();
    this.#folder?.publisher.stop();
  }

  status(): BundleStatus {
    const volume = this.hasFiles ? this.#folder?.volume : undefined;
    const current = volume?.current;
    const taken =
      current !== undefined && this.#announced?.generation === current.name && (this.#delivery?.taken ?? false);
    return {
      name: this.#spec.name,
      required: this.#spec.required,
      stage: current ? (this.#delivery?.stage ?? 'written') : 'waiting',
      taken,
      settled: taken && this.#upToDate,
      error: this.error ?? null,
      writtenAt: current ? isoTime(current.writtenAt) : null,
      files: current?.files ?? [],
      certificates: volume ? describeHoldings(volume) : [],
      sources: this.#feeds.map((feed) => ({ ...feed.status(), appliedVersion: current?.versions[feed.label] ?? null })),
      swaps: this.#swaps,
      refusals: this.#planner.refusals,
      notifications: this.#delivery?.counts ?? [],
    };
  }

  get #feeds(): Feed[] {
    return this.#subscriptions.map(({ feed }) => feed);
  }

  #lookAgain = (): void => {
    [this.#dirty, this.#upToDate] = [true, false];
    if (!this.#busy) void this.#work();
  };

  async #work(): Promise<void> {
    this.#busy = true;
    while (this.#dirty && !this.#stopped) {
      this.#dirty = false;
      try {
        await this.#reconcile();
      } catch (error) {
        this.#onVolumeError(error);
      }
    }
    this.#busy = false;
    this.#crew.onProgress();
  }

  async #reconcile(): Promise<void> {
    const { clock } = this.#crew.world;
    const { volume, publisher } = this.#openFolder();
    const spec = this.#spec;
    const isWithdrawn = (): boolean => this.#stopped || this.#spec !== spec;
    const readings = readingsOf(this.#feeds);
    if (!readings) return;

    const { wanted, lookAgainAt } = await this.#planner.decide({ spec, readings }, volume, isWithdrawn);
    if (isWithdrawn()) return;
    this.#setTimer('plan', lookAgainAt === undefined ? undefined : at(clock, lookAgainAt, this.#lookAgain));
    if (!wanted) return;

    const publication = await publisher.publish(wanted, this.#debtFor(volume), isWithdrawn);
    if (publication.result === 'too-soon')
      return this.#setTimer('swap', clock.after(publication.wait, this.#lookAgain));
    if (publication.result === 'withdrawn' || this.#stopped) return;
    this.#upToDate = !this.#dirty && !this.#planner.refusal;
    if (!this.#needsRepair && this.#volumeError.clear()) this.#retries.reset();
    if (publication.result === 'unchanged') return;
    this.#swaps++;
    this.#log.info({ files: volume.current?.files, versions: wanted.versions }, 'wrote a new set of files');
    this.#announce(volume);
  }

  #openFolder(): { volume: Volume; publisher: Publisher } {
    const { world } = this.#crew;
    if (!this.#folder) {
      const volume = new Volume(world.disk, this.#spec.dir, world.clock.now());
      this.#folder = { volume, publisher: new Publisher(volume, world, (error) => this.#onVolumeError(error)) };
      if (volume.stateProblem) this.#log.error({}, volume.stateProblem);
      const warning = stickyWarning(world.disk, this.#spec.dir);
      if (warning) this.#log.warn({}, warning);
    }
    try {
      if (this.#needsRepair) this.#folder.volume.repair();
      this.#needsRepair = false;
    } finally {
      this.#announce(this.#folder.volume);
    }
    return this.#folder;
  }

  #debtFor(volume: Volume): Debt {
    const first = !volume.current && this.#sinceStartUp;
    // `init` runs before the application. If it changes files that were there, the sidecar delivers that later.
    if (!this.#delivery) return first ? 'nothing' : 'notification';
    if (!hasNotifier(this.#spec)) return 'nothing';
    return first ? 'if-running' : 'notification';
  }

  /** Starts what follows from the files in the volume, once for each set and each version of the settings. */
  #announce(volume: Volume): void {
    const [generation, spec] = [volume.current, this.#spec];
    if (!this.#delivery || !generation || !volume.hasFiles) return;
    if (this.#announced?.generation === generation.name && this.#announced.spec === spec) return;
    this.#announced = { generation: generation.name, spec };
    const leaf = leafIn(volume);
    this.#setTimer('expiry', leaf && watchExpiry(leaf, this.#crew.world.clock, this.#log));
    const record = (change: Parameters<Volume['amend']>[0]): void => {
      try {
        // A newer set may have been swapped in since, and its debt is its own.
        if (volume.current?.name === generation.name) volume.amend(change);
      } catch (error) {
        this.#onVolumeError(error);
      }
    };
    this.#delivery.start({ spec, generation, leaf: leaf?.raw, record });
  }

  #onVolumeError(error: unknown): void {
    if (this.#stopped) return;
    this.#needsRepair = true;
    this.#volumeError.raise(volumeFault(this.#spec.dir, error).message);
    this.#setTimer('retry', this.#crew.world.clock.after(this.#retries.next(), this.#lookAgain));
  }

  #setTimer(name: 'plan' | 'swap' | 'retry' | 'expiry', cancel: Cancel | undefined): void {
    this.#timers.get(name)?.();
    this.#timers.set(name, cancel ?? (() => undefined));
  }
}

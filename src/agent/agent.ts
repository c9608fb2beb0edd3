import { isDeepStrictEqual } from 'node:util';
import type { Options } from '../config/options.ts';
import { explain } from '../core/errors.ts';
import type { BundleSpec } from '../core/spec.ts';
import { STATUS_SCHEMA, type Status } from '../core/status.ts';
import { Couriers } from '../notify/courier.ts';
import { allBundlesHaveFiles } from '../volume/bundles.ts';
import { Complaint } from './complaint.ts';
import { specsIn, type ConfigFile } from './config-file.ts';
import { Feeds, type Subscription } from './feeds.ts';
import { BundleRunner, type Crew } from './runner.ts';
import { Sweeper } from './sweeper.ts';
import type { World } from './world.ts';

// Longer than every deadline and back-off within a round, added up.
const ROUND_ALLOWANCE = 10 * 60_000;

export interface AgentHooks {
  readonly notifies: boolean;
  readonly onProgress?: () => void;
  /** The config file is wrong and there is neither an earlier one nor its files to keep. */
  readonly onWrongSettings: (error: unknown) => void;
}

/** Joins the stages: a runner for each bundle, kept in step with the settings. */
export class Agent {
  readonly #options: Options;
  readonly #hooks: AgentHooks;
  readonly #crew: Crew;
  readonly #runners = new Map<string, BundleRunner>();
  readonly #configError: Complaint;
  readonly #sweeper: Sweeper;
  #config?: Subscription;
  #loading = Promise.resolve();
  #configured = false;
  #stopped = false;

  constructor(options: Options, world: World, hooks: AgentHooks) {
    this.#options = options;
    this.#hooks = hooks;
    const couriers = hooks.notifies ? new Couriers(world) : undefined;
    this.#crew = { world, feeds: new Feeds(world), couriers, onProgress: () => hooks.onProgress?.() };
    this.#configError = new Complaint((message) => world.log.error({}, message));
    this.#sweeper = new Sweeper(options.dir, world);
  }

  start(): void {
    const { bundles } = this.#options;
    if (bundles.kind === 'fixed') return this.#apply([bundles.spec]);
    this.#config = this.#crew.feeds.subscribe(bundles.reference, {}, (event) => {
      if (event === 'changed') this.#loading = this.#loading.then(() => this.#load(bundles));
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#config?.end();
    this.#sweeper.stop();
    for (const runner of this.#runners.values()) runner.stop();
  }

  /** Reads every source again now. */
  refresh(): void {
    for (const feed of this.#crew.feeds.all) feed.refresh();
  }

  /** Nothing until the bundles are known. */
  get runners(): BundleRunner[] | undefined {
    return this.#configured ? [...this.#runners.values()] : undefined;
  }

  get configError(): string | undefined {
    return this.#configError.message ?? this.#config?.feed.error;
  }

  get ready(): boolean {
    // From the end, since bundles fill in order and each look at a filled one is a system call.
    return this.runners?.toReversed().every((runner) => !runner.spec.required || runner.hasFiles) ?? this.#isResuming;
  }

  /** A sidecar that restarts over its files must not take its pod out of service for want of a usable config. */
  get #isResuming(): boolean {
    return this.#hooks.notifies && allBundlesHaveFiles(this.#crew.world.disk, this.#options.dir);
  }

  /** False when a source's loop has stopped turning, which is the one fault that only a restart cures. */
  get healthy(): boolean {
    const longest = Math.max(this.#options.resyncInterval, this.#options.pollInterval) * 1.1 + ROUND_ALLOWANCE;
    return this.#crew.feeds.all.every((feed) => feed.roundAge < longest);
  }

  status(): Status {
    const config = this.#config ? { ...this.#config.feed.status(), error: this.configError ?? null } : null;
    return {
      schema: STATUS_SCHEMA,
      ready: this.ready,
      config,
      bundles: this.runners?.map((runner) => runner.status()) ?? [],
    };
  }

  async #load(config: ConfigFile): Promise<void> {
    const reading = this.#config?.feed.reading;
    if (!reading) return;
    let specs: BundleSpec[];
    try {
      specs = await specsIn(config, reading);
    } catch (error) {
      // A ConfigMap may be created after the pod, as a Secret may.
      const mayAppear = reading.state === 'absent' && config.reference.origin.kind === 'configmap';
      if (!this.#configured && !mayAppear && !this.#isResuming) this.#hooks.onWrongSettings(error);
      else this.#configError.raise(`${explain(error)}${this.#configured ? ' (the last good config stays)' : ''}`);
      return;
    }
    if (this.#stopped) return;
    this.#configError.clear();
    this.#crew.world.log.info({ bundles: specs.length }, 'loaded the config');
    this.#apply(specs);
    this.#sweeper.keepOnly(new Set(this.#runners.keys()));
  }

  #apply(specs: readonly BundleSpec[]): void {
    for (const spec of specs) {
      const runner = this.#runners.get(spec.name);
      if (!runner) this.#runners.set(spec.name, new BundleRunner(spec, this.#crew, !this.#configured));
      else if (!isDeepStrictEqual(spec, runner.spec)) runner.configure(spec);
    }
    const wanted = new Set(specs.map(({ name }) => name));
    for (const [name, runner] of this.#runners) {
      if (wanted.has(name)) continue;
      runner.stop();
      this.#runners.delete(name);
    }
    this.#configured = true;
    this.#crew.onProgress();
  }
}

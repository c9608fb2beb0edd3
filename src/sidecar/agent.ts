import { isDeepStrictEqual } from 'node:util';
import { version } from '../../package.json';
import { pending, type StepResult, type Warning } from '../api/conditions.ts';
import { STATUS_SCHEMA, type LazyStatus, type ListenerStatus } from '../api/status-schema.ts';
import type { DiscoveryOptions } from '../config/discovery-options.ts';
import type { Options } from '../config/options.ts';
import type { BundleSettings, BundleSpec } from '../config/spec.ts';
import { every, onClockJump, type Cancel } from '../lib/clock.ts';
import { BundleListWatcher } from './bundle-list.ts';
import type { Discovery } from './discovery/discovery.ts';
import { NotifyQueue } from './notify/queue.ts';
import type { Dependencies, Mode, ReconcileContext } from './reconcile/dependencies.ts';
import { Reconciler } from './reconcile/loop.ts';
import { SourceRegistry } from './sources/registry.ts';
import { PodBundles } from './verify/pod-bundles.ts';
import { PortWatcher, autoOutsidePod } from './verify/pod-listeners.ts';
import { PodVerifier, isVerified } from './verify/pod-verifier.ts';
import { Sweeper, allBundlesHaveFiles, someBundleHasFiles } from './volume/bundle-folders.ts';
import { clockReader } from './volume/change-times.ts';
import { WorkQueue } from './work-queue.ts';

/** Longer than every deadline and back-off within one attempt to read a source, added up. */
const ROUND_ALLOWANCE = 10 * 60_000;

export interface AgentHooks {
  readonly mode: Mode;
  readonly onProgress?: () => void;
  /** The list of bundles is wrong, and there is neither an earlier one nor its files to keep. */
  readonly onWrongSettings: (error: Error) => void;
}

/** The process: a reconciler for each bundle, kept in step with the settings. */
export class Agent {
  readonly #options: Options;
  readonly #context: ReconcileContext & { readonly workQueue: WorkQueue };
  readonly #sources: SourceRegistry;
  /** The bundles that have a name in the settings. */
  readonly #named = new Map<string, Reconciler>();
  readonly #podBundles = new PodBundles(this.#named);
  readonly #hooks: AgentHooks;
  readonly #list: BundleListWatcher;
  readonly #sweeper: Sweeper;
  readonly #portWatcher: PortWatcher;
  #discovery?: Discovery;
  #timers: Cancel[] = [];
  #isConfigured = false;
  #foundFiles = false;
  #wasReady = false;
  #wasFoundResuming?: boolean;
  #isRefreshDue = false;
  #isStopped = false;

  constructor(options: Options, dependencies: Dependencies, hooks: AgentHooks) {
    this.#options = options;
    this.#hooks = hooks;
    const workQueue = new WorkQueue(dependencies.clock);
    this.#sources = new SourceRegistry(dependencies.openSource, dependencies);
    const verifier = new PodVerifier(dependencies, () => [...this.#named.values()], hooks.mode !== 'follow');
    this.#context = {
      mode: hooks.mode,
      dependencies,
      forceFile: options.forceFile,
      sources: this.#sources,
      workQueue,
      notifyQueue: new NotifyQueue(dependencies, () => workQueue.busy),
      suspects: new Set(),
      verifier,
      otherCas: (spec) => this.#podBundles.otherCas(spec),
      podBundles: () => this.#podBundles.withFiles(),
      isServed: (spec, leaf) => verifier.isServed(spec, leaf),
      readClock: clockReader(() => dependencies.clock.now(), dependencies.ticksSinceBoot),
      settingsState: () => this.#settingsState,
      wasReady: () => this.#wasReady,
      onProgress: () => hooks.onProgress?.(),
    };
    this.#sweeper = new Sweeper(options.dir, dependencies);
    this.#portWatcher = new PortWatcher(verifier.listeners, dependencies.clock, () => this.#onPortsChanged());
    this.#list = new BundleListWatcher(dependencies, {
      onBundles: (specs) => this.#apply(specs),
      onState: () => this.#observeSources(),
      onWrongSettings: (error) => {
        // Variables do not change, so only a config file is worth waiting for.
        if (options.bundles.kind === 'file' && this.#isResuming) return false;
        hooks.onWrongSettings(error);
        return true;
      },
    });
  }

  start(): void {
    const { clock, disk } = this.#context.dependencies;
    // Now, since the files may be gone by the time that a usable config arrives.
    this.#foundFiles = this.#options.bundles.kind !== 'fixed' && someBundleHasFiles(disk, this.#options.dir);
    this.#wasReady ||= this.#foundFiles;
    this.#timers = [
      every(clock, this.#options.resyncInterval, () => this.#resync()),
      onClockJump(clock, () => this.#onClockSet()),
    ];
    this.#context.readClock();
    this.#list.start(this.#options.bundles, this.#sources);
  }

  /** Everything stops at once. The promise is for gates that have something to give back. */
  stop(): Promise<unknown> {
    this.#isStopped = true;
    for (const cancel of this.#timers) cancel();
    for (const part of [this.#list, this.#sweeper, this.#portWatcher, this.#discovery]) part?.stop();
    return Promise.all([...this.#named.values()].map((reconciler) => reconciler.stop()));
  }

  /** A refresh will follow. Until it is answered, no bundle is settled. */
  expectRefresh(): void {
    if (this.#isRefreshDue) return;
    this.#isRefreshDue = true;
    this.#observeSources();
  }

  /** Reads every source, and looks at the disk and the application, again now. */
  refresh(): void {
    for (const watcher of this.#sources.watchers) watcher.refresh();
    this.#discovery?.refresh();
    for (const reconciler of this.#all) reconciler.recheck('refresh');
    this.#isRefreshDue = false;
    this.#observeSources();
  }

  /** Nothing until the bundles are known. */
  get reconcilers(): Reconciler[] | undefined {
    return this.#isConfigured ? this.#all : undefined;
  }

  /** Nothing without SELECTOR, or until the named bundles are known. */
  get discovery(): Discovery | undefined {
    return this.#discovery;
  }

  /** Whether the pod must still wait for SELECTOR's first list, or for the files of it. */
  get awaitsDiscovery(): boolean {
    return this.#options.discovery?.defaults.required === true && !this.#discovery?.hasStarted;
  }

  /** What keeps the list of bundles from being complete and current. */
  get problems(): Warning[] {
    const { state } = this.#list;
    const unstarted = this.#options.discovery ? [pending('DiscoveryPending', 'SELECTOR waits for the config')] : [];
    return [...(state?.status === 'False' ? [state] : []), ...(this.#discovery?.problems ?? unstarted)].map(
      ({ reason, message }) => ({ reason, message }),
    );
  }

  get ready(): boolean {
    if (!this.#isConfigured) return this.#isResuming;
    // A sidecar that restarts over its files during an outage must not take its pod out of service.
    if (!this.#foundFiles && this.awaitsDiscovery) return false;
    // From the end, since bundles fill in order and each look at a filled one is a system call.
    return [...this.#named.values()].reverse().every((one) => !one.spec.required || one.hasFiles);
  }

  /** The answer to the kubelet, which starts the application on a yes. */
  probeReady(): boolean {
    const { ready } = this;
    if (!ready) for (const reconciler of this.#named.values()) reconciler.checkFiles();
    this.#wasReady ||= ready;
    return ready;
  }

  /** False when a source's loop has stopped turning, which is the one fault that only a restart cures. */
  get healthy(): boolean {
    const longest = Math.max(this.#options.resyncInterval, this.#options.pollInterval) * 1.1 + ROUND_ALLOWANCE;
    return [...this.#sources.watchers, ...(this.#discovery?.watchers ?? [])].every(
      ({ roundAge }) => roundAge < longest,
    );
  }

  status(): LazyStatus {
    const { name = null, namespace = null, uid = null } = this.#context.dependencies.pod;
    return {
      schema: STATUS_SCHEMA,
      version,
      ready: this.ready,
      pod: { name, namespace, uid },
      config: this.#list.status(),
      problems: this.problems,
      listeners: this.#listenersNow(),
      bundles: this.reconcilers ?? [],
    };
  }

  get #all(): Reconciler[] {
    return [...this.#named.values(), ...(this.#discovery?.reconcilers.values() ?? [])];
  }

  get #settingsState(): StepResult | undefined {
    return this.#list.state ?? (this.#isRefreshDue ? pending('Refreshing') : undefined);
  }

  /** A sidecar that restarts over its files must not take its pod out of service for want of a usable config. */
  get #isResuming(): boolean {
    const { mode, dependencies } = this.#context;
    const { dir, discovery } = this.#options;
    const mayBeDiscovered = (name: string): boolean => discovery !== undefined && name.includes('_');
    return (this.#wasFoundResuming ??= mode === 'run' && allBundlesHaveFiles(dependencies.disk, dir, mayBeDiscovered));
  }

  #resync(): void {
    this.#wasFoundResuming = undefined;
    for (const reconciler of this.#all) reconciler.recheck('resync');
  }

  #onClockSet(): void {
    this.#context.readClock();
    for (const reconciler of this.#all) reconciler.recheck('clockSet');
  }

  /** Those of the named bundles, and those that all discovered bundles share. */
  get #settings(): BundleSettings[] {
    const { discovery } = this.#options;
    return [...[...this.#named.values()].map(({ spec }) => spec), ...(discovery ? [discovery.defaults] : [])];
  }

  /** A status never leaves out a port that is open. Until a new one has been asked, the evidence is pending. */
  #listenersNow(): ListenerStatus[] | undefined {
    this.#portWatcher.scanNow();
    const verified = this.#settings.filter(isVerified);
    return verified.length > 0 ? this.#context.verifier.listeners.status(verified) : undefined;
  }

  #onPortsChanged(): void {
    for (const reconciler of this.#all) if (reconciler.spec.verifyAddress === 'auto') reconciler.recheck('resync');
  }

  /** A bundle has finished some work, or is gone. The others are planned again if its leaves or CAs have changed. */
  #shareFilesOf(name: string): void {
    for (const other of this.#podBundles.update(name)) this.#named.get(other)?.recheck('podChanged');
  }

  #add(spec: BundleSpec, isAdded: boolean): void {
    const onProgress = (): void => {
      this.#shareFilesOf(spec.name);
      this.#context.onProgress();
    };
    this.#named.set(spec.name, new Reconciler(spec, { ...this.#context, onProgress }, isAdded ? undefined : 'early'));
  }

  #observeSources(): void {
    for (const reconciler of this.#all) reconciler.observeSources();
    this.#context.onProgress();
  }

  #apply(specs: readonly BundleSpec[]): void {
    const { mode } = this.#context;
    const hasFolders = this.#options.bundles.kind !== 'fixed';
    const isFirst = !this.#isConfigured;
    const defaults = this.#options.discovery?.defaults ?? [];
    const wrongAuto = mode === 'run' ? autoOutsidePod([specs, defaults].flat(), this.#context.dependencies) : undefined;
    if (wrongAuto && isFirst) return this.#hooks.onWrongSettings(wrongAuto);
    this.#updateReconcilers(specs);
    this.#isConfigured = true;

    if (mode === 'run' && this.#settings.some(({ verifyAddress }) => verifyAddress === 'auto'))
      this.#portWatcher.start();
    else this.#portWatcher.stop();

    const { discovery } = this.#options;
    const wanted = new Set(this.#named.keys());
    if (this.#discovery) this.#discovery.reserve(wanted);
    else if (discovery && isFirst) void this.#discover(discovery);
    else if (!discovery && hasFolders && mode !== 'follow') this.#sweeper.keepOnly(wanted);
    this.#context.onProgress();
  }

  #updateReconcilers(specs: readonly BundleSpec[]): void {
    const wasAlone = this.#named.size === 1 ? [...this.#named.keys()] : [];
    for (const spec of specs) {
      const reconciler = this.#named.get(spec.name);
      // A required bundle that an earlier process did not write was added since.
      const isAdded = this.#isConfigured || (spec.required && this.#wasReady);
      if (!reconciler) this.#add(spec, isAdded);
      else if (!isDeepStrictEqual(spec, reconciler.spec)) reconciler.configure(spec);
    }
    const wanted = new Set(specs.map(({ name }) => name));
    for (const [name, reconciler] of this.#named) {
      if (wanted.has(name)) continue;
      void reconciler.stop();
      this.#named.delete(name);
      this.#shareFilesOf(name);
    }
    // A bundle that was alone has not been read for the others.
    for (const name of wasAlone) this.#shareFilesOf(name);
  }

  /** It starts after the config, which decides whose a folder is, and from then on it does the sweeping. */
  async #discover(options: DiscoveryOptions): Promise<void> {
    const { Discovery } = await import('./discovery/discovery.ts');
    if (this.#isStopped) return;
    const { dir, resyncInterval } = this.#options;
    const host = {
      context: this.#context,
      sweeper: this.#context.mode === 'follow' ? undefined : this.#sweeper,
      foundFiles: this.#foundFiles,
      isRefreshDue: () => this.#isRefreshDue,
    };
    this.#discovery = new Discovery({ ...options, dir, resyncInterval }, host, new Set(this.#named.keys()));
  }
}

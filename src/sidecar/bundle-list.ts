// Which bundles exist: those of the settings, or of a config file that may change.
import { failed, pending, type StepResult } from '../api/conditions.ts';
import type { SourceStatus } from '../api/status-schema.ts';
import type { BundleList } from '../config/options.ts';
import type { BundleSpec } from '../config/spec.ts';
import { explain, isBug, reportBug } from '../lib/errors.ts';
import { specsIn, type ConfigFile } from './config-file.ts';
import type { Dependencies } from './reconcile/dependencies.ts';
import type { SourceRegistry, Subscription } from './sources/registry.ts';

export interface BundleListHooks {
  readonly onBundles: (specs: readonly BundleSpec[]) => void;
  /** `state` may have changed. */
  readonly onState: () => void;
  /** There was never a good list, and waiting will not bring one. It returns true if the process gives up. */
  readonly onWrongSettings: (error: Error) => boolean;
}

export class BundleListWatcher {
  readonly #dependencies: Dependencies;
  readonly #hooks: BundleListHooks;
  #config?: Subscription;
  #refusal?: StepResult;
  #loading = Promise.resolve();
  #unloaded = 0;
  #hasLoaded = false;
  #stopped = false;

  constructor(dependencies: Dependencies, hooks: BundleListHooks) {
    this.#dependencies = dependencies;
    this.#hooks = hooks;
  }

  /** Set while the list is not known to be current. */
  get state(): StepResult | undefined {
    const watcher = this.#config?.watcher;
    if (this.#refusal) return this.#refusal;
    if (watcher?.failure) return failed(watcher.failure.reason, watcher.failure.message);
    if (this.#unloaded > 0) return pending('Reconciling');
    return watcher?.refreshing ? pending('Refreshing') : undefined;
  }

  status(): SourceStatus | null {
    const status = this.#config?.watcher.status();
    return status ? { ...status, error: this.#refusal?.message ?? status.error } : null;
  }

  start(list: BundleList, sources: SourceRegistry): void {
    const { onBundles, onState, onWrongSettings } = this.#hooks;
    if (list.kind === 'fixed') return onBundles([list.spec]);
    if (list.kind === 'inline')
      return void list.parse().then((specs) => this.#stopped || onBundles(specs), onWrongSettings);
    this.#config = sources.subscribe(list.reference, {}, (event) => {
      if (event === 'changed') {
        this.#unloaded++;
        this.#loading = this.#loading.then(() => this.#load(list));
      }
      onState();
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#config?.end();
  }

  async #load(config: ConfigFile): Promise<void> {
    const reading = this.#config?.watcher.reading;
    try {
      const specs = reading && (await specsIn(config, reading));
      if (!specs || this.#stopped) return;
      this.#refusal = undefined;
      this.#hasLoaded = true;
      this.#dependencies.log.info({ bundles: specs.length }, 'loaded the config');
      this.#hooks.onBundles(specs);
    } catch (error) {
      // A ConfigMap may be created after the pod, as a Secret may.
      const mayAppear = reading?.state === 'absent' && config.reference.origin.kind === 'configmap';
      if (this.#hasLoaded || mayAppear || !this.#hooks.onWrongSettings(error as Error)) this.#refuse(error);
    } finally {
      this.#unloaded--;
      this.#hooks.onState();
    }
  }

  #refuse(error: unknown): void {
    const { log, recordEvent } = this.#dependencies;
    const refusal = isBug(error)
      ? failed('InternalError', reportBug(error, log).message)
      : failed('ConfigRefused', `${explain(error)}${this.#hasLoaded ? ' (the last good config stays)' : ''}`);
    if (refusal.message === this.#refusal?.message) return;
    this.#refusal = refusal;
    if (refusal.reason !== 'ConfigRefused') return;
    log.error({ reason: refusal.reason }, refusal.message);
    recordEvent?.('Warning', refusal);
  }
}

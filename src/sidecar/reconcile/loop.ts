// One bundle's loop, and the only place where its state changes. After each event it asks `decide` what should be
// under way, and has the effects carry that out. They answer with events.
import type { BundleStatus } from '../../api/status-schema.ts';
import { sourcesOf, type BundleSpec } from '../../config/spec.ts';
import type { Cancel } from '../../lib/clock.ts';
import type { VolumeContents } from '../bundle/plan-types.ts';
import type { Subscription } from '../sources/registry.ts';
import { applyEvent, type Event } from './apply-event.ts';
import { conditions, warnings } from './bundle-conditions.ts';
import { initialState, type BundleState, type Time } from './bundle-state.ts';
import { decide, type ReconcileAction, type ApplicationAction, type VolumeAction } from './decide.ts';
import type { ReconcileContext } from './dependencies.ts';
import { ApplicationEffects } from './effects/application-effects.ts';
import { readWhenUnhealthy } from './effects/health-poll.ts';
import type { Host } from './effects/host.ts';
import { Observer, readResult } from './effects/observer.ts';
import { Writer } from './effects/writer.ts';
import { statusOf } from './report/bundle-status.ts';
import { Reporter } from './report/reporter.ts';
import type { Step } from './settled.ts';
import { isSuspect } from './trial-rules.ts';
import { contentsOf } from './volume-contents.ts';

const isForVolume = (action: ReconcileAction): action is VolumeAction =>
  ['observe', 'repair', 'write', 'rollBack'].includes(action.type);

export class Reconciler {
  readonly #host: Host;
  readonly #writer: Writer;
  readonly #observer: Observer;
  readonly #application: ApplicationEffects;
  readonly #tasks = new Map<string, AbortController>();
  #state: BundleState;
  #subscriptions: Subscription[] = [];
  #healthPoll?: AbortController;
  #timer?: { readonly at: number; readonly cancel: Cancel };
  #isWorking = false;
  #isStopped = false;

  /** `arrival` is absent for a bundle that the running application has never had, whose first files are thus a change. */
  constructor(spec: BundleSpec, context: ReconcileContext, arrival: BundleState['arrival']) {
    this.#state = initialState({ spec, mode: context.mode, arrival, jitter: context.dependencies.random() });
    this.#host = {
      ...context,
      reporter: new Reporter(spec.name, context.dependencies),
      state: () => this.#state,
      watchers: () => this.#subscriptions.map(({ watcher }) => watcher),
      isWithdrawn: ({ now }) => this.#isStopped || this.#state.now.spec !== now.spec,
      emit: (event) => this.#dispatch(event),
    };
    this.#writer = new Writer(this.#host);
    this.#observer = new Observer(this.#host, this.#writer);
    this.#application = new ApplicationEffects(this.#host, this.#writer);
    this.configure(spec);
  }

  #dispatch(...events: Event[]): void {
    if (this.#isStopped) return;
    const { dependencies, suspects } = this.#host;
    const hasOtherSuspect = suspects.size > Number(suspects.has(this.name));
    const time = { ...this.#time, jitter: dependencies.random(), hasOtherSuspect };
    for (const event of events) this.#state = applyEvent(this.#state, event, time);
    if (isSuspect(this.#state)) suspects.add(this.name);
    else suspects.delete(this.name);
    this.#host.reporter.show(conditions(this.#state, time), warnings(this.#state, time));

    const actions = decide(this.#state, time);
    const wanted = new Map<string, ApplicationAction>();
    let wakeAt = Infinity;
    for (const action of actions) {
      if (action.type === 'amend') return this.#writer.amend(action.change);
      if (action.type === 'wake') wakeAt = Math.min(wakeAt, action.at);
      else if (!isForVolume(action))
        wanted.set(
          `${this.#state.now.spec} ${this.#state.now.files} ${action.type} ${action.id} ${action.round}`,
          action,
        );
    }
    this.#runOnly(wanted);
    this.#wakeAt(wakeAt);
    if (!this.#isWorking && actions.some(isForVolume)) this.#host.workQueue.add(this.#work);
  }

  readonly #work = async (): Promise<void> => {
    this.#isWorking = true;
    const before = this.#state;
    for (let action; !this.#isStopped && (action = decide(this.#state, this.#time).find(isForVolume));) {
      try {
        if (action.type === 'write' || action.type === 'rollBack') this.#application.rememberFiles();
        await (action.type === 'observe' ? this.#observer.observe() : this.#writer.perform(action));
      } catch (error) {
        this.#writer.fail(error);
      }
    }
    this.#isWorking = false;
    // While the bundle waited for its turn, something else may have fallen due first.
    if (this.#state === before) this.#dispatch({ type: 'timePassed' });
    if (!this.#isStopped) this.#host.onProgress();
  };

  #runOnly(wanted: ReadonlyMap<string, ApplicationAction>): void {
    for (const [key, task] of this.#tasks) {
      if (wanted.has(key)) continue;
      this.#tasks.delete(key);
      task.abort();
    }
    for (const [key, action] of wanted) {
      if (this.#tasks.has(key)) continue;
      const task = new AbortController();
      this.#tasks.set(key, task);
      void this.#application.perform(action, task.signal).then((event) => {
        if (!event || task.signal.aborted) return;
        this.#tasks.delete(key);
        this.#dispatch(event);
      });
    }
  }

  #wakeAt(at: number): void {
    // A timer that comes early does no harm, and most events leave the time as it was.
    if (at < Infinity && at >= (this.#timer?.at ?? Infinity)) return;
    const { clock } = this.#host.dependencies;
    const onTime = (): void => {
      this.#timer = undefined;
      this.#dispatch({ type: 'timePassed' });
    };
    this.#timer?.cancel();
    this.#timer = at < Infinity ? { at, cancel: clock.after(at - clock.elapsed(), onTime) } : undefined;
  }

  get #time(): Time {
    const { clock } = this.#host.dependencies;
    return { now: clock.now(), elapsed: clock.elapsed() };
  }

  #pollHealth(spec: BundleSpec): void {
    this.#healthPoll?.abort();
    const { mode, dependencies } = this.#host;
    if (mode !== 'run' || spec.healthUrl === undefined) return;
    const references = sourcesOf(spec);
    const awsSources = this.#host.watchers().filter((_, index) => references[index]?.origin.kind === 'aws');
    if (awsSources.length === 0) return;
    this.#healthPoll = new AbortController();
    void readWhenUnhealthy(awsSources, spec, dependencies, this.#healthPoll.signal);
  }

  #readEvent(isChange: boolean): Event {
    if (isChange) this.#host.reporter.read();
    return { type: 'read', result: readResult(this.#host.watchers(), this.#host.settingsState()), isChange };
  }

  get name(): string {
    return this.#state.spec.name;
  }

  get spec(): BundleSpec {
    return this.#state.spec;
  }

  get steps(): readonly Step[] {
    return this.#host.reporter.steps;
  }

  /** Whether an application would find the files now. It costs one system call. */
  get hasFiles(): boolean {
    return this.#writer.volumeWithFiles !== undefined;
  }

  /** Nothing while the volume has no usable files. */
  get contents(): VolumeContents | undefined {
    const volume = this.#writer.volumeWithFiles;
    return volume && contentsOf(volume);
  }

  /** Puts back files that have gone, without waiting for a resync. */
  checkFiles(): void {
    if (this.#state.disk.hasFiles && !this.hasFiles) this.#dispatch({ type: 'refresh' });
  }

  configure(spec: BundleSpec): void {
    const old = this.#subscriptions;
    const onSource = (event: 'changed' | 'state'): void => {
      this.#dispatch(this.#readEvent(event === 'changed'));
      if (event === 'state') this.#host.onProgress();
    };
    // The new ones first, so that a source that stays is not fetched again.
    this.#subscriptions = sourcesOf(spec).map((reference) => this.#host.sources.subscribe(reference, spec, onSource));
    for (const { end } of old) end();
    this.#pollHealth(spec);
    this.#dispatch({ type: 'configured', spec, gates: this.#observer.gates.configure(spec) }, this.#readEvent(true));
  }

  /** Takes the Read condition from what the sources and the settings last said. */
  observeSources(): void {
    this.#dispatch(this.#readEvent(false));
  }

  /** Observes the volume, the gates and the application again. */
  recheck(type: 'resync' | 'refresh' | 'clockSet' | 'podChanged'): void {
    if (type === 'refresh') this.#observer.gates.refresh();
    this.#dispatch({ type });
  }

  /** Everything stops at once. The promise is for gates that have something to give back. */
  stop(): Promise<unknown> {
    this.#isStopped = true;
    this.#host.suspects.delete(this.name);
    for (const { end } of this.#subscriptions) end();
    this.#healthPoll?.abort();
    this.#runOnly(new Map());
    this.#wakeAt(Infinity);
    this.#writer.stop();
    this.#host.reporter.stop();
    return this.#observer.gates.stop();
  }

  status(): BundleStatus {
    return statusOf(this.#host, this.#writer.volumeWithFiles, this.#time);
  }
}

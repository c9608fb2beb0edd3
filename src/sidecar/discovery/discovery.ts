// SELECTOR: a bundle for each Secret that matches.
import { pending, type Warning } from '../../api/conditions.ts';
import type { BundleSettings } from '../../config/spec.ts';
import { every, type Cancel } from '../../lib/clock.ts';
import type { Notifier } from '../notify/notifier.ts';
import type { ReconcileContext } from '../reconcile/dependencies.ts';
import { Reconciler } from '../reconcile/loop.ts';
import { isWritten, type Step } from '../reconcile/settled.ts';
import type { Sources } from '../sources/registry.ts';
import type { SourceWatcher } from '../sources/watcher.ts';
import type { Sweeper } from '../volume/bundle-folders.ts';
import type { TeamQueue, WorkQueue } from '../work-queue.ts';
import { namespaceOf } from './bundle-names.ts';
import { Quota, problemsOf } from './quota.ts';
import { RemovalNotification } from './removal-notification.ts';
import {
  adoptFolders,
  openScopes,
  specFor,
  type DiscoveredSecret,
  type DiscoverySettings,
  type Scope,
} from './scope.ts';

export interface DiscoveryHost {
  readonly context: ReconcileContext & { readonly workQueue: WorkQueue };
  /** Absent where another certferry keeps the folder. */
  readonly sweeper?: Sweeper;
  /** An earlier process has written files here, so the application may be running. */
  readonly foundFiles: boolean;
  readonly isRefreshDue: () => boolean;
}

const START_CHECK_INTERVAL = 250;

/** Whether a bundle has files, or lacks them for a reason that may be its team's doing. */
const wasTried = (steps: readonly Step[]): boolean =>
  isWritten(steps) ||
  steps.some(
    ({ type, status, reason }) =>
      status === 'False' && (type === 'Accepted' || (type === 'Written' && reason !== 'VolumeNotWritable')),
  );

const isForbidden = ({ hasListed, watcher }: Scope): boolean =>
  !hasListed && watcher.failure?.reason === 'DiscoveryForbidden';

export class Discovery {
  readonly reconcilers = new Map<string, Reconciler>();
  readonly #settings: DiscoverySettings;
  readonly #host: DiscoveryHost;
  readonly #context: ReconcileContext;
  readonly #quota = new Quota((name) => this.#isWritten(name));
  readonly #removal: RemovalNotification;
  readonly #scopes: readonly Scope[];
  /** The bundles that came before the first list was complete, until each has been tried. */
  readonly #untried = new Set<Reconciler>();
  readonly #recorded = new Map<Scope, Warning | undefined>();
  readonly #teams: TeamQueues;
  #cancelStartCheck?: Cancel;
  #reserved: ReadonlySet<string> = new Set();
  #hasAnswered = false;

  /** `reserved` holds the names of the config's bundles. */
  constructor(settings: DiscoverySettings, host: DiscoveryHost, reserved: ReadonlySet<string>) {
    const { context } = host;
    const { dependencies } = context;
    const { log, disk, recordEvent } = dependencies;
    this.#settings = settings;
    this.#host = host;
    this.#reserved = reserved;
    this.#teams = new TeamQueues(context.workQueue, settings.defaults);
    let notifiers: Promise<Notifier[]> | undefined;
    const notifiersFor = (): Promise<Notifier[]> => (notifiers ??= dependencies.notifiersFor(settings.defaults));
    this.#context = {
      ...context,
      dependencies: { ...dependencies, notifiersFor },
      settingsState: () => (host.isRefreshDue() ? pending('Refreshing') : undefined),
    };
    this.#removal = new RemovalNotification(settings, this.#context);
    if (settings.unused) log.warn({}, settings.unused);

    const isReserved = (name: string): boolean => this.#reserved.has(name);
    this.#scopes = openScopes(settings, dependencies, this.#quota, {
      isReserved,
      onAdded: (secret) => this.#add(secret),
      onRemoved: (names) => this.#remove(names),
      onState: (scope) => this.#observe(scope),
      onSkipped(problem) {
        log.error({ reason: problem.reason }, problem.message);
        recordEvent?.('Warning', problem);
      },
    });
    adoptFolders(this.#scopes, disk, settings.dir, isReserved);
    this.reserve(reserved);
  }

  get watchers(): SourceWatcher[] {
    return this.#scopes.map(({ watcher }) => watcher);
  }

  /** Whether the first list has come and each of its bundles was tried. It then stays true. */
  get hasStarted(): boolean {
    if (!this.#hasAnswered) return false;
    for (const reconciler of this.#untried) {
      if (!wasTried(reconciler.steps) && !this.#isTooSlow(reconciler)) return false;
      this.#untried.delete(reconciler);
    }
    return true;
  }

  /** What `hasStarted` waits for. */
  get awaited(): { problems: Warning[]; bundles: Reconciler[] } {
    if (!this.#hasAnswered) return { problems: this.#listProblems, bundles: [] };
    return { problems: [], bundles: [...this.#untried].filter(({ steps }) => !wasTried(steps)) };
  }

  get problems(): Warning[] {
    const isRefreshing = this.#host.isRefreshDue() || this.watchers.some(({ refreshing }) => refreshing);
    const { reason, message } = pending('Refreshing');
    const unswept = this.#host.sweeper?.failure;
    return [
      ...this.#listProblems,
      ...problemsOf(this.#scopes.flatMap(({ skipped }) => [...skipped])),
      ...(unswept ? [{ reason: 'RemovalPending', message: unswept } as const] : this.#removal.problems),
      ...(isRefreshing ? [{ reason, message }] : []),
    ];
  }

  /** The config's bundles keep their names, so that no team can take a folder or block an edit by labelling a Secret. */
  reserve(names: ReadonlySet<string>): void {
    const hasFreed = [...this.#reserved].some((name) => !names.has(name));
    this.#reserved = names;
    this.#quota.reserved = names.size;
    for (const name of names) {
      if (!this.reconcilers.has(name)) continue;
      this.#drop(name);
      for (const scope of this.#scopes) scope.yieldName(name);
    }
    this.#sweep();
    if (hasFreed) this.#offerRoom();
  }

  refresh(): void {
    for (const scope of this.#scopes) scope.refresh();
  }

  stop(): void {
    this.#cancelStartCheck?.();
    for (const part of [...this.#scopes, this.#removal, ...this.reconcilers.values()]) void part.stop();
  }

  get #listProblems(): Warning[] {
    return this.#scopes.flatMap(({ watcher: { failure, label }, hasListed }) => {
      if (failure) return [failure];
      const message = `the list of ${label} has no answer yet. Check network policies; in a service mesh, the proxy must start first`;
      return hasListed ? [] : [{ reason: 'DiscoveryPending', message } as const];
    });
  }

  #isTooSlow({ name, steps }: Reconciler): boolean {
    return this.#teams.isTooSlow(name) && !steps.some(({ reason }) => reason === 'VolumeNotWritable');
  }

  #isWritten(name: string): boolean {
    const reconciler = this.reconcilers.get(name);
    return reconciler !== undefined && isWritten(reconciler.steps);
  }

  #add(secret: DiscoveredSecret): void {
    const shared = this.#context.sources;
    const sources: Sources = {
      subscribe: (reference, role, listener) =>
        reference.label === secret.label ? secret.subscribe(listener) : shared.subscribe(reference, role, listener),
    };
    // What an earlier process or the first list did not have is a change to the application.
    const arrival = this.#hasAnswered || this.#host.foundFiles ? undefined : 'early';
    const context = { ...this.#context, sources, workQueue: this.#teams.queueOf(secret.name) };
    const reconciler = new Reconciler(specFor(secret, this.#settings), context, arrival);
    this.reconcilers.set(secret.name, reconciler);
    if (!this.#hasAnswered) this.#untried.add(reconciler);
  }

  #drop(name: string): void {
    const reconciler = this.reconcilers.get(name);
    if (!reconciler) return;
    void reconciler.stop();
    this.reconcilers.delete(name);
    this.#untried.delete(reconciler);
  }

  #remove(names: readonly string[]): void {
    for (const name of names) this.#drop(name);
    this.#teams.keepOnly(this.reconcilers.keys());
    this.#sweep();
    this.#offerRoom();
  }

  #sweep(): void {
    const wanted = { has: (name: string) => this.#reserved.has(name) || this.reconcilers.has(name) };
    this.#host.sweeper?.keepOnly(wanted, (name, remove) => this.#removal.around(name, remove));
  }

  /** The values of a Secret that did not fit were not kept, so it takes a list. */
  #offerRoom(): void {
    for (const scope of this.#scopes.filter(({ wantsRoom }) => wantsRoom)) {
      scope.watcher.refresh();
      this.#observe(scope);
    }
  }

  #observe(scope: Scope): void {
    const { failure } = scope.watcher;
    if (failure && failure !== this.#recorded.get(scope)) this.#context.dependencies.recordEvent?.('Warning', failure);
    this.#recorded.set(scope, failure);
    for (const name of scope.secrets.keys()) this.reconcilers.get(name)?.observeSources();
    if (!this.#hasAnswered) this.#checkFirstLists();
    this.#context.onProgress();
  }

  #checkFirstLists(): void {
    // A team that deletes its namespace deletes the Role in it, and that must not keep the pod from starting.
    const allowed = this.#scopes.filter((scope) => !isForbidden(scope));
    if (allowed.length === 0 || !allowed.every(({ hasListed }) => hasListed)) return;
    this.#hasAnswered = true;
    // A slow Secret ends the wait with no event of its own.
    this.#cancelStartCheck = every(this.#context.dependencies.clock, START_CHECK_INTERVAL, () => {
      if (this.hasStarted) this.#cancelStartCheck?.();
      this.#context.onProgress();
    });
    const forbidden = this.#scopes.filter(isForbidden);
    for (const reconciler of this.#untried)
      if (forbidden.some(({ secrets }) => secrets.has(reconciler.name))) this.#untried.delete(reconciler);
  }
}

/** The CPU time that all namespaces together may take of a pod's start, beyond what as many sound Secrets would. */
const EXTRA_CPU_TIME = 2500;
const CPU_PER_SECRET = 4;
const CPU_PER_SECRET_WITH_COSTLY_SETTINGS = 250;

/** No team is to blame for the keystores and the shared CAs that the pod's own settings add to every bundle. */
function allowanceFor({ formats, passphraseFrom, ca, cert, expectIssuer }: BundleSettings): number {
  const isCostly = formats.includes('pkcs12') || passphraseFrom || [...ca, ...cert, ...expectIssuer].length > 0;
  return isCostly ? CPU_PER_SECRET_WITH_COSTLY_SETTINGS : CPU_PER_SECRET;
}

/**
 * Each namespace's share of the work queue, and when a pod's start stops waiting for it. It counts CPU time, because with
 * plain turns a namespace of slow Secrets keeps a pod from starting for a minute. Its methods take the names of bundles.
 */
class TeamQueues {
  readonly #workQueue: WorkQueue;
  readonly #allowance: number;
  readonly #byNamespace = new Map<string, TeamQueue>();

  constructor(workQueue: WorkQueue, defaults: BundleSettings) {
    this.#workQueue = workQueue;
    this.#allowance = allowanceFor(defaults);
  }

  queueOf(name: string): TeamQueue {
    const namespace = namespaceOf(name);
    const queue = this.#byNamespace.get(namespace) ?? this.#workQueue.forNewTeam(this.#allowance);
    this.#byNamespace.set(namespace, queue);
    return queue;
  }

  /** No namespace counts for more than this one's own excess, so a sound one is waited for beside any slow ones. */
  isTooSlow(name: string): boolean {
    const own = this.queueOf(name).excessTime();
    if (own === 0) return false;
    const shares = [...this.#byNamespace.values()].map((team) => Math.min(team.excessTime(), own));
    return shares.reduce((sum, share) => sum + share) >= EXTRA_CPU_TIME;
  }

  /** With `*`, namespaces may come and go for as long as the pod lives. */
  keepOnly(names: Iterable<string>): void {
    const kept = new Set([...names].map(namespaceOf));
    for (const namespace of this.#byNamespace.keys()) if (!kept.has(namespace)) this.#byNamespace.delete(namespace);
  }
}

// The Secrets that one list and watch has found, as sources for their bundles. The agent and `check` both use this.
import { join } from 'node:path';
import type { Warning } from '../../api/conditions.ts';
import type { SourceStatus } from '../../api/status-schema.ts';
import type { DiscoveryOptions } from '../../config/discovery-options.ts';
import type { Options } from '../../config/options.ts';
import type { BundleSpec, Reference } from '../../config/spec.ts';
import type { KubeObject } from '../../kube/watch.ts';
import type { Reading } from '../../lib/data.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import { toReading } from '../sources/kubernetes.ts';
import type { Subscription } from '../sources/registry.ts';
import { SourceWatcher, versionOf, type SourceListener, type WatchedSource } from '../sources/watcher.ts';
import { bundlesIn } from '../volume/bundle-folders.ts';
import type { Disk } from '../volume/disk.ts';
import { DATA_LINK } from '../volume/layout.ts';
import { readFile } from '../volume/survey.ts';
import { LONGEST_NAME, isDiscoveredName, namespaceOf, secretOf } from './bundle-names.ts';
import { SecretInformer, describeNamespace, type InformerContext, type InformerListener } from './informer.ts';
import { describeLimit, describeSkipped, sizeOf, type Quota, type SkipCause } from './quota.ts';

// A routine list may fall between a deletion and the re-creation, so one that comes sooner than this does not count.
const GRACE = 60_000;

const MISSING: Reading = {
  state: 'absent',
  advice:
    'was deleted, or no longer matches SELECTOR. Its folder goes if a later list still lacks it. To keep it, create or label the Secret again',
  hasNoReference: true,
};

export interface ScopeHooks {
  readonly isReserved: (name: string) => boolean;
  /** A Secret gets a bundle. */
  readonly onAdded: (secret: DiscoveredSecret) => void;
  /** A list has confirmed that these are gone. */
  readonly onRemoved: (names: readonly string[]) => void;
  /** A list has ended, or a failure or a refresh began or ended. */
  readonly onState: (scope: Scope) => void;
  readonly onSkipped: (problem: Warning) => void;
}

/** What one list and watch has found, and when each Secret that it lost may go. */
export class Scope implements InformerListener {
  readonly watcher: SourceWatcher;
  readonly secrets = new Map<string, DiscoveredSecret>();
  readonly skipped = new Map<string, SkipCause>();
  readonly #namespace?: string;
  readonly #context: InformerContext;
  readonly #quota: Quota;
  readonly #hooks: ScopeHooks;
  /** Secrets with a bundle whose newest version did not fit. */
  readonly #oversized = new Set<string>();
  #hasListed = false;
  #stopped = false;

  constructor(namespace: string | undefined, context: InformerContext, quota: Quota, hooks: ScopeHooks) {
    this.#namespace = namespace;
    this.#context = context;
    this.#quota = quota;
    this.#hooks = hooks;
    const informer = new SecretInformer(namespace, context, this);
    this.watcher = new SourceWatcher(`the Secrets ${describeNamespace(namespace)}`, Promise.resolve(informer), context);
    this.watcher.listeners.add(() => hooks.onState(this));
  }

  get hasListed(): boolean {
    return this.#hasListed;
  }

  /** Whether another list could make use of room that has come free. */
  get wantsRoom(): boolean {
    return this.#oversized.size > 0 || [...this.skipped.values()].some((cause) => cause !== 'nameTooLong');
  }

  /** The pod's own namespace is not known before the first connection, and is then the only one. */
  covers(name: string): boolean {
    return this.#namespace === undefined || this.#namespace === '*' || this.#namespace === namespaceOf(name);
  }

  /** Takes on the folder of an earlier process. It keeps its room, and goes only as any other does. */
  adopt(name: string, size: number): void {
    this.#quota.charge(name, size);
    this.#add(name);
  }

  /** Gives up a bundle whose name the config now has. */
  yieldName(name: string): void {
    const secret = this.secrets.get(name);
    if (!secret) return;
    this.#forget(name);
    if (versionOf(secret.reading) !== null) this.#skip(name, 'nameTaken');
  }

  /** Whoever asks for a refresh wants the present state, so its list needs no grace. */
  refresh(): void {
    const now = this.#context.clock.elapsed();
    for (const secret of this.secrets.values())
      if (secret.removableFrom !== undefined) secret.removableFrom = Math.min(secret.removableFrom, now);
    this.watcher.refresh();
  }

  stop(): void {
    this.#stopped = true;
    this.watcher.stop();
  }

  onSecret(name: string, object: KubeObject): void {
    if (this.#stopped) return;
    if (this.#hooks.isReserved(name)) return this.#skip(name, 'nameTaken');
    if (name.length > LONGEST_NAME) return this.#skip(name, 'nameTooLong');
    const [known, version] = [this.secrets.get(name), object.metadata.resourceVersion];
    const isUnchanged = versionOf(known?.reading) === version;
    if (isUnchanged && !this.#oversized.has(name)) return;

    const reading = toReading('secret', object);
    const limit = this.#quota.request(name, reading.state === 'present' ? sizeOf(reading.fields.values()) : 0);
    if (!known) return limit ? this.#skip(name, limit) : this.#add(name, reading);
    known.removableFrom = undefined;
    if (!limit) {
      this.#oversized.delete(name);
      known.read(reading);
    } else if (!isUnchanged) {
      this.#oversized.add(name);
      known.read({ state: 'unusable', version, reason: `it has grown past ${describeLimit(limit)}` });
    }
  }

  onMissing(name: string): void {
    const { clock, resyncInterval } = this.#context;
    const secret = this.secrets.get(name);
    this.skipped.delete(name);
    this.#oversized.delete(name);
    if (!secret || secret.removableFrom !== undefined) return;
    secret.removableFrom = clock.elapsed() + Math.min(GRACE, resyncInterval);
    secret.read(MISSING);
  }

  onListed(names: ReadonlySet<string>, startedAt: number): void {
    if (this.#stopped) return;
    const lacking = [...this.secrets.keys(), ...this.skipped.keys()].filter((name) => !names.has(name));
    // The list that first misses a Secret never removes it: only one that started later does.
    const gone = lacking.filter((name) => startedAt >= (this.secrets.get(name)?.removableFrom ?? Infinity));
    for (const name of lacking) this.onMissing(name);
    for (const name of gone) this.#forget(name);
    this.#hasListed = true;
    if (gone.length > 0) this.#hooks.onRemoved(gone);
    this.#hooks.onState(this);
  }

  #add(name: string, reading?: Reading): void {
    const secret = new DiscoveredSecret(name, this.watcher);
    if (reading) secret.read(reading);
    this.skipped.delete(name);
    this.secrets.set(name, secret);
    this.#hooks.onAdded(secret);
  }

  #skip(name: string, cause: SkipCause): void {
    if (this.skipped.get(name) === cause) return;
    this.skipped.set(name, cause);
    this.#hooks.onSkipped(describeSkipped([name], cause));
  }

  #forget(name: string): void {
    this.secrets.delete(name);
    this.#oversized.delete(name);
    this.#quota.charge(name, undefined);
  }
}

/** One Secret that has a bundle. It has no connection: it stands and falls with the watch of its namespace. */
export class DiscoveredSecret implements WatchedSource {
  /** Its bundle's name. */
  readonly name: string;
  readonly label: string;
  readonly #watch: WatchedSource;
  /** While it is missing: a list that starts at this time or later, and lacks it, removes it. */
  removableFrom?: number;
  #reading?: Reading;
  #listener?: SourceListener;

  constructor(name: string, watch: WatchedSource) {
    this.name = name;
    this.label = `secret://${secretOf(name)}`;
    this.#watch = watch;
  }

  get reading(): Reading | undefined {
    return this.#reading;
  }

  get failure(): Warning | undefined {
    return this.#watch.failure;
  }

  get refreshing(): boolean {
    return this.#watch.refreshing;
  }

  status(): SourceStatus {
    return { ...this.#watch.status(), reference: this.label, version: versionOf(this.#reading) };
  }

  subscribe(listener: SourceListener): Subscription {
    this.#listener = listener;
    return { watcher: this, end: () => (this.#listener = undefined) };
  }

  read(reading: Reading): void {
    this.#reading = reading;
    this.#listener?.('changed');
  }
}

export type DiscoverySettings = DiscoveryOptions & Pick<Options, 'dir' | 'resyncInterval'>;

const NO_TEMPLATES: BundleSpec['templates'] = new Map();

/** Only the source comes from the Secret. It is never required: one team's mistake must not stop the pod. */
export function specFor({ name, label }: DiscoveredSecret, { defaults, dir }: DiscoverySettings): BundleSpec {
  const namespace = namespaceOf(name);
  const origin = { kind: 'secret', namespace, name: name.slice(namespace.length + 1) } as const;
  const source: Reference = { origin, label, optional: false, base64: false };
  return {
    ...defaults,
    source: [source],
    required: false,
    name,
    dir: join(dir, name),
    templates: NO_TEMPLATES,
    inheritsVerifyAddress: true,
    discovered: true,
  };
}

/** Starts a list and watch for each namespace. */
export function openScopes(
  settings: DiscoverySettings,
  dependencies: Dependencies,
  quota: Quota,
  hooks: ScopeHooks,
): Scope[] {
  const { namespaces, selector, resyncInterval } = settings;
  const context = { ...dependencies, selector, resyncInterval };
  return (namespaces.length > 0 ? namespaces : [undefined]).map(
    (namespace) => new Scope(namespace, context, quota, hooks),
  );
}

function sizeOnDisk(disk: Disk, dir: string): number {
  const folder = join(dir, DATA_LINK);
  try {
    return sizeOf(disk.list(folder).flatMap((name) => readFile(disk, folder, name)?.bytes ?? []));
  } catch {
    // The bundle's reconcile says why its folder cannot be read.
    return 0;
  }
}

/** Makes bundles of the folders that an earlier process left, before any list can give their room to others. */
export function adoptFolders(
  scopes: readonly Scope[],
  disk: Disk,
  root: string,
  isReserved: ScopeHooks['isReserved'],
): void {
  for (const name of bundlesIn(disk, root)) {
    if (!isDiscoveredName(name) || isReserved(name)) continue;
    scopes.find((scope) => scope.covers(name))?.adopt(name, sizeOnDisk(disk, join(root, name)));
  }
}

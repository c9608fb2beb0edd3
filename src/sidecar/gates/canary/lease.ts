// One Lease, as this pod last saw it. The bundles that name it share one watch.
import { failed, type StepResult } from '../../../api/conditions.ts';
import type { ListWatchContext } from '../../../kube/list-watch.ts';
import { ObjectWatcher, type ObjectApi } from '../../../kube/object.ts';
import { explainRequest, hasStatus } from '../../../kube/request.ts';
import { ServerClock } from '../../../kube/server-clock.ts';
import type { KubeObject } from '../../../kube/watch.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { withDeadline, type Cancel } from '../../../lib/clock.ts';
import { explainNetwork } from '../../../lib/net/network-errors.ts';
import type { Time, Write } from './protocol.ts';
import { CANARY_ANNOTATION, formatRecords, parseRecords, type SetRecord } from './records.ts';

/** Well within the time that the others leave a canary after an outage. */
const LONGEST_RETRY = 5000;
/** A pod whose Role does not let it create the Lease need not hurry to ask again. */
const LONGEST_CREATE_RETRY = 60_000;
const PATCH_DEADLINE = 5000;
/** If the watch has not brought a known change by then, it has stalled. */
const ECHO_DEADLINE = 2000;
const LAST_WRITES = 5;

interface Seen {
  /** Unset if there is no such Lease. */
  readonly version?: string;
  readonly records: readonly SetRecord[];
}

export function missingLease(name: string): StepResult {
  const fix = 'Grant create on that name, in the resource leases of the group coordination.k8s.io';
  return failed('CanaryLeaseMissing', `the Lease ${name} does not exist, and this pod may not create it. ${fix}`);
}

function leaseFailure(name: string, verb: 'list' | 'watch' | 'patch' | 'create', error: unknown): StepResult {
  const fix =
    'Grant get, list, watch, patch and create on that name, in the resource leases of the group coordination.k8s.io';
  const message = `cannot ${verb === 'list' || verb === 'watch' ? 'read' : verb} the Lease ${name}: ${explainRequest(error, verb, fix)}`;
  return failed(hasStatus(error, 403) ? 'CanaryLeaseForbidden' : 'CanaryLeaseUnreachable', message);
}

function recordsIn(lease: KubeObject | undefined): SetRecord[] {
  const metadata: { resourceVersion?: string; annotations?: Record<string, unknown> } | undefined = lease?.metadata;
  return parseRecords(metadata?.annotations?.[CANARY_ANNOTATION]);
}

export class SharedLease {
  readonly name: string;
  readonly #api: ObjectApi;
  readonly #context: ListWatchContext;
  readonly #serverClock: ServerClock;
  readonly #backoff: Backoff;
  readonly #createBackoff: Backoff;
  readonly #members = new Set<() => void>();
  #watcher?: ObjectWatcher;
  #seen?: Seen;
  #readFailure?: StepResult;
  #writeFailure?: { readonly result: StepResult; readonly at: number };
  #createFailure?: StepResult;
  /** Set from the moment that the Lease is seen to be missing until it is seen again. */
  #cancelCreate?: Cancel;
  #inTouchSince = 0;
  #writing?: Promise<unknown>;
  /** After a patch, whatever came of it, nothing is written until the Lease has been seen again. */
  #cancelRelist?: Cancel;

  constructor(name: string, api: ObjectApi, context: ListWatchContext) {
    this.name = name;
    this.#api = api;
    this.#context = { ...context, longestRetry: LONGEST_RETRY };
    this.#serverClock = new ServerClock(context.clock);
    this.#backoff = new Backoff(1000, LONGEST_RETRY, context.random);
    this.#createBackoff = new Backoff(1000, LONGEST_CREATE_RETRY, context.random);
  }

  /** Whether `records` is what the API server last said, and not merely empty for want of an answer. */
  get isRead(): boolean {
    return this.#seen !== undefined;
  }

  get records(): readonly SetRecord[] {
    return this.#seen?.records ?? [];
  }

  get time(): Time {
    const now = this.#serverClock.now();
    return { now, inTouchSince: now - Math.round(this.#context.clock.elapsed() - this.#inTouchSince) };
  }

  /** Why the Lease cannot be used, if that is known. */
  get trouble(): StepResult | undefined {
    // A write that is no longer tried may work by now.
    const { result, at = 0 } = this.#writeFailure ?? {};
    const isRecent = this.#context.clock.elapsed() - at < 2 * (LONGEST_RETRY + PATCH_DEADLINE);
    return this.#readFailure ?? this.#createFailure ?? (isRecent ? result : undefined);
  }

  get isWritable(): boolean {
    return this.#seen?.version !== undefined && !this.#readFailure && !this.#writing && !this.#cancelRelist;
  }

  /** Calls back at each change, until the returned function is called. */
  join(onChange: () => void): () => void {
    const member = (): void => onChange();
    this.#members.add(member);
    this.#watcher ??= this.#watch();
    return () => {
      this.#members.delete(member);
      if (this.#members.size > 0) return;
      this.#watcher?.stop();
      this.#watcher = undefined;
      this.#see(undefined);
    };
  }

  relist(): void {
    this.#watcher?.relist();
  }

  /** Replaces the records if the Lease is still as it was last seen. Resolves to whether it is known to have been. */
  write(records: readonly SetRecord[]): Promise<boolean> {
    const writing = this.#write(records, this.#seen?.version).finally(() => {
      this.#writing = undefined;
      this.#announce();
    });
    this.#writing = writing;
    return writing;
  }

  /** For a bundle that is going, and cannot wait for the watch. It makes no request if there is nothing to say. */
  async writeLast(next: (records: readonly SetRecord[]) => Write | undefined): Promise<Write[]> {
    const saved: Write[] = [];
    if (!this.#writing && !this.#cancelRelist && !next(this.records)) return saved;
    await this.#writing;
    try {
      for (let tries = 0; tries < LAST_WRITES; tries++) {
        const object = await withDeadline(this.#context.clock, PATCH_DEADLINE, (signal) => this.#api.get(signal));
        const write = next(recordsIn(object));
        if (!write) break;
        if (await this.#patch(write.records, object.metadata.resourceVersion)) saved.push(write);
      }
    } catch (error) {
      this.#context.log.warn({ lease: this.name }, `cannot give back a claim, which lapses: ${explainNetwork(error)}`);
    }
    return saved;
  }

  /** Resolves to false if another writer came first. */
  async #patch(records: readonly SetRecord[], resourceVersion: string | undefined): Promise<boolean> {
    const body = { metadata: { resourceVersion, annotations: { [CANARY_ANNOTATION]: formatRecords(records) } } };
    try {
      await withDeadline(this.#context.clock, PATCH_DEADLINE, (signal) => this.#api.patch(body, signal));
      return true;
    } catch (error) {
      if (hasStatus(error, 409) || hasStatus(error, 404)) return false;
      throw error;
    }
  }

  async #write(records: readonly SetRecord[], version: string | undefined): Promise<boolean> {
    const { clock } = this.#context;
    const relistAfter = (delay: number): void => {
      if (this.#watcher) this.#cancelRelist = clock.after(delay, () => this.relist());
    };
    try {
      const isSaved = await this.#patch(records, version);
      this.#writeFailure = undefined;
      this.#backoff.reset();
      if (this.#seen?.version === version) relistAfter(ECHO_DEADLINE);
      return isSaved;
    } catch (error) {
      this.#writeFailure = { result: leaseFailure(this.name, 'patch', error), at: clock.elapsed() };
      this.#inTouchSince = clock.elapsed();
      relistAfter(this.#backoff.next());
      return false;
    }
  }

  /** Argo CD never applies a Lease, so the pods make it. An apply that sets only the name leaves an existing one as it is. */
  #createLater(): void {
    const { clock } = this.#context;
    const create = async (): Promise<void> => {
      const type = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' };
      let failure: StepResult | undefined;
      try {
        await withDeadline(clock, PATCH_DEADLINE, (signal) => this.#api.apply(type, signal));
      } catch (error) {
        failure = hasStatus(error, 403) ? missingLease(this.name) : leaseFailure(this.name, 'create', error);
      }
      if (this.#cancelCreate !== cancel) return;
      this.#createFailure = failure;
      this.#createLater();
      // The watch has not shown the new Lease yet, and may have stalled.
      if (!failure) this.relist();
      this.#announce();
    };
    const cancel = clock.after(this.#createBackoff.next(), () => void create());
    this.#cancelCreate = cancel;
  }

  #watch(): ObjectWatcher {
    const { clock } = this.#context;
    const see = (lease: KubeObject | undefined): void => {
      if (this.#watcher !== watcher) return;
      // Somebody can write, so a failure of this pod's is no longer what keeps a set waiting.
      if (lease?.metadata.resourceVersion !== this.#seen?.version) this.#writeFailure = undefined;
      this.#see({ version: lease?.metadata.resourceVersion, records: recordsIn(lease) });
    };
    const watcher: ObjectWatcher = new ObjectWatcher(
      this.#api,
      {
        listed: ({ object, date }, sentAt) => {
          if (!this.#seen || this.#readFailure) this.#inTouchSince = clock.elapsed();
          this.#serverClock.set(date, sentAt);
          see(object);
        },
        changed: see,
        working: () => {
          if (!this.#readFailure) return;
          this.#readFailure = undefined;
          this.#announce();
        },
        failed: (verb, error) => {
          this.#readFailure = leaseFailure(this.name, verb, error);
          this.#announce();
        },
        paused: () => undefined,
      },
      this.#context,
    );
    void watcher.run();
    return watcher;
  }

  #see(seen: Seen | undefined): void {
    this.#seen = seen;
    this.#cancelRelist?.();
    this.#cancelRelist = undefined;
    if (seen && seen.version === undefined) {
      if (!this.#cancelCreate) this.#createLater();
    } else {
      this.#cancelCreate?.();
      this.#cancelCreate = this.#createFailure = undefined;
      this.#createBackoff.reset();
    }
    this.#announce();
  }

  #announce(): void {
    for (const member of this.#members) member();
  }
}

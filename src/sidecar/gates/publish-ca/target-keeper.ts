import type { X509Certificate } from 'node:crypto';
import type { CaTarget } from '../../../config/spec.ts';
import { ObjectWatcher, type ObjectApi, type ObjectObserver } from '../../../kube/object.ts';
import { ApiError, hasStatus } from '../../../kube/request.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { withDeadline, type Cancel } from '../../../lib/clock.ts';
import { Fault } from '../../../lib/errors.ts';
import type { Runtime } from '../../../lib/runtime.ts';
import { nameOf } from '../../../pki/certificate.ts';
import { merge, type Merge } from './merge.ts';
import type { TargetReport } from './published-condition.ts';
import { casIn, isHeld, patchFor, sameBundles, type Contents } from './target-contents.ts';
import { labelOf, requestFailure, type TargetObject } from './target-kinds.ts';
import { TargetView, stateOf } from './target-view.ts';
import { ResetBackoff, type Timing } from './timing.ts';

/** How long the watch may take to show a patch, this replica's or the one that beat it, before the target is listed. */
const WATCH_LAG = 1000;
/** Upkeep waits up to this long, so that one of the replicas that see it due does it for all. */
const UPKEEP_SPREAD = 500;

/** Keeps the CAs that this replica needs in one target. */
export class TargetKeeper {
  readonly #target: CaTarget;
  readonly #api: ObjectApi;
  readonly #runtime: Runtime;
  readonly #timing: Timing;
  readonly #onChange: () => void;
  readonly #view: TargetView;
  readonly #watcher: ObjectWatcher;
  readonly #resets: ResetBackoff;
  readonly #backoff: Backoff;
  #needed: readonly X509Certificate[] = [];
  #readFailure: Fault | undefined;
  #patchFailure: Fault | undefined;
  #patching = false;
  /** Set from a patch until the next reading, since the version in hand is of no more use. */
  #relistAt: number | undefined;
  #retryAt = -Infinity;
  #upkeepAt: number | undefined;
  /** Since when reading has worked and this replica's own leases have been in order. */
  #steadySince: number | undefined;
  #cancelWake: Cancel | undefined;
  #stopped = false;

  constructor(target: CaTarget, api: ObjectApi, runtime: Runtime, timing: Timing, onChange: () => void) {
    this.#target = target;
    this.#api = api;
    this.#runtime = runtime;
    this.#timing = timing;
    this.#onChange = onChange;
    this.#view = new TargetView(target, runtime.clock);
    this.#resets = new ResetBackoff(runtime, timing);
    this.#backoff = new Backoff(250, timing.longestRetry, runtime.random);
    const context = { ...runtime, resyncInterval: timing.resync };
    this.#watcher = new ObjectWatcher(api, this.#observer(), context, timing.deadline);
    void this.#watcher.run();
  }

  need(cas: readonly X509Certificate[]): void {
    this.#needed = cas;
    this.#step();
  }

  report(): TargetReport {
    return {
      label: labelOf(this.#target),
      view: this.#view,
      readFailure: this.#readFailure,
      patchFailure: this.#patchFailure,
      isRefreshing: this.#watcher.refreshing,
      isContested: this.#runtime.clock.elapsed() < this.#resets.endsAt,
    };
  }

  refresh(): void {
    this.#retryAt = -Infinity;
    this.#watcher.refresh();
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelWake?.();
    this.#watcher.stop();
  }

  #observer(): ObjectObserver {
    return {
      listed: ({ object, date }, sentAt) => {
        // Leases that a jump of the clock has ended were not given up.
        if (this.#view.serverClock.set(date, sentAt) > this.#timing.resync) this.#steadySince = undefined;
        this.#read(object, true);
      },
      changed: (object) => this.#read(object, false),
      working: () => {
        this.#readFailure = undefined;
        this.#step();
      },
      paused: () => void (this.#view.pausedAt ??= this.#runtime.clock.elapsed()),
      failed: (verb, error) => {
        this.#view.pausedAt ??= this.#runtime.clock.elapsed();
        this.#readFailure = requestFailure(this.#target, verb, error);
        this.#step();
      },
    };
  }

  #read(object: TargetObject | undefined, afterGap: boolean): void {
    const view = this.#view;
    const { state: before, heldSince } = view;
    view.update(object, afterGap);
    if (before.is === 'present' && view.state.is === 'present') {
      const isLost = ({ fingerprint256: ca }: X509Certificate): boolean => heldSince.has(ca) && !view.heldSince.has(ca);
      if (this.#needed.some(isLost) || (before.contents.leases && !view.state.contents.leases))
        this.#resets.noteReset();
    }
    if (view.state.is === 'absent' && before.is !== 'absent')
      this.#runtime.log.warn({ target: labelOf(this.#target) }, 'a target of PUBLISH_CA does not exist yet');
    this.#relistAt = undefined;
    this.#step();
  }

  /** Sends a patch if one is due, and otherwise sleeps until something will be. */
  #step(): void {
    if (this.#stopped) return;
    const now = this.#runtime.clock.elapsed();
    const { state } = this.#view;
    if (this.#readFailure || this.#patchFailure) this.#steadySince = undefined;
    if (this.#relistAt !== undefined && now >= this.#relistAt) {
      this.#relistAt = Infinity;
      if (this.#view.pausedAt === undefined) this.#watcher.relist();
    }

    let patchAt = Infinity;
    if (state.is !== 'present' || this.#needed.length === 0) {
      this.#steadySince = this.#patchFailure = this.#upkeepAt = undefined;
    } else if (!this.#patching && this.#relistAt === undefined) {
      const next = this.#merge(state.contents, now);
      patchAt = this.#schedule(next, now);
      if (patchAt <= now) void this.#patch(state.object, state.contents, next);
    }

    const trustedAt = [...this.#view.heldSince.values()].map((since) => since + this.#timing.publishDelay);
    const times = [patchAt, this.#relistAt ?? Infinity, this.#resets.endsAt, ...trustedAt];
    const wakeAt = Math.min(...times.filter((time) => time > now));
    this.#cancelWake?.();
    if (wakeAt < Infinity) this.#cancelWake = this.#runtime.clock.after(wakeAt - now, () => this.#step());
    this.#onChange();
  }

  #merge(contents: Contents, now: number): Merge {
    const { memory, serverClock } = this.#view;
    const heldSince = new Map([...this.#view.heldSince].map(([ca, since]) => [ca, serverClock.toServer(since)]));
    const mayRemove = now - (this.#steadySince ?? Infinity) >= this.#timing.grace;
    return merge(
      contents,
      { needed: this.#needed, memory, heldSince, mayRemove, now: serverClock.now() },
      this.#timing,
    );
  }

  /** When to send the patch. */
  #schedule({ due }: Merge, now: number): number {
    if (!due) {
      this.#patchFailure = this.#upkeepAt = undefined;
      if (!this.#readFailure) this.#steadySince ??= now;
      return Infinity;
    }
    const wantedAt = due === 'add' ? now : (this.#upkeepAt ??= now + this.#runtime.random() * UPKEEP_SPREAD);
    return Math.max(wantedAt, this.#retryAt, this.#resets.resumesAt);
  }

  async #patch(object: TargetObject, from: Contents, to: Merge): Promise<void> {
    const { clock } = this.#runtime;
    const body = patchFor(this.#target.kind, object, from, to);
    this.#patching = true;
    this.#upkeepAt = undefined;
    try {
      const result = await withDeadline(clock, this.#timing.deadline, (signal) => this.#api.patch(body, signal));
      this.#confirm(result, from, to);
      this.#patchFailure = undefined;
      this.#backoff.reset();
    } catch (error) {
      // These two say only that the target has changed or gone since it was read.
      if (!hasStatus(error, 409) && !hasStatus(error, 404)) this.#patchFailed(error);
    }
    this.#patching = false;
    if (this.#view.version === object.metadata.resourceVersion) this.#relistAt = clock.elapsed() + WATCH_LAG;
    this.#step();
  }

  #confirm(result: TargetObject, from: Contents, to: Merge): void {
    const saved = stateOf(this.#target, result);
    if (saved.is !== 'present' || !sameBundles(to, saved.contents) || saved.contents.leases?.size !== to.leases.size)
      throw new Fault('failed', 'the API server did not keep the change. Look for a mutating webhook that undoes it');
    if (sameBundles(from, to)) return;
    const [before, after] = [casIn(from), casIn(to)];
    const removed = [...before].filter(([ca]) => !after.has(ca)).map(([, ca]) => nameOf(ca));
    const added = [...after].filter(([ca]) => !isHeld(from, ca) && isHeld(to, ca)).map(([, ca]) => nameOf(ca));
    this.#runtime.log.info({ target: labelOf(this.#target), added, removed }, 'changed a caBundle');
  }

  #patchFailed(error: unknown): void {
    const now = this.#runtime.clock.elapsed();
    this.#patchFailure = requestFailure(this.#target, 'patch', error);
    this.#retryAt = now + (error instanceof ApiError ? error.retryAfter : 0) + this.#backoff.next();
    // The watch may have died in silence. A leaf is written without a lease only on the word of a later list.
    if (this.#view.pausedAt === undefined) this.#watcher.relist();
    this.#view.pausedAt ??= now;
  }
}

// Swaps and repairs the files, and keeps their record.
import { isDeepStrictEqual } from 'node:util';
import type { Warning } from '../../../api/conditions.ts';
import type { Cancel } from '../../../lib/clock.ts';
import { isAnotherPod } from '../../../lib/pod-identity.ts';
import { makeFiles } from '../../bundle/files.ts';
import { readingsOf } from '../../sources/registry.ts';
import type { Ledger, Revision } from '../../volume/ledger.ts';
import { wasReplaced } from '../../volume/survey.ts';
import { Volume, type Amendment, type Description } from '../../volume/volume.ts';
import type { BundleState, VolumeState, WantedSet } from '../bundle-state.ts';
import type { VolumeAction } from '../decide.ts';
import type { Lifetime } from '../expiry.ts';
import { needsSwap } from '../holds.ts';
import {
  BEFORE_START,
  afterRepair,
  notNotified,
  notificationRecordOf,
  type NotificationRecord,
} from '../notification-record.ts';
import { NO_TRIAL_RECORD, trialRecordFor } from '../trial-rules.ts';
import { contentsOf, fileNamesOf, issuersOf } from '../volume-contents.ts';
import type { Host } from './host.ts';
import { lifetimeIn, rollbackBlocker } from './rollback-blocker.ts';

// For a reader that has resolved `..data` and not yet opened its file.
const KEEP_PREVIOUS = 5000;

/** Without the fields that are undefined, as the state file would give it back. */
const asStored = (record: object = {}): unknown => JSON.parse(JSON.stringify(record));

export class Writer {
  readonly #host: Host;
  readonly #timers = new Set<Cancel>();
  #volume?: Volume;
  #leaf?: { readonly digest?: string; readonly lifetime?: Lifetime };
  /** The volume has outlived the pod that wrote it. */
  #isInherited = false;

  constructor(host: Host) {
    this.#host = host;
  }

  /** Opening only reads. `reopen` is for a folder that another certferry writes. */
  open(reopen = false): Volume {
    if (this.#volume && !reopen) return this.#volume;
    const { spec, mode } = this.#host.state();
    const { disk, clock } = this.#host.dependencies;
    const volume = (this.#volume = new Volume(disk, spec.dir, clock.now(), fileNamesOf(spec)));
    if (volume.stateProblem && mode !== 'follow') this.#host.reporter.log.error({}, volume.stateProblem);
    return volume;
  }

  get volumeWithFiles(): Volume | undefined {
    try {
      return this.open().hasFiles ? this.#volume : undefined;
    } catch {
      // The loop meets the same error, and reports it.
      return undefined;
    }
  }

  /** The volume as the bundle's state knows it. `found` is what the caller has learned besides. */
  describe(volume: Volume, found: Partial<VolumeState>): { ledger: Ledger; disk: VolumeState } {
    const { ledger, hasFiles, damaged } = volume;
    if (ledger.current?.digest !== this.#leaf?.digest) {
      const lifetime = lifetimeIn(contentsOf(volume), this.#host.dependencies.clock.now());
      this.#leaf = { digest: damaged.length ? undefined : ledger.current?.digest, lifetime };
    }
    return { ledger, disk: { hasFiles, damaged, leaf: this.#leaf?.lifetime, ...found } };
  }

  async perform(action: VolumeAction): Promise<void> {
    if (action.type === 'write') await this.#write(action.set, action.bypass);
    else if (action.type === 'rollBack') await this.#rollBack();
    else this.#repair();
  }

  /** If the change cannot be saved, it holds in memory until a repair saves it. */
  amend(change: Amendment): void {
    const volume = this.open();
    if ('proven' in change) this.#discardLater(volume, volume.current?.proven);
    try {
      volume.amend(change);
    } catch (error) {
      return this.fail(error);
    }
    this.#host.emit({ type: 'amended', ledger: volume.ledger });
  }

  fail(error: unknown): void {
    const { spec, ledger } = this.#host.state();
    const result = this.#host.reporter.volumeFailure(spec.dir, error);
    this.#host.emit({ type: 'writeFailed', result, ledger: this.#volume?.ledger ?? ledger });
  }

  stop(): void {
    for (const cancel of this.#timers) cancel();
  }

  #repair(): void {
    const { pod, ticksSinceBoot } = this.#host.dependencies;
    const volume = this.open();
    const { current } = volume;
    let isRelinked = false;
    if (current && (current.pod ? isAnotherPod(current.pod, pod) : wasReplaced(current, pod))) {
      this.#isInherited = true;
      volume.amend({ ...BEFORE_START, ...NO_TRIAL_RECORD, pod, earlierIssuers: [] });
    }
    volume.repair(() => {
      if (volume.current) volume.amend(afterRepair(this.#host.state(), volume.current));
      isRelinked = true;
    });
    if (isRelinked) this.#host.reporter.repaired();
    const found = { needsRepair: false, ...(isRelinked ? { swapTicks: ticksSinceBoot() } : {}) };
    this.#host.emit({ type: 'written', ...this.describe(volume, found) });
  }

  /** What the state file records of a set that can change while its files stay the same. */
  #factsOf(set: WantedSet, volume: Volume): Omit<Description, 'digest' | 'writtenAt' | 'owed'> {
    const { name, spec, versions, retiring, leafSource = null, provenance, trust } = set;
    const { pod } = this.#host.dependencies;
    const facts = { set: name, versions, retiring, leafSource, provenance, pod, ...fileNamesOf(spec) };
    if (!trust) return facts;
    // A CA stays published while the application may still serve a leaf of it.
    const issuers = trust.issuers.map(String);
    const earlier = new Set(issuersOf(volume.current, contentsOf(volume)));
    return { ...facts, issuers, earlierIssuers: [...earlier].filter((pem) => !issuers.includes(pem)) };
  }

  async #write(set: WantedSet, bypass?: Warning): Promise<void> {
    const state = this.#host.state();
    const volume = this.open();
    if (!needsSwap(state, set)) {
      const facts = { ...this.#factsOf(set, volume), ...trialRecordFor(state, set) };
      if (!isDeepStrictEqual(asStored({ ...volume.current, ...facts }), asStored(volume.current))) volume.amend(facts);
      return this.#host.emit({ type: 'written', set, ...this.describe(volume, {}) });
    }
    const files = await makeFiles(set.files);
    if (this.#host.isWithdrawn(state)) return;
    const { reporter, dependencies } = this.#host;
    const previous = volume.current;
    const isFirst = !previous || (this.#isInherited && state.mode === 'init');
    const isRepair = set.digest === previous?.digest;
    const notifications = isFirst
      ? this.#recordForFirstFiles()
      : isRepair
        ? this.#recordAfterRepair(state, previous)
        : notNotified(state);
    const writtenAt = dependencies.clock.now();
    const trial = trialRecordFor(this.#host.state(), set, bypass);
    const description = { ...this.#factsOf(set, volume), ...notifications, ...trial, digest: set.digest, writtenAt };
    volume.swap(files, description, this.#host.readClock());
    // This spares reading the leaf back and parsing it again.
    if (set.leaf) this.#leaf = { digest: set.digest, lifetime: set.leaf };
    if (isRepair) reporter.repaired();
    else reporter.swapped(volume.current, isFirst);
    this.#afterSwap(volume, previous, set);
  }

  /** The proven files go in as a new generation, so that whoever watches their times or the link sees a change. */
  async #rollBack(): Promise<void> {
    const { reporter, dependencies } = this.#host;
    const state = this.#host.state();
    const volume = this.open();
    const files = volume.readProven();
    const waiver = await rollbackBlocker(state, files, readingsOf(this.#host.watchers()), dependencies.clock.now());
    if (this.#host.isWithdrawn(state)) return;
    const { current: failed, proven, comparison, rejected } = volume.ledger;
    if (waiver || !files || !proven) return this.amend({ ...NO_TRIAL_RECORD, proven: files && proven, waiver });
    const earlierIssuers = failed?.issuers && issuersOf(failed).filter((pem) => !proven.issuers?.includes(pem));
    const times = { writtenAt: dependencies.clock.now(), unchangedSince: undefined, writtenBeforeStartAt: undefined };
    const description = { ...proven, ...notNotified(state), ...times, earlierIssuers, comparison, rejected };
    volume.swap(files, description, this.#host.readClock());
    reporter.rolledBack(volume.current);
    this.#afterSwap(volume, failed);
  }

  #recordForFirstFiles(): NotificationRecord {
    const state = this.#host.state();
    return notNotified(
      state,
      state.mode !== 'run' ? 'early' : state.arrival && (this.#host.wasReady() ? 'late' : state.arrival),
    );
  }

  /** The kubelet changes modes for fsGroup, which is no news to the application. */
  #recordAfterRepair(state: BundleState, previous: Revision): NotificationRecord {
    return state.disk.hasFiles && state.disk.drift === 'modes'
      ? notificationRecordOf(previous)
      : afterRepair(state, previous);
  }

  #afterSwap(volume: Volume, previous: Revision | undefined, set?: WantedSet): void {
    const found = { drift: undefined, swapTicks: this.#host.dependencies.ticksSinceBoot() };
    for (const revision of [previous, previous?.proven]) this.#discardLater(volume, revision);
    // A failure after the swap must not keep the application from hearing of it.
    try {
      volume.tidy(previous);
    } finally {
      this.#host.emit({ type: 'written', set, isSwap: true, ...this.describe(volume, found) });
    }
  }

  #discardLater(volume: Volume, previous: Revision | undefined): void {
    if (!previous) return;
    const cancel = this.#host.dependencies.clock.after(KEEP_PREVIOUS, () => {
      this.#timers.delete(cancel);
      try {
        volume.discard(previous.name);
      } catch (error) {
        this.fail(error);
      }
    });
    this.#timers.add(cancel);
  }
}

import type { CaTarget } from '../../../config/spec.ts';
import { ServerClock } from '../../../kube/server-clock.ts';
import type { Clock } from '../../../lib/clock.ts';
import { within, type Fault } from '../../../lib/errors.ts';
import type { Memory } from './merge.ts';
import { casIn, heldCas, readContents, type Contents } from './target-contents.ts';
import { labelOf, type TargetObject } from './target-kinds.ts';

export type TargetState =
  | { readonly is: 'unread' }
  | { readonly is: 'absent' }
  | { readonly is: 'invalid'; readonly problem: Fault }
  | { readonly is: 'present'; readonly object: TargetObject; readonly contents: Contents };

export function stateOf(target: CaTarget, object: TargetObject | undefined): TargetState {
  try {
    const contents = object && readContents(target.kind, object);
    return object && contents?.bundles.length ? { is: 'present', object, contents } : { is: 'absent' };
  } catch (error) {
    return { is: 'invalid', problem: within(`cannot publish the CA to ${labelOf(target)}`, error) };
  }
}

/** What one replica has seen of one target. Its times are those of `clock.elapsed`. */
export class TargetView {
  readonly serverClock: ServerClock;
  state: TargetState = { is: 'unread' };
  memory: Memory = { leases: new Map(), cas: new Map() };
  /** For each CA that every caBundle holds. */
  heldSince: ReadonlyMap<string, number> = new Map();
  /** Set while changes would go unseen. */
  pausedAt: number | undefined;
  readonly #target: CaTarget;
  readonly #clock: Clock;

  constructor(target: CaTarget, clock: Clock) {
    this.#target = target;
    this.#clock = clock;
    this.serverClock = new ServerClock(clock);
  }

  get version(): string | undefined {
    return this.state.is === 'present' ? this.state.object.metadata.resourceVersion : undefined;
  }

  /** `afterGap` says that there may have been other states since the last one. */
  update(object: TargetObject | undefined, afterGap: boolean): void {
    this.pausedAt = undefined;
    if (object && object.metadata.resourceVersion === this.version) return;
    this.state = stateOf(this.#target, object);
    const before = this.heldSince;
    this.heldSince = new Map();
    if (this.state.is !== 'present') return;

    const { contents } = this.state;
    const now = this.#clock.elapsed();
    const since = (fingerprint: string): number => {
      if (!afterGap) return before.get(fingerprint) ?? now;
      const recorded = contents.leases?.get(fingerprint)?.heldSince;
      return recorded === undefined ? now : Math.min(now, this.serverClock.toElapsed(recorded));
    };
    this.heldSince = new Map(heldCas(contents).map((fingerprint) => [fingerprint, since(fingerprint)]));

    const leases = contents.leases ?? this.memory.leases;
    const leased = [...this.memory.cas, ...casIn(contents)].filter(([fingerprint]) => leases.has(fingerprint));
    this.memory = { leases, cas: new Map(leased) };
  }

  /** How long the CA is known to have been held, if it was when last seen. */
  heldFor(fingerprint: string): number | undefined {
    const since = this.heldSince.get(fingerprint);
    return since === undefined ? undefined : (this.pausedAt ?? this.#clock.elapsed()) - since;
  }

  /** How long no replica will remove the CA. */
  keptFor(fingerprint: string): number {
    if (this.state.is !== 'present') return 0;
    const isRemovable = this.state.contents.bundles.some(({ entries }) =>
      entries.some((entry) => entry.addedByCertferry && entry.certificate.fingerprint256 === fingerprint),
    );
    return isRemovable ? (this.memory.leases.get(fingerprint)?.neededUntil ?? 0) - this.serverClock.now() : Infinity;
  }
}

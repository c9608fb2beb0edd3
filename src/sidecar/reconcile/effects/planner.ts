// Which set the newest readings give.
import { createHash } from 'node:crypto';
import { failed, passed, pending } from '../../../api/conditions.ts';
import { sourcesOf, type BundleSpec } from '../../../config/spec.ts';
import type { Clock } from '../../../lib/clock.ts';
import { explain, isBug, reportBug } from '../../../lib/errors.ts';
import type { Log } from '../../../lib/logger.ts';
import type { Readings } from '../../bundle/inputs.ts';
import { isAnyOverlapOver } from '../../bundle/cas.ts';
import { NO_OTHER_CAS, type AcceptedPlan, type OtherCas } from '../../bundle/plan-types.ts';
import { planBundle } from '../../bundle/plan.ts';
import { planRetirement } from '../../bundle/retire.ts';
import { versionOf } from '../../sources/watcher.ts';
import type { Volume } from '../../volume/volume.ts';
import type { PlanOutcome, WantedSet } from '../bundle-state.ts';
import { lifetimeOf, type Lifetime } from '../expiry.ts';
import { contentsOf } from '../volume-contents.ts';

const RETRY_AFTER_BUG = 60_000;

/** Of several leaves, the one that next runs out. One that is over already counts only if all are. */
export function firstToEnd(lifetimes: readonly Lifetime[], now: number): Lifetime | undefined {
  const sorted = lifetimes.toSorted((a, b) => a.end - b.end);
  return sorted.find(({ end }) => end >= now) ?? sorted.at(-1);
}

function wantedSet(plan: AcceptedPlan, spec: BundleSpec, readings: Readings, volume: Volume, now: number): WantedSet {
  const versions = Object.fromEntries([...readings].map(([label, reading]) => [label, versionOf(reading)]));
  // Parsed certificates are large, and the rest is kept for as long as the set stays.
  const { certificates: { chains = [], cas = [] } = {}, ...kept } = plan;
  const fingerprints = [...chains.flat(), ...cas].map(({ fingerprint256 }) => fingerprint256);
  const name = nameSet(
    fingerprints.filter((one) => !(one in plan.retiring)),
    versions,
  );
  const digest = volume.digest(plan.files);
  const leaf = firstToEnd(
    chains.flatMap(([certificate]) => (certificate ? lifetimeOf(certificate) : [])),
    now,
  );
  return {
    ...kept,
    name,
    exactName: nameSet([digest], versions),
    digest,
    spec,
    readings,
    versions,
    leaf,
  };
}

export class Planner {
  readonly #clock: Clock;
  readonly #log: Log;
  #otherCas = NO_OTHER_CAS;
  #last?: {
    readonly inputs: readonly unknown[];
    readonly present?: string;
    readonly plannedAt: number;
    readonly decision: PlanOutcome;
  };

  constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.#log = log;
  }

  /** The same inputs give the same plan until its `requeueAt`, so a resync parses nothing. */
  async plan(spec: BundleSpec, readings: Readings, volume: Volume, otherCas = NO_OTHER_CAS): Promise<PlanOutcome> {
    this.#otherCas = otherCas;
    if (readings.size < sourcesOf(spec).length) return { result: pending('AwaitingSource'), warnings: [] };
    const [last, now, inputs] = [this.#last, this.#clock.now(), [spec, volume, otherCas.version, ...readings.values()]];
    const isInDate = last && now >= last.plannedAt && now < (last.decision.requeueAt ?? Infinity);
    // A refusal may rest on a set that has since been taken back.
    const isForThisSet = last?.decision.newest !== undefined || last?.present === volume.current?.digest;
    if (isInDate && isForThisSet && inputs.every((input, index) => input === last.inputs[index])) return last.decision;
    const decision = await this.#decide(spec, readings, volume, now, otherCas);
    this.#last = { inputs, present: volume.current?.digest, plannedAt: now, decision };
    return decision;
  }

  /** What to keep in the volume while the newest readings cannot go there. A bad source must not prolong the trust in a removed CA. */
  async maintain(
    lastGood: WantedSet | undefined,
    spec: BundleSpec,
    readings: Readings,
    volume: Volume,
  ): Promise<WantedSet | undefined> {
    const now = this.#clock.now();
    if (!volume.current || !isAnyOverlapOver(volume.current.retiring, spec.caOverlap, now)) return lastGood;
    if (lastGood) {
      // The leaf is already in use, expired or not.
      const lenient = { ...lastGood.spec, caOverlap: spec.caOverlap, allowExpired: true };
      const { newest } = await this.#decide(lenient, lastGood.readings, volume, now, this.#otherCas);
      if (newest) return newest;
    }
    const plan = await planRetirement(spec, readings, contentsOf(volume), now, this.#otherCas);
    const { versions, set: name = '' } = volume.current;
    return plan ? { ...wantedSet(plan, spec, new Map(), volume, now), name, versions } : lastGood;
  }

  async #decide(
    spec: BundleSpec,
    readings: Readings,
    volume: Volume,
    now: number,
    otherCas: OtherCas,
  ): Promise<PlanOutcome> {
    try {
      const plan = await planBundle(spec, readings, contentsOf(volume), now, otherCas);
      const { warnings, requeueAt } = plan;
      if (plan.verdict === 'refused') return { result: failed(plan.reason, plan.message), warnings, requeueAt };
      return {
        result: passed('SetAccepted'),
        newest: wantedSet(plan, spec, readings, volume, now),
        warnings,
        requeueAt,
      };
    } catch (error) {
      const message = isBug(error) ? reportBug(error, this.#log).message : `cannot check the values: ${explain(error)}`;
      return { result: failed('InternalError', message), warnings: [], requeueAt: now + RETRY_AFTER_BUG };
    }
  }
}

/**
 * A name for a set that is the same in every replica, and safe to publish: no secret value goes into it.
 * Leave out the CAs that are retiring, since each pod drops those in its own time.
 */
export function nameSet(fingerprints: readonly string[], versions: Readonly<Record<string, string | null>>): string {
  const parts = [...fingerprints, ...Object.entries(versions).map(([source, version]) => `${source}@${version}`)];
  return createHash('sha256').update(JSON.stringify(parts.sort())).digest('hex').slice(0, 16);
}

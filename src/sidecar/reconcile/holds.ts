// Which set the volume should hold, what keeps the newest one out, and when that ends.
import type { Warning } from '../../api/conditions.ts';
import { isoTime } from '../../lib/clock.ts';
import { presentSet, type BundleState, type Time, type WantedSet } from './bundle-state.ts';
import type { Lifetime } from './expiry.ts';
import { failsEitherWay } from './trial-rules.ts';

const LAST_SHARE = 1 / 20;
const LAST_HOUR = 3_600_000;

export interface Hold {
  readonly by: 'rejection' | 'gate' | 'rollout';
  readonly set: WantedSet;
  /** By the wall clock. */
  readonly until?: number;
}

export interface Choice {
  /** Nothing if the files must stay as they are, and this process cannot make them again. */
  readonly set?: WantedSet;
  readonly awaitsPublishing?: boolean;
  readonly hold?: Hold;
  /** Why a set that was held goes in after all. */
  readonly waiver?: Warning;
}

/** When a hold that protects this leaf ends. `jitter` is from 0 up to 1; the last quarter is left for the swap. */
export const holdEnd = ({ start, end }: Lifetime, jitter: number): number =>
  Math.floor(end - Math.min((end - start) * LAST_SHARE, LAST_HOUR) * (1 - 0.75 * jitter));

/** Nothing if there is no leaf to protect, or the other would not outlast it. */
export const holdEndFor = (
  kept: Lifetime | undefined,
  other: Lifetime | undefined,
  jitter: number,
): number | undefined => (kept && other && other.end > kept.end ? holdEnd(kept, jitter) : undefined);

export const endedByExpiry = (end: number): Warning => ({
  reason: 'HoldEnded',
  message: `the leaf before this one expires at ${isoTime(end)}, so the newest set is in use for good`,
});

function holdOn(state: BundleState, set: WantedSet | undefined): Hold | undefined {
  const { spec, mode, ledger, disk, observed } = state;
  if (!set || set.digest === ledger.current?.digest || !(disk.hasFiles || presentSet(state))) return undefined;
  const until = holdEndFor(disk.leaf, set.leaf, state.jitter);
  if (set.digest === ledger.rejected?.digest) return { by: 'rejection', set, until };
  if (observed?.value.verdicts.some(({ mayWrite, condition }) => !mayWrite && condition === 'Cleared'))
    return { by: 'gate', set, until };
  const isTriedByNewPods = spec.rollout && spec.trial > 0 && mode === 'run' && set === observed?.value.newest;
  return isTriedByNewPods && ledger.current?.proof ? { by: 'rollout', set, until } : undefined;
}

function waiverOf(state: BundleState, { by, set, until = Infinity }: Hold, time: Time): Warning | undefined {
  if (state.observed?.value.forced?.includes(set.exactName))
    return { reason: 'HoldForced', message: `the set ${set.name} was held, and is in use for good by force` };
  if (state.disk.leaf && time.now >= until) return endedByExpiry(state.disk.leaf.end);
  if (by !== 'rejection' || !failsEitherWay(state)) return undefined;
  const message = `the application fails on the proven files too, so the newest set is in use after all: ${state.ledger.rejected?.cause}`;
  return { reason: 'TrialInconclusive', message };
}

export function choose(state: BundleState, time: Time): Choice {
  const { newest, fallback, verdicts = [] } = state.observed?.value ?? {};
  const candidate = newest ?? fallback;
  const found = holdOn(state, candidate);
  const waiver = found && waiverOf(state, found, time);
  const hold = waiver ? undefined : found;
  const awaitsPublishing = newest && verdicts.some(({ mayWrite, condition }) => !mayWrite && condition === 'Published');
  if (!hold && !awaitsPublishing) return { set: candidate, waiver };
  const mayRetire = newest && !verdicts.some(({ keepsRetiringCas }) => keepsRetiringCas);
  return { set: mayRetire ? fallback : presentSet(state), awaitsPublishing, hold };
}

export const needsSwap = ({ ledger, disk }: BundleState, set: WantedSet): boolean =>
  set.digest !== ledger.current?.digest || !disk.hasFiles || disk.drift !== undefined;

/** Whether a folder that another certferry keeps holds what this one would have put there. */
export const isFollowed = (state: BundleState, { set, hold }: Choice): boolean =>
  hold !== undefined || (set !== undefined && !needsSwap(state, set));

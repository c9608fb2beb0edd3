// Which set the volume should hold, what keeps the newest one out, and when that ends.
import type { Warning } from '../../api/conditions.ts';
import { isoTime } from '../../lib/clock.ts';
import type { Ledger } from '../volume/ledger.ts';
import { presentSet, type BundleState, type Time, type WantedSet } from './bundle-state.ts';
import type { Lifetime } from './expiry.ts';

const LAST_SHARE = 1 / 20;
const LAST_HOUR = 3_600_000;

export interface Hold {
  readonly by: 'trial' | 'gate' | 'rollout';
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
  readonly bypass?: Warning;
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

/** The set is rejected, or waits while the proven one has its turn. */
export const isKeptOutByTrial = ({ rejected, comparison }: Ledger, digest: string): boolean =>
  rejected?.digest === digest || (comparison?.digest === digest && comparison.failure !== undefined);

function holdOn(state: BundleState, set: WantedSet | undefined): Hold | undefined {
  const { spec, mode, ledger, disk, observed } = state;
  if (!set || set.digest === ledger.current?.digest || !(disk.hasFiles || presentSet(state))) return undefined;
  const until = holdEndFor(disk.leaf, set.leaf, state.jitter);
  if (isKeptOutByTrial(ledger, set.digest)) return { by: 'trial', set, until };
  if (observed?.value.clearances.some(({ mayWrite, condition }) => !mayWrite && condition === 'Cleared'))
    return { by: 'gate', set, until };
  const isTriedByNewPods = spec.rollout && spec.trial > 0 && mode === 'run' && set === observed?.value.newest;
  return isTriedByNewPods && ledger.current?.proof ? { by: 'rollout', set, until } : undefined;
}

function bypassOf(state: BundleState, { set, until = Infinity }: Hold, time: Time): Warning | undefined {
  if (state.observed?.value.forced?.includes(set.exactName))
    return { reason: 'HoldForced', message: `the set ${set.name} was held, and is in use for good by force` };
  return state.disk.leaf && time.now >= until ? endedByExpiry(state.disk.leaf.end) : undefined;
}

export function choose(state: BundleState, time: Time): Choice {
  const { newest, fallback, firstSet, clearances = [] } = state.observed?.value ?? {};
  if (firstSet && !state.ledger.current) return firstSet === 'undecided' ? {} : { set: firstSet };
  const candidate = newest ?? fallback;
  const found = holdOn(state, candidate);
  const bypass = found && bypassOf(state, found, time);
  const hold = bypass ? undefined : found;
  const awaitsPublishing =
    newest && clearances.some(({ mayWrite, condition }) => !mayWrite && condition === 'Published');
  if (!hold && !awaitsPublishing) return { set: candidate, bypass };
  const mayRetire = newest && !clearances.some(({ keepsRetiringCas }) => keepsRetiringCas);
  return { set: mayRetire ? fallback : presentSet(state), awaitsPublishing, hold };
}

export const needsSwap = ({ ledger, disk }: BundleState, set: WantedSet): boolean =>
  set.digest !== ledger.current?.digest || !disk.hasFiles || disk.drift !== undefined;

/** Whether a folder that another certferry keeps holds what this one would have put there. */
export const isFollowed = (state: BundleState, { set, hold }: Choice): boolean =>
  hold !== undefined || (set !== undefined && !needsSwap(state, set));

// The protocol's first half: whether a pod may take its newest set.
import { failed, passed, pending, type StepResult } from '../../../api/conditions.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { CanaryVerdict, Claim, SetRecord } from './records.ts';
import type { Names, Replica } from './replica.ts';

/** A claim that lapses proves nothing, but a set that kills its pod must not kill each in turn. */
export const MOST_CLAIMS = 2;
/** A claim from further ahead was made before the API server's clock was set back. */
const CLOCK_TOLERANCE = 60_000;

/** For pulling the application's image and starting it. */
const LONGEST_START = 5 * 60_000;

export type Clearance =
  /** The pod may take it. */
  | { readonly is: 'needless' | 'failingAlready' | 'mine' }
  | { readonly is: 'passed'; readonly verdict: CanaryVerdict }
  /** The pod keeps its files. */
  | { readonly is: 'unclaimed' }
  | { readonly is: 'claimed'; readonly claim: Claim; readonly forThisSet: boolean }
  | { readonly is: 'failed'; readonly verdict: CanaryVerdict }
  | { readonly is: 'lapsed'; readonly claims: readonly Claim[] };

export const admits = ({ is }: Clearance): boolean => ['needless', 'failingAlready', 'mine', 'passed'].includes(is);

export const isOwn = (by: Pick<Claim, 'pod' | 'uid'>, { pod, uid }: Replica): boolean =>
  by.pod === pod && by.uid === uid;

export const isLive = ({ from, until }: Claim, now: number): boolean => now < until && now > from - CLOCK_TOLERANCE;

export const concerns = (record: SetRecord, { bundle, settings }: Replica): boolean =>
  record.bundle === bundle && record.settings === settings;

export const isNamed = (record: SetRecord, names: Names = []): boolean =>
  record.names.some((name) => names.includes(name));

/** There are several if two pods claimed one content under different names before any had seen both. */
export const recordsOf = (records: readonly SetRecord[], replica: Replica, names?: Names): SetRecord[] =>
  records.filter((record) => concerns(record, replica) && isNamed(record, names));

/** A failure outweighs a pass. */
export function verdictIn(records: readonly SetRecord[]): CanaryVerdict | undefined {
  const verdicts = records.flatMap(({ verdict }) => verdict ?? []);
  return verdicts.find(({ passed }) => !passed) ?? verdicts[0];
}

/** One pod at a time is the canary, for all bundles and sets. So bundles that change together are tried together. */
export function rivalClaim(records: readonly SetRecord[], replica: Replica, now: number): Claim | undefined {
  return records
    .flatMap(({ claims, verdict }) => (verdict ? [] : claims))
    .find((claim) => isLive(claim, now) && !isOwn(claim, replica));
}

function clearanceInLease(records: readonly SetRecord[], replica: Replica, now: number): Clearance {
  const own = recordsOf(records, replica, replica.newest);
  const verdict = verdictIn(own);
  if (verdict) return { is: verdict.passed ? 'passed' : 'failed', verdict };
  const claims = own.flatMap((record) => record.claims);
  const mine = claims.find((claim) => isOwn(claim, replica));
  const rival = rivalClaim(records, replica, now);
  // A pod whose claim has lapsed is counted already, so it may still try.
  if (mine && (isLive(mine, now) || !rival)) return { is: 'mine' };
  const isSpent = claims.length >= MOST_CLAIMS && !claims.some((claim) => isLive(claim, now));
  if (isSpent) return { is: 'lapsed', claims };
  return rival ? { is: 'claimed', claim: rival, forThisSet: claims.includes(rival) } : { is: 'unclaimed' };
}

const recordsNamed = (records: readonly SetRecord[], bundle: string, name: string): SetRecord[] =>
  records.filter((record) => record.bundle === bundle && record.names.includes(name));

/** Whether a set has failed, or a canary is trying it now, under any settings. */
export function isDisputed(records: readonly SetRecord[], bundle: string, name: string, now: number): boolean {
  const own = recordsNamed(records, bundle, name);
  const verdict = verdictIn(own);
  return verdict ? !verdict.passed : own.some(({ claims }) => claims.some((claim) => isLive(claim, now)));
}

/** What the Lease says of a set, under any settings. Nothing if no pod has claimed it. */
export function outcomeOf(
  records: readonly SetRecord[],
  bundle: string,
  name: string,
): 'passed' | 'unproven' | undefined {
  const own = recordsNamed(records, bundle, name);
  if (own.length === 0) return undefined;
  return verdictIn(own)?.passed ? 'passed' : 'unproven';
}

/**
 * How long the application must fail on the proven files before the pod takes a set that is held. Those files protect
 * nothing by then. But a moment's trouble must not bring in a set that is known to fail, and a slow start must not bring
 * in the set that the pod avoided by starting on the kept one.
 */
export function patienceOf(records: readonly SetRecord[], replica: Replica, { is }: Clearance): number {
  const isUnproven = replica.newest?.some((name) => outcomeOf(records, replica.bundle, name) === 'unproven');
  if (replica.isStarting && isUnproven) return LONGEST_START;
  return is === 'failed' || is === 'lapsed' ? replica.trial : 0;
}

export function clearanceOf(records: readonly SetRecord[], replica: Replica, now: number): Clearance {
  if (replica.position === 'needsNothing') return { is: 'needless' };
  const clearance = clearanceInLease(records, replica, now);
  if (admits(clearance) || replica.failingFor === undefined || replica.position === 'blocked') return clearance;
  return replica.failingFor < patienceOf(records, replica, clearance) ? clearance : { is: 'failingAlready' };
}

/** The clearance as the condition `Cleared`. */
export function describeClearance(clearance: Clearance): StepResult {
  switch (clearance.is) {
    case 'needless':
      return passed('CanaryNotNeeded');
    case 'failingAlready':
      return passed('CanaryNotNeeded', 'the application fails on the files that it has, so it takes the newest set');
    case 'mine':
      return passed('CanaryClaimed');
    case 'passed':
      return passed('CanaryPassed', `the newest set passed its trial in the pod ${clearance.verdict.pod}`);
    case 'unclaimed':
      return pending('AwaitingCanary', 'the newest set waits for a pod that is healthy on proven files to claim it');
    case 'claimed': {
      const { pod, until } = clearance.claim;
      const set = clearance.forThisSet ? 'the newest set' : 'another set';
      return pending('AwaitingCanary', `the pod ${pod} is trying ${set}; its claim lapses at ${isoTime(until)}`);
    }
    case 'failed': {
      const { pod, cause = 'it gave no cause' } = clearance.verdict;
      return failed('CanaryFailed', `the newest set failed its trial in the pod ${pod}: ${cause}`);
    }
    case 'lapsed': {
      const pods = clearance.claims.map(({ pod }) => pod).join(' and ');
      return failed(
        'CanaryFailed',
        `the pods ${pods} tried the newest set and gave no verdict, so it counts as failed`,
      );
    }
  }
}

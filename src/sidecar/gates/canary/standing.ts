// The protocol's first half: whether a pod may take its newest set.
import { failed, passed, pending, type StepResult } from '../../../api/conditions.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { CanaryVerdict, Claim, SetRecord } from './records.ts';
import type { Names, Replica } from './replica.ts';

/** A claim that lapses proves nothing, but a set that kills its pod must not kill each in turn. */
export const MOST_CLAIMS = 2;
/** A claim from further ahead was made before the API server's clock was set back. */
const CLOCK_TOLERANCE = 60_000;

export type Standing =
  /** The pod may take it. */
  | { readonly is: 'needless' | 'failingAlready' | 'mine' }
  | { readonly is: 'passed'; readonly verdict: CanaryVerdict }
  /** The pod keeps its files. */
  | { readonly is: 'unclaimed' }
  | { readonly is: 'claimed'; readonly claim: Claim; readonly forThisSet: boolean }
  | { readonly is: 'failed'; readonly verdict: CanaryVerdict }
  | { readonly is: 'lapsed'; readonly claims: readonly Claim[] };

export const admits = ({ is }: Standing): boolean => ['needless', 'failingAlready', 'mine', 'passed'].includes(is);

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

function standingInLease(records: readonly SetRecord[], replica: Replica, now: number): Standing {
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

export function standingOf(records: readonly SetRecord[], replica: Replica, now: number): Standing {
  if (replica.position === 'needsNothing') return { is: 'needless' };
  const standing = standingInLease(records, replica, now);
  if (admits(standing) || replica.failingFor === undefined || replica.position === 'blocked') return standing;
  // The files that it would keep do not work, and a plain mount would give it the newest. But a moment's trouble
  // must not hand it a set that is known to fail.
  const isKnownBad = standing.is === 'failed' || standing.is === 'lapsed';
  return isKnownBad && replica.failingFor < replica.trial ? standing : { is: 'failingAlready' };
}

export function describeStanding(standing: Standing): StepResult {
  switch (standing.is) {
    case 'needless':
      return passed('CanaryNotNeeded');
    case 'failingAlready':
      return passed('CanaryNotNeeded', 'the application fails on the files that it has, so it takes the newest set');
    case 'mine':
      return passed('CanaryClaimed');
    case 'passed':
      return passed('CanaryPassed', `the newest set passed its trial in the pod ${standing.verdict.pod}`);
    case 'unclaimed':
      return pending('AwaitingCanary', 'the newest set waits for a pod that is healthy on proven files to claim it');
    case 'claimed': {
      const { pod, until } = standing.claim;
      const set = standing.forThisSet ? 'the newest set' : 'another set';
      return pending('AwaitingCanary', `the pod ${pod} is trying ${set}; its claim lapses at ${isoTime(until)}`);
    }
    case 'failed': {
      const { pod, cause = 'it gave no cause' } = standing.verdict;
      return failed('CanaryFailed', `the newest set failed its trial in the pod ${pod}: ${cause}`);
    }
    case 'lapsed': {
      const pods = standing.claims.map(({ pod }) => pod).join(' and ');
      return failed(
        'CanaryFailed',
        `the pods ${pods} tried the newest set and gave no verdict, so it counts as failed`,
      );
    }
  }
}

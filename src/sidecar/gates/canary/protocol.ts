// The canary's protocol, with no I/O. There is no leader: every pod runs `decide`, and writes by compare-and-swap.
//
// 1. One pod that is healthy on proven files claims the new set, and tries it. The rest keep their files.
// 2. It writes the verdict. After a pass the rest take the set, and after a failure they do not.
// 3. A claim is renewed while its trial runs. After one that lapses, one more pod may try. A pod that is shut down gives
//    its claim back, which then counts for nothing.
// 4. A pod says nothing about the set that it started on.
// 5. A pod that sees the same content under a new name adds that name to the record.
import { earliest } from '../../../lib/clock.ts';
import {
  MOST_CLAIMS,
  concerns,
  isLive,
  isNamed,
  isOwn,
  patienceOf,
  recordsOf,
  rivalClaim,
  clearanceOf,
  verdictIn,
  type Clearance,
} from './clearance.ts';
import {
  MOST_NAMES,
  MOST_RECORDS,
  asLine,
  withNewRecord,
  type CanaryVerdict,
  type Claim,
  type SetRecord,
} from './records.ts';
import type { Names, Replica } from './replica.ts';

/** How long a canary waits for its application to recover on the proven files. The kubelet may have to restart it. */
const recoveryTime = ({ trial }: Replica): number => trial + 15_000;
/** Long enough for most verdicts, so that a claim is seldom renewed. */
const claimTime = (replica: Replica): number => replica.trial + recoveryTime(replica) + 5000;
const RENEW_BELOW = 15_000;
/** Longer than a comparison in which the kubelet backs off each restart. A trial that hangs must not hold all others. */
const LONGEST_RENEWAL = 20 * 60_000;
/** After an outage, the canary has this long to give its verdict before another pod takes over. */
const AFTER_OUTAGE = 10_000;
/** Time for a pod that knows two names to be one content to say so. */
const AWAIT_CARRY = 1000;

/** By the API server's clock. */
export interface Time {
  readonly now: number;
  /** Since when this pod has been in touch with the API server without a failure. */
  readonly inTouchSince: number;
}

export interface Write {
  readonly does: 'claim' | 'renew' | 'pass' | 'fail' | 'giveBack' | 'letLapse' | 'withdraw' | 'carry';
  readonly records: readonly SetRecord[];
  /** The least and the most to wait first, so that replicas do not all write at once. Then decide again. */
  readonly wait?: readonly [number, number];
}

export interface CanaryStep {
  readonly clearance: Clearance;
  readonly write?: Write;
  /** When the same inputs may give another action. */
  readonly wakeAt?: number;
}

interface Amendment {
  readonly does: Write['does'];
  readonly change: Partial<SetRecord>;
}

type Rule = (records: readonly SetRecord[], replica: Replica, time: Time) => Write | undefined;

/** Changes the newest record of a set, or a blank one if it has none. */
function amend(
  records: readonly SetRecord[],
  replica: Replica,
  names: Names,
  change: (record: Pick<SetRecord, 'claims'>) => Partial<SetRecord>,
): SetRecord[] {
  const found = recordsOf(records, replica, names).at(-1);
  if (found) return replace(records, found, change(found));
  const blank = { bundle: replica.bundle, settings: replica.settings, names, claims: [] };
  return withNewRecord(records, { ...blank, ...change(blank) });
}

const replace = (records: readonly SetRecord[], old: SetRecord, change: Partial<SetRecord>): SetRecord[] =>
  records.map((record) => (record === old ? { ...old, ...change } : record));

const othersIn = ({ claims }: Pick<SetRecord, 'claims'>, replica: Replica): Claim[] =>
  claims.filter((claim) => !isOwn(claim, replica));

/** This pod's claims that still lack a verdict. */
function openClaims(records: readonly SetRecord[], replica: Replica): { record: SetRecord; claim: Claim }[] {
  return records
    .filter((record) => concerns(record, replica) && !record.verdict)
    .flatMap((record) => record.claims.filter((claim) => isOwn(claim, replica)).map((claim) => ({ record, claim })));
}

function withClaim(records: readonly SetRecord[], replica: Replica, names: Names, now: number): SetRecord[] {
  const { pod, uid } = replica;
  const claim = { pod, uid, from: now, until: now + claimTime(replica) };
  return amend(records, replica, names, ({ claims }) => ({ claims: [...claims, claim] }));
}

const failureOf = ({ pod, uid }: Replica, cause: string): CanaryVerdict => ({
  passed: false,
  pod,
  uid,
  cause: asLine(cause),
});

/** What this pod must write about one of its claims, if anything. A verdict counts even when it is late. */
function followUp(record: SetRecord, claim: Claim, replica: Replica, now: number): Amendment | undefined {
  const { pod, uid, current, rejected, newest, isStopping } = replica;
  const others = othersIn(record, replica);
  const giveBack: Amendment = { does: 'giveBack', change: { claims: others } };
  const endAt = (does: 'renew' | 'letLapse', until: number): Amendment | undefined =>
    isLive(claim, now) ? { does, change: { claims: [...others, { ...claim, until }] } } : undefined;
  const state = current && isNamed(record, current.names) ? current.state : undefined;
  const rejection = rejected && isNamed(record, rejected.names) ? rejected : undefined;

  // In a pod that is being deleted, the application ends before its sidecar hears of that. Only an application that
  // recovers on the proven files, or stays down in a pod that lives on, shows that the set was the cause.
  if (rejection && (replica.isHealthy || (!isStopping && rejection.age >= recoveryTime(replica))))
    return { does: 'fail', change: { verdict: failureOf(replica, rejection.cause) } };
  if (state === 'passedTrial') return { does: 'pass', change: { verdict: { passed: true, pod, uid } } };
  if (isStopping) return giveBack;

  if (rejection || state === 'onTrial') {
    const isDue = now >= claim.until - RENEW_BELOW && now < claim.from + replica.trial + LONGEST_RENEWAL;
    return isDue ? endAt('renew', now + claimTime(replica)) : undefined;
  }
  // The trial may yet go on. If it does not, the claim lapses and counts, since the set may have broken the application.
  if (state === 'inconclusive') return undefined;
  if (!state && isNamed(record, newest)) return replica.position === 'blocked' ? giveBack : undefined;
  return state || newest ? endAt('letLapse', now) : undefined;
}

/** Rules 2 and 3: each claim ends in a verdict, lapses, or is given back. */
const followClaims: Rule = (records, replica, { now }) => {
  for (const { record, claim } of openClaims(records, replica)) {
    const amendment = followUp(record, claim, replica, now);
    if (amendment) return { does: amendment.does, records: replace(records, record, amendment.change) };
  }
  return undefined;
};

/** The set has since been proven in this very pod, as after a forced hold. Its failure then shows nothing. */
const withdrawFailure: Rule = (records, replica, { now }) => {
  const { pod, uid, current } = replica;
  const record = recordsOf(records, replica, current?.names).find(
    ({ verdict }) => verdict && !verdict.passed && isOwn(verdict, replica),
  );
  if (!record || current?.state === 'onTrial' || current?.state === 'inconclusive') return undefined;
  const claims = [...othersIn(record, replica), { pod, uid, from: now, until: now }];
  return { does: 'withdraw', records: replace(records, record, { claims, verdict: undefined }) };
};

/** The ledger outlives a Lease that is deleted or edited, so a pod puts back the failure or the trial that it knows of. */
const restore: Rule = (records, replica, { now }) => {
  const { current, rejected, newest } = replica;
  // Or two pods could go on pushing each other's records out.
  if (records.length >= MOST_RECORDS) return undefined;
  const isNewest = (names: Names): boolean => names.some((name) => newest?.includes(name));

  if (rejected && isNewest(rejected.names) && replica.isHealthy) {
    if (verdictIn(recordsOf(records, replica, rejected.names))) return undefined;
    const verdict = failureOf(replica, rejected.cause);
    return { does: 'fail', records: amend(records, replica, rejected.names, () => ({ verdict })) };
  }
  if (current?.state !== 'onTrial' || !isNewest(current.names) || replica.isStopping) return undefined;
  const own = recordsOf(records, replica, current.names);
  const claims = own.flatMap((record) => record.claims);
  const isCounted = claims.length >= MOST_CLAIMS || claims.some((claim) => isOwn(claim, replica));
  if (isCounted || verdictIn(own) || rivalClaim(records, replica, now)) return undefined;
  return { does: 'claim', records: withClaim(records, replica, current.names, now) };
};

/** Rule 5. A full record takes only the newest name, so that pods which lag do not take turns to push names out. */
const carryForward: Rule = (records, replica) => {
  const { newest = [] } = replica;
  for (const record of recordsOf(records, replica, newest)) {
    const hasRoom = new Set([...record.names, ...newest]).size <= MOST_NAMES;
    const missing = (hasRoom ? newest : newest.slice(-1)).filter((name) => !record.names.includes(name));
    if (missing.length === 0) continue;
    const names = [...record.names, ...missing].slice(-MOST_NAMES);
    return { does: 'carry', records: replace(records, record, { names }), wait: [0, 250] };
  }
  return undefined;
};

/** Whether the newest set could be one that has not passed, under a name that this pod missed. */
function mayBeRenamed(records: readonly SetRecord[], replica: Replica): boolean {
  const ofBundle = records.filter((record) => concerns(record, replica));
  const lastKnown = ofBundle.findLastIndex((record) => isNamed(record, replica.seen));
  return ofBundle.slice(lastKnown + 1).some(({ verdict }) => !verdict?.passed);
}

/** Rules 1 and 4: only a pod that waits claims, and a pod never waits for the set that it started on. */
const claim: Rule = (records, replica, { now, inTouchSince }) => {
  const { newest } = replica;
  if (!newest || replica.position !== 'waits' || !replica.isHealthy || replica.isStopping) return undefined;
  if (clearanceOf(records, replica, now).is !== 'unclaimed') return undefined;
  const takesOver = recordsOf(records, replica, newest).some(({ claims }) => claims.length > 0);
  if (takesOver && now < inTouchSince + AFTER_OUTAGE) return undefined;
  const least = mayBeRenamed(records, replica) ? AWAIT_CARRY : 0;
  return { does: 'claim', records: withClaim(records, replica, newest, now), wait: [least, least + 500] };
};

const RULES: readonly Rule[] = [followClaims, withdrawFailure, restore, carryForward, claim];

function nextMoment(
  records: readonly SetRecord[],
  replica: Replica,
  clearance: Clearance,
  time: Time,
): number | undefined {
  const { now, inTouchSince } = time;
  const { rejected, failingFor } = replica;
  const verdictDue = rejected && now + recoveryTime(replica) - rejected.age;
  const renewals = openClaims(records, replica).map(({ claim }) => claim.until - RENEW_BELOW);
  if (replica.position === 'needsNothing') return earliest([verdictDue, ...renewals], now);
  const lapses = records.flatMap(({ claims, verdict }) => (verdict ? [] : claims.map(({ until }) => until)));
  const takeover = lapses.length > 0 ? inTouchSince + AFTER_OUTAGE : undefined;
  const patienceEnd = failingFor === undefined ? undefined : now + patienceOf(records, replica, clearance) - failingFor;
  return earliest([verdictDue, ...renewals, ...lapses, takeover, patienceEnd], now);
}

export function decide(records: readonly SetRecord[], replica: Replica, time: Time): CanaryStep {
  let write: Write | undefined;
  for (const rule of RULES) write ??= rule(records, replica, time);
  const clearance = clearanceOf(records, replica, time.now);
  return { clearance, write, wakeAt: nextMoment(records, replica, clearance, time) };
}

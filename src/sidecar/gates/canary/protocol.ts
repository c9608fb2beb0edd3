// The canary's protocol, with no I/O. There is no leader: every pod runs `decide`, and writes by compare-and-swap.
//
// 1. One pod that is healthy on proven files claims the new set, and tries it. The rest keep their files.
// 2. It writes the verdict. After a pass the rest take the set, and after a failure they do not.
// 3. After a claim that lapses, one more pod may try. A pod that is shut down gives its claim back.
// 4. A new pod starts on the newest set, and says nothing about it.
// 5. A pod that sees the same content under a new name adds that name to the record.
import { earliest } from '../../../lib/clock.ts';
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
import {
  MOST_CLAIMS,
  concerns,
  isLive,
  isNamed,
  isOwn,
  recordsOf,
  rivalClaim,
  standingOf,
  verdictIn,
  type Standing,
} from './standing.ts';

/** How long a canary waits for its application to recover on the proven files. The kubelet may have to restart it. */
const recoveryTime = ({ trial }: Replica): number => trial + 15_000;
/** Long enough for any verdict, so a claim is never renewed. */
const claimTime = (replica: Replica): number => replica.trial + recoveryTime(replica) + 5000;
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
  readonly does: 'claim' | 'pass' | 'fail' | 'giveBack' | 'letLapse' | 'withdraw' | 'carry';
  readonly records: readonly SetRecord[];
  /** The least and the most to wait first, so that replicas do not all write at once. Then decide again. */
  readonly wait?: readonly [number, number];
}

export interface Action {
  readonly standing: Standing;
  readonly write?: Write;
  /** When the same inputs may give another action. */
  readonly wakeAt?: number;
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

/** Rules 2 and 3: each claim ends in a verdict, lapses, or is given back. A verdict counts even when it is late. */
const endClaim: Rule = (records, replica, { now }) => {
  const { pod, uid, current, rejected, newest, isStopping } = replica;
  for (const { record, claim } of openClaims(records, replica)) {
    const write = (does: Write['does'], change: Partial<SetRecord>): Write => ({
      does,
      records: replace(records, record, change),
    });
    const others = othersIn(record, replica);
    const letLapse = isLive(claim, now) && write('letLapse', { claims: [...others, { ...claim, until: now }] });
    const giveBack = write('giveBack', { claims: others });

    if (rejected && isNamed(record, rejected.names)) {
      // In a pod that is being deleted, the application ends before its sidecar hears of that. Only an application
      // that recovers on the proven files, or stays down in a pod that lives on, shows that the set was the cause.
      const isShown = replica.isHealthy || (!isStopping && rejected.age >= recoveryTime(replica));
      if (isShown) return write('fail', { verdict: failureOf(replica, rejected.cause) });
      if (isStopping && letLapse) return letLapse;
    } else if (current && isNamed(record, current.names)) {
      if (current.state === 'passedTrial') return write('pass', { verdict: { passed: true, pod, uid } });
      if (current.state === 'onTrial' && isStopping) return giveBack;
      if (current.state === 'untried' && letLapse) return letLapse;
    } else if (isNamed(record, newest)) {
      if (isStopping || replica.position === 'blocked') return giveBack;
    } else if ((newest || isStopping) && letLapse) return letLapse;
  }
  return undefined;
};

/** The set went in after all, as when the application failed on the proven files too. Its failure then shows nothing. */
const withdrawFailure: Rule = (records, replica, { now }) => {
  const { pod, uid, current } = replica;
  const record = recordsOf(records, replica, current?.names).find(
    ({ verdict }) => verdict && !verdict.passed && isOwn(verdict, replica),
  );
  if (!record || current?.state === 'onTrial') return undefined;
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
  if (standingOf(records, replica, now).is !== 'unclaimed') return undefined;
  const takesOver = recordsOf(records, replica, newest).some(({ claims }) => claims.length > 0);
  if (takesOver && now < inTouchSince + AFTER_OUTAGE) return undefined;
  const least = mayBeRenamed(records, replica) ? AWAIT_CARRY : 0;
  return { does: 'claim', records: withClaim(records, replica, newest, now), wait: [least, least + 500] };
};

const RULES: readonly Rule[] = [endClaim, withdrawFailure, restore, carryForward, claim];

function nextMoment(records: readonly SetRecord[], replica: Replica, { now, inTouchSince }: Time): number | undefined {
  const lastWord = replica.rejected && now + recoveryTime(replica) - replica.rejected.age;
  if (replica.position === 'needsNothing') return earliest([lastWord], now);
  const lapses = records.flatMap(({ claims, verdict }) => (verdict ? [] : claims.map(({ until }) => until)));
  const takeover = lapses.length > 0 ? inTouchSince + AFTER_OUTAGE : undefined;
  const givesUp = replica.failingFor === undefined ? undefined : now + replica.trial - replica.failingFor;
  return earliest([lastWord, ...lapses, takeover, givesUp], now);
}

export function decide(records: readonly SetRecord[], replica: Replica, time: Time): Action {
  let write: Write | undefined;
  for (const rule of RULES) write ??= rule(records, replica, time);
  return { standing: standingOf(records, replica, time.now), write, wakeAt: nextMoment(records, replica, time) };
}

// What each thing that happens does to a bundle's state. It is pure.
import { failed, passed, type StepResult, type Warning } from '../../api/conditions.ts';
import { showAddress } from '../../config/spec.ts';
import { backoff } from '../../lib/backoff.ts';
import type { Ledger } from '../volume/ledger.ts';
import { conditions, notified } from './bundle-conditions.ts';
import {
  NEW_APPLICATION,
  type Application,
  type BundleState,
  type Disk,
  type Examination,
  type Handshakes,
  type Observation,
  type Stamp,
  type Target,
  type Telling,
  type Time,
  type WantedSet,
} from './bundle-state.ts';
import { checkupAfter, hasHadItsChance, isJudged, isTrialEnding } from './trial-rules.ts';

// Old and new workers share a port for a moment after a reload, so one good answer proves little.
const MATCHES_NEEDED = 3;
const MATCH_SPACING = 100;

/** What one handshake showed. Without a `doubt`, the application presents the leaf and its chain. */
export interface Handshake extends Pick<Handshakes, 'warnings' | 'served'> {
  readonly doubt?: Warning;
}

/** `at` is the stamp at which the work began. */
export type Event =
  | ({ type: 'configured' } & Pick<BundleState, 'spec' | 'gates'>)
  | { type: 'read'; result: StepResult; isChange?: boolean }
  | { type: 'resync' | 'refresh' | 'clockSet' | 'gateWoke' | 'timePassed' | 'ended' }
  | { type: 'observed'; at: Stamp; observation: Observation; ledger: Ledger; disk: Disk }
  | { type: 'written'; ledger: Ledger; disk: Disk; set?: WantedSet; isSwap?: boolean }
  | { type: 'amended'; ledger: Ledger }
  | { type: 'writeFailed'; result: StepResult; ledger: Ledger }
  | { type: 'crashed'; result: StepResult }
  | { type: 'loaded'; targets: readonly Target[] }
  | { type: 'told'; id: string; receipt: string; sent: boolean }
  | { type: 'confirmed'; at: Stamp; id: string; result: StepResult }
  | { type: 'probed'; at: Stamp; handshake: Handshake }
  | { type: 'restarted'; id: string }
  | { type: 'restartFailed'; cause: string }
  | { type: 'examined'; at: Stamp; examination: Examination }
  | { type: 'noLeaf'; at: Stamp; result?: StepResult };

/** `jitter` is a random number from 0 up to 1. */
export type Moment = Time & { readonly jitter: number };

function countUp(state: BundleState, ...counters: (keyof Stamp)[]): BundleState {
  const now = { ...state.now };
  for (const counter of counters) now[counter]++;
  return { ...state, now };
}

const newsForGates = (state: BundleState): BundleState => (state.gates.length > 0 ? countUp(state, 'gates') : state);

const withApplication = (state: BundleState, change: Partial<Application>): BundleState => ({
  ...state,
  application: { ...state.application, ...change },
});

function withTelling(state: BundleState, id: string, change: Telling): BundleState {
  const { tellings } = state.application;
  return withApplication(state, { tellings: { ...tellings, [id]: { ...tellings[id], ...change } } });
}

function withDisk(state: BundleState, ledger: Ledger, disk: Disk, haveFilesChanged = false): BundleState {
  const next = { ...state, ledger, disk: { ...state.disk, ...disk } };
  if (!haveFilesChanged && disk.hasFiles === state.disk.hasFiles) return next;
  return { ...countUp(next, 'files'), application: NEW_APPLICATION };
}

function written(state: BundleState, event: Event & { type: 'written' }, { elapsed }: Time): BundleState {
  const { ledger, disk, set, isSwap } = event;
  const sets = set ? [set, ...state.planned] : state.planned;
  // A set that changed nothing must not cause another plan, which might give yet another such set.
  const isNews = !set || ledger.current !== state.ledger.current;
  return {
    ...withDisk(isNews ? countUp(state, 'gates') : state, ledger, disk, disk.swapTicks !== undefined),
    planned: [ledger.current, ledger.proven].flatMap((one) => sets.find(({ digest }) => digest === one?.digest) ?? []),
    isOpen: true,
    swappedAt: isSwap ? elapsed : state.swappedAt,
    failure: undefined,
    failures: set ? 0 : state.failures,
  };
}

function writeFailed(
  state: BundleState,
  { result, ledger }: Event & { type: 'writeFailed' },
  time: Moment,
): BundleState {
  const retryAt = time.elapsed + backoff(500, 15_000, state.failures, time.jitter);
  const isProofUnsaved =
    state.failure?.isProofUnsaved === true || ledger.current?.proof !== state.ledger.current?.proof;
  return {
    ...newsForGates(state),
    ledger,
    disk: { ...state.disk, needsRepair: true },
    isOpen: true,
    failure: { at: state.now, value: result, retryAt, isProofUnsaved },
    failures: state.failures + 1,
  };
}

function matched({ result, matches, ...rest }: Handshakes, at: Stamp, { elapsed }: Time): Handshakes {
  if (matches + 1 < MATCHES_NEEDED) return { ...rest, result, matches: matches + 1, nextAt: elapsed + MATCH_SPACING };
  return { result: { at, value: passed('LeafServed') }, matches: MATCHES_NEEDED, failures: 0, reloads: 0 };
}

/** For as long as something else is served, the reloads that can do no harm are repeated, less and less often. */
function probed(state: BundleState, at: Stamp, { doubt, warnings, served }: Handshake, time: Moment): BundleState {
  const before = state.application.handshakes;
  if (!doubt) return withApplication(state, { handshakes: { ...matched(before, at, time), warnings, served } });
  const { elapsed, jitter } = time;
  const isDown = doubt.reason === 'NotListening';
  const reloadAt = isDown ? Infinity : (before.reloadAt ?? elapsed + backoff(4000, 300_000, before.reloads, jitter));
  // Deliveries are spaced, so one just before the end of a trial would hold up the way back.
  const mustReload = elapsed >= reloadAt && !isTrialEnding(state, time);
  const reloads = before.reloads + Number(mustReload);
  // Until a reload is overdue, something else being served only means that the application is still at work.
  const isEarly = reloads === 0 && doubt.reason !== 'InternalError';
  const address = state.spec.verifyAddress && showAddress(state.spec.verifyAddress);
  const message = `${address} does not serve the new leaf${isEarly || isDown ? ' yet' : ''}: ${doubt.message}`;
  const handshakes = {
    result: { at, value: failed(isEarly && !isDown ? 'AwaitingReload' : doubt.reason, message) },
    served,
    matches: 0,
    failures: before.failures + 1,
    reloads,
    nextAt: elapsed + backoff(100, 5000, before.failures, jitter),
    reloadAt: isDown || mustReload ? undefined : reloadAt,
  };
  const endedIt = (target: Target): boolean => target.isProcess && state.ledger.current?.restarted === true;
  return (state.targets ?? [])
    .filter((target) => mustReload && target.repeatable && !endedIt(target))
    .reduce((next, { id }) => withTelling(next, id, { mustRepeat: true }), withApplication(state, { handshakes }));
}

function changeBy(state: BundleState, event: Event, time: Moment): BundleState {
  switch (event.type) {
    case 'configured': {
      const { spec, gates } = event;
      return { ...countUp(state, 'spec'), spec, gates, targets: undefined, application: NEW_APPLICATION };
    }
    case 'read':
      return { ...(event.isChange ? countUp(state, 'inputs') : state), read: event.result };
    case 'resync':
      return countUp(state, 'look');
    case 'refresh':
      return countUp(state, 'look', 'refresh');
    case 'clockSet':
      return countUp(state, 'inputs');
    case 'gateWoke':
      return countUp(state, 'gates');
    case 'timePassed':
      return state;
    case 'observed':
      return { ...withDisk(state, event.ledger, event.disk), observed: { at: event.at, value: event.observation } };
    case 'written':
      return written(state, event, time);
    case 'amended':
      return { ...newsForGates(state), ledger: event.ledger };
    case 'writeFailed':
      return writeFailed(state, event, time);
    case 'crashed':
      return withApplication(state, { bug: { at: state.now, value: event.result } });
    case 'loaded':
      return { ...state, targets: event.targets };
    case 'told': {
      const { result, sentAt, mustRepeat } = state.application.tellings[event.id] ?? {};
      // After tries that failed, the application gets the whole of its trial.
      return withTelling(mustRepeat ? state : withApplication(state, { toldAt: undefined }), event.id, {
        receipt: event.receipt,
        sentAt: event.sent ? time.elapsed : sentAt,
        result: result?.value.status === 'False' ? result : undefined,
        mustRepeat: false,
      });
    }
    case 'confirmed':
      return withTelling(state, event.id, { result: { at: event.at, value: event.result } });
    case 'ended':
      return (state.targets ?? [])
        .filter(({ isProcess }) => isProcess)
        .reduce(
          (next, { id }) => withTelling(next, id, { result: undefined }),
          withApplication(state, { hasEnded: true }),
        );
    case 'restarted':
      return withTelling(state, event.id, { hasRestarted: true });
    case 'restartFailed':
      return withApplication(state, { restartFailure: event.cause });
    case 'examined':
      return withApplication(newsForGates(state), { checkup: checkupAfter(state, event, notified(state), time) });
    case 'probed':
      return probed(state, event.at, event.handshake, time);
    case 'noLeaf': {
      const handshakes = { ...NEW_APPLICATION.handshakes, result: { at: event.at, value: event.result } };
      return withApplication(state, { handshakes });
    }
  }
}

/** The application may start without a bundle that is not required. A value that then appears is a change. */
function withArrival(state: BundleState, time: Time): BundleState {
  const { spec, arrival, ledger } = state;
  if (spec.required || !arrival || ledger.current) return state;
  // A discovered bundle exists because a list succeeded, whatever failed before that.
  const failures = conditions(state, time).filter(
    ({ type, status }) => status === 'False' && !(spec.discovered && type === 'Read'),
  );
  const isRefused = failures.some(({ type, reason }) => type === 'Accepted' && reason !== 'InternalError');
  return failures.length === 0 ? state : { ...state, arrival: isRefused ? undefined : 'late' };
}

function withToldAt(state: BundleState, { elapsed }: Time): BundleState {
  const { application, targets, disk } = state;
  if (!isJudged(state) || application.toldAt !== undefined || !disk.hasFiles) return state;
  return targets?.every((target) => hasHadItsChance(state, target))
    ? withApplication(state, { toldAt: elapsed })
    : state;
}

export const applyEvent = (state: BundleState, event: Event, time: Moment): BundleState =>
  withToldAt(withArrival(changeBy(state, event, time), time), time);

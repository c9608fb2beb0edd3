// What each thing that happens does to a bundle's state. It is pure.
import { failed, passed, type StepResult, type Warning } from '../../api/conditions.ts';
import { showAddress } from '../../config/spec.ts';
import { backoff } from '../../lib/backoff.ts';
import type { Ledger } from '../volume/ledger.ts';
import { conditions, notified } from './bundle-conditions.ts';
import {
  NEW_APPLICATION,
  type ApplicationState,
  type BundleState,
  type VolumeState,
  type HealthSample,
  type Handshakes,
  type Observation,
  type Generations,
  type NotifierInfo,
  type NotificationState,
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
  | { type: 'observed'; at: Generations; observation: Observation; ledger: Ledger; disk: VolumeState }
  | { type: 'written'; ledger: Ledger; disk: VolumeState; set?: WantedSet; isSwap?: boolean }
  | { type: 'amended'; ledger: Ledger }
  | { type: 'writeFailed'; result: StepResult; ledger: Ledger }
  | { type: 'crashed'; result: StepResult }
  | { type: 'loaded'; targets: readonly NotifierInfo[] }
  | { type: 'told'; id: string; receipt: string; sent: boolean }
  | { type: 'confirmed'; at: Generations; id: string; result: StepResult }
  | { type: 'probed'; at: Generations; handshake: Handshake }
  | { type: 'restarted'; id: string }
  | { type: 'restartFailed'; cause: string }
  | { type: 'examined'; at: Generations; examination: HealthSample }
  | { type: 'noLeaf'; at: Generations; result?: StepResult };

/** `jitter` is a random number from 0 up to 1. */
export type Moment = Time & { readonly jitter: number };

function countUp(state: BundleState, ...counters: (keyof Generations)[]): BundleState {
  const now = { ...state.now };
  for (const counter of counters) now[counter]++;
  return { ...state, now };
}

const newsForGates = (state: BundleState): BundleState => (state.gates.length > 0 ? countUp(state, 'gates') : state);

const withApplication = (state: BundleState, change: Partial<ApplicationState>): BundleState => ({
  ...state,
  application: { ...state.application, ...change },
});

function withTelling(state: BundleState, id: string, change: NotificationState): BundleState {
  const { notifications: tellings } = state.application;
  return withApplication(state, { notifications: { ...tellings, [id]: { ...tellings[id], ...change } } });
}

function withDisk(state: BundleState, ledger: Ledger, disk: VolumeState, haveFilesChanged = false): BundleState {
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

function matched({ result, matches, ...rest }: Handshakes, at: Generations, { elapsed }: Time): Handshakes {
  if (matches + 1 < MATCHES_NEEDED) return { ...rest, result, matches: matches + 1, nextAt: elapsed + MATCH_SPACING };
  return { result: { at, value: passed('LeafServed') }, matches: MATCHES_NEEDED, failures: 0, reloads: 0 };
}

/** For as long as something else is served, the reloads that can do no harm are repeated, less and less often. */
function probed(
  state: BundleState,
  at: Generations,
  { doubt, warnings, served }: Handshake,
  time: Moment,
): BundleState {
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
  const endedIt = (target: NotifierInfo): boolean => target.isProcess && state.ledger.current?.restarted === true;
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
      return countUp(state, 'resync');
    case 'refresh':
      return countUp(state, 'resync', 'refresh');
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
      const { result, sentAt, mustRepeat } = state.application.notifications[event.id] ?? {};
      // After tries that failed, the application gets the whole of its trial.
      return withTelling(mustRepeat ? state : withApplication(state, { notifiedAt: undefined }), event.id, {
        deliveryId: event.receipt,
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
      return withApplication(newsForGates(state), { health: checkupAfter(state, event, notified(state), time) });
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
  if (!isJudged(state) || application.notifiedAt !== undefined || !disk.hasFiles) return state;
  return targets?.every((target) => hasHadItsChance(state, target))
    ? withApplication(state, { notifiedAt: elapsed })
    : state;
}

export const applyEvent = (state: BundleState, event: Event, time: Moment): BundleState =>
  withToldAt(withArrival(changeBy(state, event, time), time), time);

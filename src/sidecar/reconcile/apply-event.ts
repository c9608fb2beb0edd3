// The next state of a bundle after each event. These functions are pure.
import type { StepResult } from '../../api/conditions.ts';
import { backoff } from '../../lib/backoff.ts';
import type { Verification } from '../verify/verification.ts';
import type { Ledger } from '../volume/ledger.ts';
import { conditions, notified } from './bundle-conditions.ts';
import {
  NEW_APPLICATION,
  type ApplicationState,
  type BundleState,
  type VolumeState,
  type HealthSample,
  type Observation,
  type Observed,
  type Generations,
  type NotifierInfo,
  type NotificationState,
  type Time,
  type WantedSet,
} from './bundle-state.ts';
import {
  ENDING_WINDOW,
  hasChecks,
  hasTriedToNotify,
  historyAfter,
  isOnTrial,
  isTrialEnding,
  isUnhealthy,
} from './health-history.ts';

// A process that ends this soon after a reload signal ended because of it.
const CERTAIN_WITHIN = 2000;

/** `at` gives the generations at which the work began. */
export type Event =
  | ({ type: 'configured' } & Pick<BundleState, 'spec' | 'gates'>)
  | { type: 'read'; result: StepResult; isChange?: boolean }
  | { type: 'resync' | 'refresh' | 'clockSet' | 'podChanged' | 'gateWoke' | 'timePassed' | 'ended' }
  | { type: 'observed'; at: Generations; observation: Observation; ledger: Ledger; disk: VolumeState }
  | { type: 'written'; ledger: Ledger; disk: VolumeState; set?: WantedSet; isSwap?: boolean }
  | { type: 'amended'; ledger: Ledger }
  | { type: 'writeFailed'; result: StepResult; ledger: Ledger }
  | { type: 'crashed'; step: 'Notified' | 'Verified'; result: StepResult }
  | { type: 'loaded'; notifiers: readonly NotifierInfo[] }
  | { type: 'notified'; id: string; receipt: string; sent: boolean }
  | { type: 'confirmed'; at: Generations; id: string; result: StepResult }
  | { type: 'verified'; at: Generations; verification: Verification }
  | { type: 'restarted'; id: string }
  | { type: 'restartFailed'; cause: string }
  | { type: 'sampled'; at: Generations; sample: HealthSample };

export interface Moment extends Time {
  /** A random number from 0 up to 1. */
  readonly jitter: number;
  /** Another bundle's newest set may be what the application fails on. */
  readonly hasOtherSuspect: boolean;
}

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

function withNotification(state: BundleState, id: string, change: NotificationState): BundleState {
  const { notifications } = state.application;
  return withApplication(state, { notifications: { ...notifications, [id]: { ...notifications[id], ...change } } });
}

function withDisk(state: BundleState, ledger: Ledger, disk: VolumeState, haveFilesChanged = false): BundleState {
  const next = { ...state, ledger, disk: { ...state.disk, ...disk } };
  if (!haveFilesChanged && disk.hasFiles === state.disk.hasFiles) return next;
  const { health, exit } = state.application;
  const hasRun = health?.value.isRunning === true && !exit;
  const wasUnhealthyBefore = health?.value.unhealthy !== undefined;
  return { ...countUp(next, 'files'), application: { ...NEW_APPLICATION, hasRun, wasUnhealthyBefore } };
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

/** For as long as an earlier leaf is served, the reloads that can do no harm are repeated. */
function verified(state: BundleState, { at, verification }: Event & { type: 'verified' }, time: Time): BundleState {
  const next = withApplication(state, { verification: { at, value: verification } });
  // Deliveries are spaced, so one at the end of a trial would hold up the way back.
  if (!verification.isReloadDue || isTrialEnding(state, time)) return next;
  const endedIt = (notifier: NotifierInfo): boolean => notifier.isProcess && state.ledger.current?.restarted === true;
  return (state.notifiers ?? [])
    .filter((notifier) => notifier.repeatable && !endedIt(notifier))
    .reduce((repeating, { id }) => withNotification(repeating, id, { mustRepeat: true }), next);
}

/** The process that got a reload signal has ended. */
function ended(state: BundleState, { elapsed }: Time): BundleState {
  const processes = (state.notifiers ?? []).filter(({ isProcess }) => isProcess);
  const sentAt = Math.max(...processes.map(({ id }) => state.application.notifications[id]?.sentAt ?? -Infinity));
  const isCertain = elapsed - sentAt <= CERTAIN_WITHIN;
  const cause = `the application ended ${isCertain ? 'when it should have reloaded' : 'during the trial'}`;
  const next = withApplication(state, {
    signalledProcessEnded: elapsed - sentAt <= ENDING_WINDOW ? 'soon' : 'later',
    hasRun: false,
    // That process has had the new set too, so its end says nothing against the proven one.
    exit: isOnTrial(state) ? { symptom: 'ended', cause, isCertain } : undefined,
  });
  return processes.reduce((unconfirmed, { id }) => withNotification(unconfirmed, id, { result: undefined }), next);
}

function sampled(state: BundleState, sample: Observed<HealthSample>, time: Moment): BundleState {
  const next = withApplication(newsForGates(state), {
    health: historyAfter(state, sample, notified(state), time),
    ...(sample.value.isRunning && { hasRun: true, exit: undefined }),
  });
  return isUnhealthy(next) && next.application.notifiedAt === undefined
    ? withApplication(next, { skipsSplay: true, wasUnhealthyBefore: true })
    : next;
}

function changeBy(state: BundleState, event: Event, time: Moment): BundleState {
  switch (event.type) {
    case 'configured': {
      const { spec, gates } = event;
      return { ...countUp(state, 'spec'), spec, gates, notifiers: undefined, application: NEW_APPLICATION };
    }
    case 'read':
      return { ...(event.isChange ? countUp(state, 'inputs') : state), read: event.result };
    case 'resync':
      return countUp(state, 'resync');
    case 'refresh':
      return countUp(state, 'resync', 'refresh');
    case 'clockSet':
    case 'podChanged':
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
      return withApplication(state, { bug: { at: state.now, value: event.result, step: event.step } });
    case 'loaded':
      return { ...state, notifiers: event.notifiers };
    case 'notified': {
      const { result, sentAt, mustRepeat } = state.application.notifications[event.id] ?? {};
      // After tries that failed, the application gets the whole of its trial.
      return withNotification(mustRepeat ? state : withApplication(state, { notifiedAt: undefined }), event.id, {
        deliveryId: event.receipt,
        sentAt: event.sent ? time.elapsed : sentAt,
        result: result?.value.status === 'False' ? result : undefined,
        mustRepeat: false,
      });
    }
    case 'confirmed':
      return withNotification(state, event.id, { result: { at: event.at, value: event.result } });
    case 'ended':
      return ended(state, time);
    case 'restarted':
      return withNotification(withApplication(state, { hasRun: true }), event.id, { hasRestarted: true });
    case 'restartFailed':
      return withApplication(state, { hasRun: true, exit: { symptom: 'ended', cause: event.cause } });
    case 'sampled':
      return sampled(state, { at: event.at, value: event.sample }, time);
    case 'verified':
      return verified(state, event, time);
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

/** The samples from before that moment concern the earlier files. */
function withNotifiedAt(state: BundleState, { elapsed }: Time): BundleState {
  const { application, notifiers, disk } = state;
  if (!hasChecks(state) || application.notifiedAt !== undefined || !disk.hasFiles) return state;
  return notifiers?.every((notifier) => hasTriedToNotify(state, notifier))
    ? withApplication(state, { notifiedAt: elapsed, health: undefined })
    : state;
}

export function applyEvent(state: BundleState, event: Event, time: Moment): BundleState {
  const next = withNotifiedAt(withArrival(changeBy(state, event, time), time), time);
  return time.hasOtherSuspect ? withApplication(next, { sharesTrial: true }) : next;
}

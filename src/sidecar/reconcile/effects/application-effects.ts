// Tells the application of a change, and observes what it does.
import { failed, passed } from '../../../api/conditions.ts';
import type { BundleSpec } from '../../../config/spec.ts';
import { sleep } from '../../../lib/clock.ts';
import { isBug, isFault, reportBug, within } from '../../../lib/errors.ts';
import { idOf } from '../../bundle/provenance.ts';
import { RESTART_POLL, type Notifier, type RestartPhase } from '../../notify/notifier.ts';
import { checkHealth } from '../../verify/health-check.ts';
import { isVerified } from '../../verify/pod-verifier.ts';
import type { Depth, Survey } from '../../verify/survey.ts';
import { depthAfter, isEarlierLeaf, unservedIn, verificationAfter } from '../../verify/verification.ts';
import { changedAt } from '../../volume/change-times.ts';
import type { Revision } from '../../volume/ledger.ts';
import type { Event } from '../apply-event.ts';
import { notified } from '../bundle-conditions.ts';
import { isCurrent } from '../bundle-state.ts';
import type { ApplicationAction } from '../decide.ts';
import { LONGEST_BACK_OFF, isUnderTest } from '../health-history.ts';
import { swapTicksOf } from '../notification-record.ts';
import { reloadsOf } from '../report/bundle-evidence.ts';
import { contentsOf, contentsOfRevision } from '../volume-contents.ts';
import type { Host } from './host.ts';
import type { Writer } from './writer.ts';

type Answer = Promise<Event | undefined>;

function presentsLeafOf(revision: Revision | undefined, { leaves }: Survey): boolean {
  const ids = revision ? contentsOfRevision(revision, []).leafIds : [];
  return leaves.some(({ presented }) => presented !== undefined && ids.includes(idOf(presented)));
}

export class ApplicationEffects {
  readonly #host: Host;
  readonly #writer: Writer;
  /** They remember whether the application was ever seen, and so outlive a set of files. */
  #notifiers = new Map<string, Notifier>();
  #remembered?: { readonly spec: BundleSpec; readonly generation: string };

  constructor(host: Host, writer: Writer) {
    this.#host = host;
    this.#writer = writer;
  }

  /** It never rejects. Once the signal has aborted, the answer counts for nothing. */
  async perform(action: ApplicationAction, signal: AbortSignal): Answer {
    try {
      return await this.#start(action, signal);
    } catch (error) {
      const result = failed('InternalError', reportBug(error, this.#host.reporter.log).message);
      return { type: 'crashed', step: action.type === 'verify' ? 'Verified' : 'Notified', result };
    }
  }

  /** Notes the leaves and CAs that are about to be replaced, so that a listener that keeps them is recognised. */
  rememberFiles(): void {
    const { spec } = this.#host.state();
    const volume = isVerified(spec) ? this.#writer.volumeWithFiles : undefined;
    const current = volume?.current;
    if (!current || (this.#remembered?.spec === spec && this.#remembered.generation === current.name)) return;
    this.#host.verifier.record(spec, contentsOf(volume), (file) => changedAt(current, file));
    this.#remembered = { spec, generation: current.name };
  }

  #start(action: ApplicationAction, signal: AbortSignal): Answer {
    const notifier = this.#notifiers.get(action.id ?? '') as Notifier;
    switch (action.type) {
      case 'load':
        return this.#load(signal);
      case 'notify':
        return this.#notify(notifier, action, signal);
      case 'confirm':
        return this.#confirm(notifier, action.id, action.receipt, signal);
      case 'watch':
        return this.#watch(notifier, action.receipt, signal);
      case 'watchRestart':
        return this.#watchRestart(notifier, action.id, action.receipt, signal);
      case 'verify':
        return this.#verify();
      case 'sample':
        return this.#sample();
    }
  }

  async #load(signal: AbortSignal): Answer {
    const notifiers = await this.#host.dependencies.notifiersFor(this.#host.state().spec);
    if (signal.aborted) return undefined;
    this.#notifiers = new Map(notifiers.map((notifier) => [this.#writer.open().checksum(notifier.key), notifier]));
    const infos = [...this.#notifiers].map(([id, notifier]) => {
      const { kind, repeatable } = notifier;
      this.#host.reporter.notificationsBy(kind);
      return { id, kind, repeatable, isProcess: notifier.hasEnded !== undefined };
    });
    return { type: 'loaded', notifiers: infos };
  }

  async #notify(notifier: Notifier, action: ApplicationAction & { type: 'notify' }, signal: AbortSignal): Answer {
    const { notifyQueue, reporter, dependencies } = this.#host;
    const { id, splay } = action;
    // A rollout for a set that stays out of the volume concerns a change made now.
    const change = { ...action.change, swapTicks: action.change.swapTicks ?? dependencies.ticksSinceBoot() };
    const count = reporter.notificationsBy(notifier.kind);
    const onFailure = (error: unknown): void => {
      if (!isFault(error, 'waiting')) count.failed++;
      this.#fail(id, `cannot deliver ${notifier.target}`, error);
    };
    const delay = splay * dependencies.random();
    if (delay >= 1000)
      reporter.log.info(
        { notifier: notifier.kind },
        `notifying in ${Math.round(delay / 1000)} s, as SPLAY spreads the replicas`,
      );
    const delivery = await notifyQueue.deliver({ notifier, change, delay, signal, onFailure });
    if (delivery?.sent) count.succeeded++;
    return delivery && { type: 'notified', id, ...delivery };
  }

  async #confirm(notifier: Notifier, id: string, receipt: string, signal: AbortSignal): Answer {
    const at = this.#host.state().now;
    const onFailure = (error: unknown): void => this.#fail(id, notifier.target, error);
    const isConfirmed = await this.#host.notifyQueue.confirm({ notifier, receipt, signal, onFailure });
    return isConfirmed && { type: 'confirmed', at, id, result: passed('ApplicationNotified') };
  }

  #fail(id: string, doing: string, error: unknown): void {
    const fault = isBug(error) ? reportBug(error, this.#host.reporter.log) : within(doing, error);
    const result = failed(fault.reason ?? 'NotificationFailed', fault.message);
    this.#host.emit({ type: 'confirmed', at: this.#host.state().now, id, result });
  }

  async #watch(notifier: Notifier, receipt: string, signal: AbortSignal): Answer {
    const longest = isUnderTest(this.#host.state()) ? 100 : 2000;
    for (let pause = 50; !signal.aborted; pause = Math.min(2 * pause, longest)) {
      await sleep(this.#host.dependencies.clock, pause, signal);
      if (!signal.aborted && notifier.hasEnded?.(receipt)) return { type: 'ended' };
    }
    return undefined;
  }

  async #watchRestart(notifier: Notifier, id: string, receipt: string, signal: AbortSignal): Answer {
    const { clock } = this.#host.dependencies;
    const look = notifier.watchRestart?.(receipt, swapTicksOf(this.#host.state()));
    let [before, since]: [RestartPhase, number] = ['stopping', clock.elapsed()];
    while (look && !signal.aborted) {
      await sleep(clock, before === 'running' ? 100 : RESTART_POLL, signal);
      if (signal.aborted) break;
      const phase = look();
      if (phase === 'ended') return { type: 'restartFailed', cause: 'the application ended after it was restarted' };
      if (phase !== before) [before, since] = [phase, clock.elapsed()];
      // The process has come and gone unseen.
      if (phase === 'absent' && clock.elapsed() - since > LONGEST_BACK_OFF)
        return { type: 'restartFailed', cause: 'the application did not come back after it was restarted' };
      if (phase === 'running' && !this.#host.state().application.notifications[id]?.hasRestarted)
        this.#host.emit({ type: 'restarted', id });
    }
    return undefined;
  }

  async #sample(): Answer {
    const state = this.#host.state();
    const startedAt = this.#host.dependencies.clock.elapsed();
    const wasNotified = (notified(state)?.status ?? 'True') === 'True';
    const [survey, health] = await Promise.all([
      isVerified(state.spec) ? this.#survey('quick') : undefined,
      checkHealth(this.#host.dependencies, state.spec),
    ]);
    const unserved = survey && unservedIn(survey, state.spec);
    // Without a process to look for, a port that is closed is the only sign that nothing runs.
    const process = [...this.#notifiers.values()].find((notifier) => notifier.isRunning !== undefined);
    const isRunning = process?.isRunning?.() ?? (unserved?.reason !== 'NotListening' && health?.code !== 'waiting');
    const sample = {
      startedAt,
      wasNotified,
      isRunning,
      unserved: unserved?.message,
      servesEarlierLeaf: unserved && isEarlierLeaf(unserved),
      servesProvenLeaf: unserved && presentsLeafOf(state.ledger.proven, survey),
      unhealthy: health?.message,
    };
    return { type: 'sampled', at: state.now, sample };
  }

  async #verify(): Answer {
    const { spec, now: at, application } = this.#host.state();
    const { clock, random } = this.#host.dependencies;
    const previous = application.verification?.value;
    const survey = await this.#survey(depthAfter(previous, !isCurrent(application.verification, at, 'refresh')));
    const moment = { elapsed: clock.elapsed(), jitter: random(), hasProvenFiles: this.#host.reporter.hasProvenFiles() };
    return {
      type: 'verified',
      at,
      verification: verificationAfter(previous, survey, spec, moment),
    };
  }

  #survey(depth: Depth): Promise<Survey> {
    const state = this.#host.state();
    this.rememberFiles();
    const container = reloadsOf(state, this.#host.dependencies).find((reload) => reload.container)?.container;
    return this.#host.verifier.survey(state.spec, { contents: contentsOf(this.#writer.open()), container, depth });
  }
}

// Tells the application, and looks at what it does.
import { failed, passed } from '../../../api/conditions.ts';
import { hasNotifier, showAddress, type VerifyAddress } from '../../../config/spec.ts';
import { sleep, withDeadline } from '../../../lib/clock.ts';
import { Fault, explain, isBug, isFault, reportBug, within } from '../../../lib/errors.ts';
import { describeCertificate } from '../../../pki/certificate.ts';
import type { Notifier, RestartPhase } from '../../notify/notifier.ts';
import { checkHealth } from '../../verify/health-check.ts';
import { compareServed, mayHoldKey, serverNameFor } from '../../verify/served.ts';
import type { Event, Handshake } from '../apply-event.ts';
import { notified } from '../bundle-conditions.ts';
import type { ApplicationAction } from '../decide.ts';
import { swapTicksOf } from '../notification-record.ts';
import { isOnTrial } from '../trial-rules.ts';
import { contentsOf, fileNamesOf, keyFileOf } from '../volume-contents.ts';
import type { Host } from './host.ts';
import type { Writer } from './writer.ts';

const PROBE_DEADLINE = 5000;
const RESTART_POLL = 15;
// The kubelet waits five minutes at most. Past that, the process has come and gone unseen.
const LONGEST_BACK_OFF = 330_000;
const NO_LEAF = 'VERIFY_ADDRESS is set, but no leaf is recognised among the files. Name its fields in CERT and KEY';
const NO_NOTIFIER = '. Nothing tells it to reload: unless it watches its files, set PROCESS or another notifier';

type Answer = Promise<Event | undefined>;

export class ApplicationEffects {
  readonly #host: Host;
  readonly #writer: Writer;
  /** They remember whether the application was ever seen, and so outlive a set of files. */
  #notifiers = new Map<string, Notifier>();

  constructor(host: Host, writer: Writer) {
    this.#host = host;
    this.#writer = writer;
  }

  /** It never rejects. Once the signal has aborted, the answer counts for nothing. */
  async perform(action: ApplicationAction, signal: AbortSignal): Answer {
    try {
      return await this.#start(action, signal);
    } catch (error) {
      return { type: 'crashed', result: failed('InternalError', reportBug(error, this.#host.reporter.log).message) };
    }
  }

  /** Notes the leaves and CAs that are about to be replaced, so that a listener that keeps them is recognised. */
  rememberFiles(): void {}

  #start(action: ApplicationAction, signal: AbortSignal): Answer {
    const notifier = this.#notifiers.get(action.id ?? '') as Notifier;
    switch (action.type) {
      case 'load':
        return this.#load(signal);
      case 'tell':
        return this.#tell(notifier, action, signal);
      case 'confirm':
        return this.#confirm(notifier, action.id, action.receipt, signal);
      case 'watch':
        return this.#watch(notifier, action.receipt, signal);
      case 'watchRestart':
        return this.#watchRestart(notifier, action.id, action.receipt, signal);
      case 'probe':
        return this.#probe();
      case 'examine':
        return this.#examine();
    }
  }

  async #load(signal: AbortSignal): Answer {
    const notifiers = await this.#host.dependencies.notifiersFor(this.#host.state().spec);
    if (signal.aborted) return undefined;
    this.#notifiers = new Map(notifiers.map((notifier) => [this.#writer.open().checksum(notifier.key), notifier]));
    const targets = [...this.#notifiers].map(([id, notifier]) => {
      const { kind, repeatable } = notifier;
      this.#host.reporter.notificationsBy(kind);
      return { id, kind, repeatable, isProcess: notifier.hasEnded !== undefined };
    });
    return { type: 'loaded', targets };
  }

  async #tell(notifier: Notifier, action: ApplicationAction & { type: 'tell' }, signal: AbortSignal): Answer {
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
    const delivery = await notifyQueue.deliver({ notifier, change, delay, signal, onFailure });
    if (delivery?.sent) count.succeeded++;
    return delivery && { type: 'told', id, ...delivery };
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
    const longest = isOnTrial(this.#host.state()) ? 100 : 2000;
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
      if (phase === 'absent' && clock.elapsed() - since > LONGEST_BACK_OFF)
        return { type: 'restartFailed', cause: 'the application did not come back after it was restarted' };
      if (phase === 'running' && !this.#host.state().application.notifications[id]?.hasRestarted)
        this.#host.emit({ type: 'restarted', id });
    }
    return undefined;
  }

  async #examine(): Answer {
    const state = this.#host.state();
    const startedAt = this.#host.dependencies.clock.elapsed();
    const wasTold = (notified(state)?.status ?? 'True') === 'True';
    const hasOtherSuspect = [...this.#host.suspects].some((name) => name !== state.spec.name);
    const [probed, health] = await Promise.all([
      state.spec.verifyAddress && this.#probe(),
      checkHealth(this.#host.dependencies, state.spec),
    ]);
    const doubt =
      probed?.type === 'probed' ? probed.handshake.doubt : probed?.type === 'noLeaf' ? probed.result : undefined;
    const address = state.spec.verifyAddress && showAddress(state.spec.verifyAddress);
    // Without a process to look for, a port that is closed is the only sign that nothing runs.
    const process = [...this.#notifiers.values()].find((notifier) => notifier.isRunning !== undefined);
    const isRunning = process?.isRunning?.() ?? (doubt?.reason !== 'NotListening' && health?.code !== 'waiting');
    const advice = doubt?.reason === 'OtherLeafServed' && !hasNotifier(state.spec) ? NO_NOTIFIER : '';
    const unserved = doubt && `${address} does not serve the leaf: ${doubt.message}${advice}`;
    return {
      type: 'examined',
      at: state.now,
      examination: { startedAt, wasTold, isRunning, hasOtherSuspect, unserved, unhealthy: health?.message },
    };
  }

  async #probe(): Answer {
    const { spec, now: at } = this.#host.state();
    const contents = contentsOf(this.#writer.open());
    if (spec.verifyAddress && contents.chain().length > 0)
      return { type: 'probed', at, handshake: await this.#shakeHands(spec.verifyAddress) };
    const isExempt = spec.inheritsVerifyAddress && !mayHoldKey(contents);
    return { type: 'noLeaf', at, result: isExempt ? undefined : failed('NoLeafToVerify', NO_LEAF) };
  }

  async #shakeHands(address: VerifyAddress): Promise<Handshake> {
    const { clock, probe } = this.#host.dependencies;
    const { spec } = this.#host.state();
    const contents = contentsOf(this.#writer.open());
    const serverName = serverNameFor(spec, contents);
    const own = { cert: contents.read(fileNamesOf(spec).certFile), key: contents.read(keyFileOf(spec)) };
    let leaf;
    try {
      const presented = await withDeadline(clock, PROBE_DEADLINE, (deadline) =>
        probe(address, serverName, deadline, own),
      );
      [leaf] = presented;
      return { warnings: compareServed(presented, contents) };
    } catch (error) {
      const fault = isBug(error) ? reportBug(error, this.#host.reporter.log) : error;
      const reason = (fault instanceof Fault && fault.reason) || 'HandshakeFailed';
      const served = leaf && reason === 'OtherLeafServed' ? describeCertificate(leaf, 'served') : undefined;
      return { doubt: { reason, message: explain(fault) }, served };
    }
  }
}

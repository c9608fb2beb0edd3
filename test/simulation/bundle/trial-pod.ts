// A pod whose application may refuse a set, die on it or be down anyway, under a kubelet that restarts it.
import { failed, passed } from '../../../src/api/conditions.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { UNNEEDED, deliveryWith, outcomeOf } from '../../../src/sidecar/notify/notifier.ts';
import { certificatesFromPem } from '../../../src/pki/certificate.ts';
import { HOUR, issue, tlsFields } from '../../support/certs.ts';
import { Pod, ROOT, webBundle } from './pod.ts';
import { START } from './values.ts';

export const TRIAL = 5000;
export const DIR = `${ROOT}/web`;
const FORCE_FILE = '/force';
// How long a process lives that cannot start, and the kubelet's pauses after each end.
const DYING = 100;
const BACK_OFF = [200, 10_000, 20_000];
// Longer than two trials.
const OWN_TIMER = 12_000;

function makeSet(name, effect, { life = 9999 * HOUR, end = START + life / 2, names = ['web'] } = {}) {
  const fields = tlsFields(issue({ type: 'ed25519', from: end - life, to: end, names }));
  return [name, { name, effect, end, life, fields, chain: certificatesFromPem(fields['tls.crt']) }];
}

/** A `refused` set fails a reload and a start, a `lethal` one ends the process, and a `sick` one fails the health check. */
export const SETS = Object.fromEntries([
  makeSet('old', 'good'),
  makeSet('new', 'good', { names: ['web', 'shop'] }),
  makeSet('third', 'good'),
  makeSet('expiring', 'good', { life: 400_000, end: START + 60_000 }),
  makeSet('short', 'good', { life: 400_000, end: START + 120_000 }),
  makeSet('refused', 'refused', { names: ['web', 'shop'] }),
  makeSet('lethal', 'lethal'),
  makeSet('sick', 'sick'),
]);

const byLeaf = new Map(Object.values(SETS).map((set) => [set.fields['tls.crt'], set]));
export const setIn = (files) => {
  const set = byLeaf.get(files['tls.crt']);
  return set?.fields['tls.key'] === files['tls.key'] ? set : undefined;
};

/** How the application is told. A `confirming` server reports a refusal, and a `timer` one reloads by itself. */
const STYLES = {
  reload: {},
  confirming: {},
  timer: { process: undefined },
  restart: { signal: 'SIGTERM', splay: '0s' },
  command: { process: undefined, reloadCommand: 'reload' },
  rollout: { process: undefined },
};

export class TrialPod extends Pod {
  /** Besides those of Pod: 'down' fails the health check on any set, and 'gate' holds every new one. */
  faults = new Set();
  /** The sets that the database no longer accepts. */
  revoked = new Set();
  /** Whether a process that starts on a revoked set ends, and does not merely fail its health check. */
  needsDatabaseToStart = false;
  /** Until then the health check fails on any set. */
  blipUntil = 0;
  lastSignalAt = -Infinity;
  onAction = () => {};
  #style;
  #seen;
  #isSwapping = false;
  #processes = 0;
  #ends = 0;
  #restartAt = Infinity;
  #wakeGate = () => {};

  constructor(random, style, settings) {
    super(random, { start: START, resyncInterval: 20_000, forceFile: FORCE_FILE });
    this.#style = style;
    this.force('');
    this.setUp(settings);
  }

  setUp(settings) {
    const checks = { trial: `${TRIAL}ms`, verifyAddress: ':443', healthUrl: 'http://localhost/health' };
    const rollout = this.#style === 'rollout' ? { kind: 'deployment', name: 'web' } : undefined;
    this.configure([{ ...webBundle({ ...checks, ...STYLES[this.#style], ...settings }), rollout }]);
  }

  get present() {
    return this.#look().present;
  }

  /** The judge asks after every timer, and the disk changes far less often. */
  #look() {
    if (this.#seen?.revision === this.revision) return this.#seen;
    const generations = this.disk.list(DIR).filter((name) => /^\.\.\d/.test(name));
    const kept = generations.map((name) => setIn(this.disk.filesIn(`${DIR}/${name}`)));
    // A change that is under way has been counted, and not yet made.
    const revision = this.#isSwapping ? undefined : this.revision;
    return (this.#seen = { revision, kept, present: setIn(this.files('web')) });
  }

  /** `callback` gets the set that is about to go in. */
  beforeEachSwap(callback) {
    this.onSwap = (_, files) => {
      this.#isSwapping = true;
      // The kubelet acts on the files as they were until now.
      void this.running;
      callback(setIn(files));
      this.#isSwapping = false;
    };
  }

  get bundle() {
    return this.agent?.reconcilers?.[0];
  }

  /** The sets of all the generations in the volume. */
  get kept() {
    return this.#look().kept;
  }

  get isHealthy() {
    return this.works(this.running?.set) && !this.hasOutage;
  }

  get hasOutage() {
    return this.faults.has('down') || this.clock.elapsed() < this.blipUntil;
  }

  works = (set) => set?.effect === 'good' && !this.revoked.has(set);

  store(name) {
    this.put('tls', SETS[name].fields);
  }

  force(names) {
    this.disk.remove(FORCE_FILE);
    this.disk.write(FORCE_FILE, Buffer.from(names), 0o644);
  }

  toggle(fault) {
    if (!this.faults.delete(fault)) this.faults.add(fault);
    if (fault === 'gate') this.#wakeGate();
    if (fault === 'tls') this.wakeSources();
  }

  startApp(at = this.clock.elapsed()) {
    const set = this.present;
    if (!set) return;
    const cannotStart =
      ['refused', 'lethal'].includes(set.effect) || (this.needsDatabaseToStart && this.revoked.has(set));
    const [diesAt, reloadsAt] = [
      cannotStart ? at + DYING : Infinity,
      this.#style === 'timer' ? at + OWN_TIMER : Infinity,
    ];
    this.app = { id: String(++this.#processes), set, startedAt: at, diesAt, reloadsAt };
    this.#restartAt = Infinity;
  }

  endApp(at = this.clock.elapsed()) {
    if (!this.app) return;
    this.app = undefined;
    this.#restartAt = at + BACK_OFF[Math.min(this.#ends++, BACK_OFF.length - 1)];
  }

  /** Another pod of the workload takes this one's place, with an empty volume. */
  evict() {
    this.replace(false);
    [this.#ends, this.#restartAt] = [0, this.clock.elapsed() + 1000];
    this.revision++;
    this.force('');
  }

  /** Gives whether the application took the files. */
  #reload(at = this.clock.elapsed()) {
    const set = this.present;
    if (set.effect === 'lethal') this.endApp(at);
    else if (set.effect !== 'refused') this.app.set = set;
    return set.effect !== 'refused';
  }

  /** The process, once the kubelet has done what was due. It needs no timers, which end with certferry. */
  get running() {
    for (const now = this.clock.elapsed(); ;) {
      if (this.app?.diesAt <= now) this.endApp(this.app.diesAt);
      else if (this.app?.reloadsAt <= now) this.#reload((this.app.reloadsAt += OWN_TIMER) - OWN_TIMER);
      else if (this.#restartAt > now) return this.app;
      else if (this.present) this.startApp(this.#restartAt);
      else this.#restartAt = now + 1;
    }
  }

  surroundings(clock, alive) {
    return {
      notifiersFor: async () => (this.#style === 'timer' ? [] : [this.#notifier(alive)]),
      probe: async () => this.#listening().set.chain,
      askHealth: async () => {
        this.#listening();
        if (!this.isHealthy) throw new Fault('failed', 'it answers 500');
      },
      gates: [{ condition: 'Cleared', settings: () => true, load: async () => ({ openGate: this.#openGate }) }],
    };
  }

  #openGate = ({ wake }) => {
    this.#wakeGate = wake;
    const admit = ({ candidate, present }) =>
      this.faults.has('gate') && candidate && present && candidate.digest !== present.digest
        ? { ...failed('CanaryFailed'), mayWrite: false }
        : { ...passed('CanaryNotNeeded'), mayWrite: true };
    return { admit, stop() {} };
  };

  kill() {
    super.kill();
    this.#wakeGate = () => {};
  }

  #listening() {
    if (this.running?.diesAt === Infinity) return this.app;
    throw new Fault('waiting', 'nothing listens there', 'NotListening');
  }

  #process() {
    if (this.running) return this.app;
    throw new Fault('waiting', 'the application has ended', 'ProcessGone');
  }

  #tell({ first, swapTicks }) {
    const style = this.#style;
    if (style === 'rollout') {
      if (first) return UNNEEDED;
      this.onAction('ask for a rollout');
      return { sent: true, receipt: 'replacement' };
    }
    const app = this.#process();
    const isNewer = Math.floor(app.startedAt / 10) > swapTicks;
    if (isNewer && (first || style !== 'command')) return UNNEEDED;
    this.onAction(style === 'command' ? 'run the command' : `signal process ${app.id}`);
    this.lastSignalAt = this.clock.elapsed();
    if (style === 'restart') {
      this.endApp();
      return deliveryWith('sent', app.id);
    }
    const isTaken = this.#reload();
    if (style === 'command') {
      if (!isTaken) throw new Fault('failed', 'the command exited with 1');
      return deliveryWith('confirmed');
    }
    const isReported = style === 'confirming' && this.app !== undefined;
    return deliveryWith(isReported ? (isTaken ? 'confirmed' : 'refused') : 'sent', app.id);
  }

  #notifier(alive) {
    const style = this.#style;
    const notifier = {
      kind: { command: 'command', rollout: 'rollout' }[style] ?? 'signal',
      key: style,
      target: style,
      repeatable: style !== 'restart' && style !== 'rollout',
      deliver: async (change) => (alive() ? this.#tell(change) : new Promise(() => {})),
      confirm: async (receipt) => {
        if (receipt === 'replacement') throw new Fault('failed', 'not replaced yet', 'AwaitingReplacement');
        if (style !== 'rollout') this.#process();
        if (outcomeOf(receipt) === 'refused') throw new Fault('failed', 'it keeps its workers', 'ReloadRefused');
      },
    };
    if (notifier.kind !== 'signal') return notifier;
    return {
      ...notifier,
      hasEnded: (receipt) => this.running?.id !== receipt.split(' ')[0],
      isRunning: () => this.running !== undefined,
      watchRestart: (_, swapTicks) => {
        let successor;
        return () => {
          if (Math.floor(this.running?.startedAt / 10) >= swapTicks) successor ??= this.app.id;
          return !successor ? 'absent' : this.running?.id === successor ? 'running' : 'ended';
        };
      },
    };
  }
}

// One seeded history of a bundle with trials and a gate. It throws when a promise is broken.
import assert from 'node:assert/strict';
import { seeded } from '../../support/random.ts';
import { SETS, TRIAL, TrialPod } from './trial-pod.ts';

// A short history ends in states that a long one passes through.
const MOST_STEPS = 18;
const STYLES = ['reload', 'reload', 'confirming', 'restart', 'restart', 'command', 'timer'];
// Any other good set may stand rejected by the end, after two accidents in its trial.
const LAST = 'third';
const DRAWN = Object.keys(SETS).filter((name) => name !== LAST);
const PAUSES = [0, 20, 300, 1200, 3000, 7000, 7000, 24_000];
// Last events, each with the pause after it. They lead to the hardest states, which chance alone seldom reaches.
const ENDINGS = [
  {},
  {},
  { finishRotation: 0 },
  { mend: 7000, storeEarly: 40_000, finishRotation: 0 },
  { mend: 7000, goodChange: 1200, blip: 0 },
  { badChangeInOutage: 24_000 },
];
// Longer than the spacing of swaps and the sample before one, and than the volume's longest back-off.
const REACTION = 3000;
const DISK_BACK_OFF = 16_000;
// Longer than the longest pause between two comparisons, and than one whose application cannot be seen to start.
const RECOVERY = 900_000 + 2 * 330_000 + 10 * TRIAL;

class TrialHistory {
  trail = [];
  breach;
  rollbacks = 0;
  /** The last set that was called proven in this pod. */
  #proven;
  /** That set, and those on which the application has run in good health since. */
  #worked = new Set();
  /** For each set, how often it has met with bad luck since it was stored. */
  #accidents = new Map();
  #said;
  #calmFrom = 0;
  /** The set that was last taken back, while nothing has happened that would let it in again. */
  #rejected;

  constructor(seed) {
    const random = (this.random = seeded(seed));
    this.style = random.pick(STYLES);
    const pod = (this.pod = new TrialPod(random, this.style, { splay: random.pick(['0s', '0s', '8s']) }));
    pod.needsDatabaseToStart = random() < 0.5;
    this.trail.push(this.style);
    pod.beforeEachSwap((set) => {
      this.#require(set, 'the volume holds a mixed set');
      this.#require(set !== this.#rejected || this.#isExpiring(), 'a rejected set was tried again');
    });
  }

  #require(holds, promise) {
    if (!holds) this.breach ??= promise;
  }

  #isExpiring() {
    const { present, clock } = this.pod;
    return present && clock.now() >= present.end - present.life / 20;
  }

  #disturb(time = REACTION) {
    this.#calmFrom = Math.max(this.#calmFrom, this.pod.clock.elapsed() + time);
  }

  #judge() {
    const { pod } = this;
    const { present, bundle, clock } = pod;
    const said = bundle ? bundle.steps.find(({ type }) => type === 'Proven')?.reason : this.#said;
    if (said === 'SetProven' && bundle) {
      this.#require(present?.effect === 'good', 'a set that the application cannot use is called proven');
      [this.#proven, this.#worked] = [present, new Set([present])];
    }
    if (pod.isHealthy) this.#worked.add(pod.running.set);
    if (this.#proven)
      this.#require(
        pod.kept.some((set) => this.#worked.has(set)),
        'the proven set was lost to a set that is not proven',
      );
    if (said === 'OnTrial' && bundle) this.tried = present;
    if (said === 'RolledBack' && this.#said !== said && this.#said !== 'NoFiles' && this.tried) {
      this.rollbacks++;
      this.#require(
        !pod.works(this.tried) || this.tried !== this.stored || this.#accidents.get(this.tried) > 1,
        'one accident left a good set rejected',
      );
      if (this.tried === this.stored && this.tried !== present && !this.isForced) this.#rejected = this.tried;
      this.tried = undefined;
    }
    // A rejection ends when the application fails on the proven set.
    if (!pod.isHealthy) this.#rejected = undefined;
    this.#said = said;

    if (!pod.agent || pod.faults.has('tls')) this.#disturb();
    if (pod.faults.has('disk')) this.#disturb(DISK_BACK_OFF);
    const hasExpired = present && clock.now() > present.end && this.stored.end > clock.now();
    this.#require(!hasExpired || clock.elapsed() < this.#calmFrom, 'a hold outlasted its leaf');
  }

  #store(name) {
    if (SETS[name] !== this.stored && SETS[name] !== this.tried)
      this.#accidents.set(SETS[name], Number(!this.pod.isHealthy));
    if (SETS[name] !== this.stored) this.#rejected = undefined;
    this.stored = SETS[name];
    this.pod.store(name);
    this.#disturb();
  }

  #countAccident(weight = 1) {
    for (const [set, count] of this.#accidents) this.#accidents.set(set, count + weight);
  }

  #toggle(fault) {
    this.pod.toggle(fault);
    if (fault === 'down' && this.pod.hasOutage) this.#countAccident();
  }

  #killApplication() {
    const { pod } = this;
    if (!pod.running) return;
    pod.endApp();
    // Nothing can tell that from a set that ends the application as it reloads.
    this.#countAccident(pod.clock.elapsed() - pod.lastSignalAt <= 2000 && this.style !== 'restart' ? 2 : 1);
  }

  /** The new password is stored before the database accepts it. */
  #storeEarly() {
    const set = SETS[this.pod.present === SETS.new ? 'old' : 'new'];
    this.pod.revoked.add(set);
    this.#store(set.name);
  }

  /** The database changes to the newest password, and ends the proven one. */
  #finishRotation() {
    const { revoked } = this.pod;
    if (this.#proven) revoked.add(this.#proven);
    // A set that did not work until now may rightly be rejected.
    this.#countAccident(revoked.delete(this.stored) ? 2 : 1);
  }

  #evict() {
    this.pod.evict();
    [this.#proven, this.#rejected, this.#said, this.tried] = [];
    this.#worked = new Set();
  }

  #events() {
    const { pod, random } = this;
    const change = () => this.#store(random.pick(DRAWN));
    return {
      change,
      changeAgain: change,
      badChange: () => this.#store(random.pick(['refused', 'lethal', 'sick'])),
      changeAndCrash: () => (change(), (pod.fuse = random.below(60))),
      relabel: () => this.#store(this.stored.name),
      crash: () => pod.kill(),
      crashSoon: () => (pod.fuse = random.below(25)),
      fault: () => this.#toggle(random.pick(['disk', 'down', 'gate', 'gate', 'tls'])),
      mend: () => [...pod.faults].forEach((fault) => pod.toggle(fault)),
      goodChange: () => this.#store(random.pick(['old', 'new'])),
      storeEarly: () => this.#storeEarly(),
      badChangeInOutage: () => (pod.faults.has('down') || this.#toggle('down'), this.#store('sick')),
      blip: () => ((pod.blipUntil = pod.clock.elapsed() + 2000 + random.below(2000)), this.#countAccident()),
      killApplication: () => this.#killApplication(),
      evict: () => random() < 0.3 && this.#evict(),
      finishRotation: () => this.#finishRotation(),
      revoke: () => this.#proven && pod.revoked.add(this.#proven) && this.#countAccident(),
      refresh: () => pod.agent?.refresh(),
      force: () => {
        const { held } = pod.bundle?.status() ?? {};
        if (!held) return;
        pod.force(held.set);
        [this.#rejected, this.isForced] = [undefined, true];
      },
    };
  }

  async #pass(time) {
    await this.pod.clock.advance(time, () => this.#judge());
    this.#judge();
    const bug = this.pod.log.lines.splice(0).find((line) => line.includes('InternalError'));
    assert.equal(this.breach ?? bug, undefined);
  }

  async #happen(name, pause) {
    this.#events()[name]();
    this.trail.push(`${name} (${this.stored.name}) +${pause}`);
    await this.#pass(pause);
  }

  async #passUntil(isDone) {
    for (let left = RECOVERY; left > 0 && (left === RECOVERY || !isDone()); left -= REACTION)
      await this.#pass(REACTION);
  }

  #startCertferry() {
    if (this.pod.process) return;
    this.#disturb();
    this.pod.start();
  }

  /** With all faults gone and no new set, the pod finds its way to the newest or the proven one, if either works. */
  async #recover() {
    const { pod } = this;
    this.#events().mend();
    pod.fuse = Infinity;
    this.#startCertferry();
    await this.#pass(DISK_BACK_OFF);
    const isStuck = () => {
      const { conditions, warnings } = pod.bundle.status();
      const isForGood = warnings.some(({ reason }) => /^(HoldForced|HoldEnded|NoWayBack)$/.test(reason));
      const isAccepted = conditions.some(({ reason }) => reason === 'SetAccepted');
      const choices = [isAccepted && this.stored, !isForGood && this.#proven];
      const isUsable = (set) => set && pod.works(set) && set.end > pod.clock.now();
      return !pod.isHealthy && choices.some(isUsable) && pod.kept.includes(this.#proven ?? pod.present);
    };
    await this.#passUntil(() => !isStuck());
    assert(!isStuck(), 'the pod stays on a set that does not work, though the other does');
  }

  /** Then a good set settles, and a bad one after it is taken back. */
  async #converge() {
    const { pod, random } = this;
    const inUse = () => [pod.running?.set, ...pod.kept].map((set) => set?.name);
    this.#store(LAST);
    const good = this.stored;
    await this.#passUntil(() => pod.running?.set === good && pod.kept.length === 1 && pod.bundle.status().settled);
    assert.deepEqual(inUse(), [good.name, good.name], 'a good set is not in use, or not alone');
    assert(pod.bundle.status().settled, 'a healthy pod does not pass');

    // A server that reloads by itself, and keeps its old leaf, may only be slow.
    this.#store(random.pick(this.style === 'timer' ? ['lethal', 'sick'] : ['refused', 'lethal', 'sick']));
    await this.#passUntil(() => pod.running?.set === good && pod.kept.length === 1 && this.#said === 'RolledBack');
    const { taken, held, conditions } = pod.bundle.status();
    assert.deepEqual(inUse(), [good.name, good.name], 'a bad set was not taken back');
    assert.deepEqual([taken, Boolean(held), conditions.at(-1).reason], [false, true, 'RolledBack']);
  }

  async run() {
    const { pod, random } = this;
    this.#store(random.pick(['old', 'old', 'expiring', 'expiring', 'short', 'sick']));
    this.#startCertferry();
    await this.#pass(1000);
    pod.startApp();
    await this.#pass(random.pick(PAUSES));
    for (let left = 1 + random.below(MOST_STEPS); left > 0; left--) {
      if (random() < 0.85) this.#startCertferry();
      await this.#happen(random.pick(Object.keys(this.#events())), random.pick(PAUSES));
    }
    for (const [name, pause] of Object.entries(random.pick(ENDINGS))) await this.#happen(name, pause);
    await this.#recover();
    await this.#converge();
  }
}

/** Gives the number of sets that were taken back. */
export async function runTrialHistory(seed) {
  const history = new TrialHistory(seed);
  try {
    await history.run();
    return history.rollbacks;
  } catch (error) {
    const replay = `seed ${seed} (replay with SIMULATION_SEED=${seed})`;
    throw new Error(`${replay}: ${history.breach ?? error.message}\nafter ${history.trail.join(', ')}`, {
      cause: error,
    });
  }
}

// One seeded history of changes and faults. It throws when a promise is broken.
import assert from 'node:assert/strict';
import { HOUR } from '../../support/certs.ts';
import { seeded } from '../../support/random.ts';
import { MARK } from '../../support/secrets.ts';
import { MISSPELT } from './application.ts';
import { Judge, RESYNC } from './judge.ts';
import { Pod, ROOT } from './pod.ts';
import { BAD_PAIRS, PAIRS, START, VARIANTS, login, pairOf, sourceOf, wantedFiles } from './values.ts';

const STEPS = 25;
const PAUSES = [0, 20, 300, 1200, 1200, 6000, 24_000];

class History {
  trail = [];

  constructor(seed) {
    const random = (this.random = seeded(seed));
    this.pod = new Pod(random, { start: START, resyncInterval: RESYNC });
    this.judge = new Judge(this.pod);
    this.names = [random() < 0.8 ? 'web' : 'blue', random.pick(['red', 'red', 'rolled'])];
    this.variants = { ...VARIANTS, web: random() < 0.5 ? VARIANTS.web : VARIANTS.overlapping };
    this.pod.readOnce = this.names.filter((name) => name === 'rolled');
    this.usesInit = random() < 0.4;
    // A native sidecar holds the application back until it is ready, which ROLLOUT relies on.
    this.isNative = this.names.includes('rolled') || random() < 0.3;
    this.newPod(false);
  }

  newPod(keepsVolume) {
    this.pod.replace(keepsVolume);
    if (!keepsVolume) this.judge.newVolume();
    [this.needsInit, this.isStarted, this.judge.startedBlind] = [this.usesInit, false, false];
  }

  /** What the kubelet does: `init`, then the sidecar, each again if it ends. */
  startCertferry() {
    const { pod, judge } = this;
    if (pod.process) return;
    judge.mustLookAgain();
    if (!this.needsInit) {
      judge.startedBlind ||= this.isStarted && this.names.every((name) => !pod.disk.targetOf(`${ROOT}/${name}/..data`));
      return pod.start();
    }
    this.isDisturbed = false;
    pod.init(() => {
      this.needsInit = false;
      for (const { name } of this.isDisturbed ? [] : (judge.specs ?? []))
        judge.require(!judge.whyNotWritten(name), `init succeeded, but for ${name} ${judge.whyNotWritten(name)}`);
    });
  }

  startApp() {
    this.isStarted ||= !this.needsInit && (!this.isNative || Boolean(this.pod.agent?.probeReady()));
    if (this.isStarted) this.pod.startApp();
  }

  disturb() {
    this.isDisturbed = true;
    this.judge.disturbed();
  }

  putGood(name, pairs = PAIRS) {
    this.pod.put(sourceOf(name), name === 'web' ? this.random.pick(pairs).fields : login(name, this.random.below(3)));
  }

  configure(names) {
    const { judge } = this;
    this.specs = names.map((name) => this.random.pick(this.variants[name]));
    for (const name of this.names) if (!names.includes(name)) judge.dropped.add(name);
    judge.mayRepeat ||= this.specs.some((spec) => spec.verifyAddress.length > 0);
    // A delivery that is under way when its settings change is made again.
    judge.excuse(names.length);
    this.pod.configure(this.specs);
  }

  damage(name) {
    const { pod, random, judge } = this;
    const [dir, files] = [`${ROOT}/${name}`, Object.keys(pod.files(name))];
    if (files.length === 0) return;
    const file = random.pick(files);
    const victim = random.pick([dir, `${dir}/..data`, `${dir}/${file}`, `${dir}/..data/${file}`, undefined]);
    pod.disk.remove(victim ?? `${dir}/..data/${file}`);
    if (!victim) pod.disk.write(`${dir}/..data/${file}`, Buffer.alloc(0), 0o640);
    judge.damaged.add(name);
    judge.timesOverlaps = false;
    judge.excuse(2);
    this.disturb();
  }

  events() {
    const { pod, random, names, judge } = this;
    const name = random.pick(names);
    const toggle = (fault) => (pod.faults.delete(fault) || pod.faults.add(fault), pod.wakeSources());
    const statePath = `${ROOT}/${name}/..state/state.json`;
    return {
      change: () => this.putGood(name),
      changeAgain: () => this.putGood(name),
      changeAndCrash: () => (this.putGood(name), (pod.fuse = random.below(30))),
      badValue: () => pod.put(sourceOf(name), name === 'web' ? random.pick(BAD_PAIRS) : { '../user': MARK }),
      deletion: () => pod.put(sourceOf(name)),
      extra: () => pod.put('extra', random.pick([{ extra: MARK }, undefined])),
      outage: () => toggle(random.pick([sourceOf(name), 'config', 'extra'])),
      fault: () => toggle(random.pick(['disk', 'hook', 'hang'])),
      mend: () => (pod.faults.clear(), pod.configure(this.specs), this.putGood(name), pod.app ?? this.startApp()),
      crash: () => pod.kill(),
      damage: () => this.damage(name),
      damageState() {
        if (pod.process || pod.disk.modeOf(statePath) === undefined) return;
        pod.disk.remove(statePath);
        pod.disk.write(statePath, Buffer.from(MARK), 0o600);
      },
      startApplication: () => this.startApp(),
      stopApplication: () => ((pod.app = undefined), this.disturb()),
      olderLeaf: () => {
        if (!pod.app?.files.web) return;
        pod.app.files.web = { ...pod.app.files.web, 'tls.crt': BAD_PAIRS[1]['tls.crt'] };
        pod.app.wentBack = true;
        this.disturb();
      },
      rollout: () => (pod.rolloutAsked || random() < 0.2) && this.newPod(random() < 0.4),
      edit: () => this.configure(names.filter(() => random() < 0.85)),
      editAndCrash: () => (this.configure(names.filter(() => random() < 0.6)), (pod.fuse = random.below(15))),
      invalidEdit: () => pod.configure(),
      refresh: () => pod.agent && (pod.agent.refresh(), judge.mustLookAgain()),
      clockJump: () => (pod.clock.jump((random() - 0.5) * 10 * HOUR), (judge.timesOverlaps = false), this.disturb()),
    };
  }

  async pass(time) {
    const { pod, judge } = this;
    pod.revision++;
    await pod.clock.advance(time, () =>
      judge.checkClaims(({ steps }) => steps.every(({ status }) => status === 'True')),
    );
    judge.checkVolume(this.names);
    assert.equal(judge.breach, undefined);
  }

  /** With all faults gone, a pod must come to rest: current, loaded and settled, after one rollout at most. */
  async converge() {
    const { pod, judge } = this;
    pod.faults.clear();
    pod.fuse = Infinity;
    this.specs = this.specs.map((spec) => (spec.process === MISSPELT ? VARIANTS.red[0] : spec));
    const wantedOf = (spec) => wantedFiles(spec, (source) => pod.remote.get(source));
    for (const spec of this.specs) {
      const wanted = wantedOf(spec);
      if (!wanted || pairOf(wanted) === PAIRS.at(-1) || this.random() < 0.3)
        this.putGood(spec.name, PAIRS.slice(0, -1));
    }
    judge.excuse(this.specs.length);
    pod.configure(this.specs);
    for (let rollouts = 0; rollouts === 0 || pod.rolloutAsked; rollouts++) {
      assert(rollouts < 2, 'a new pod asked for another rollout');
      if (rollouts > 0) this.newPod(this.random() < 0.5);
      for (let tries = 0; tries < 3; tries++) {
        this.startCertferry();
        await this.pass(tries === 0 ? 16_000 : 2000);
      }
      if (!pod.app || pod.app.wentBack) this.startApp();
      await this.pass(62_000);
      // Without ROLLOUT in the settings, only a person replaces the pod.
      pod.rolloutAsked ||= pod.agent.reconcilers.some(({ steps }) =>
        steps.some(({ reason }) => reason === 'AwaitingReplacement'),
      );
    }

    assert.deepEqual(
      pod.disk.list(ROOT).sort(),
      this.specs.map(({ name }) => name).sort(),
      'the folders are not those of the config',
    );
    for (const spec of this.specs) {
      assert.deepEqual(pod.files(spec.name), wantedOf(spec), `${spec.name} is not current`);
      assert.equal(pod.disk.list(spec.dir).length, Object.keys(wantedOf(spec)).length + 3, `${spec.name} has litter`);
    }
    const { ready, bundles } = pod.agent.status();
    const statuses = bundles.map((one) => one.status());
    assert(
      ready && statuses.every(({ settled, error }) => settled && !error),
      `a healthy pod does not pass: ${JSON.stringify(bundles.map(({ steps }) => steps.map(({ reason }) => reason)))}`,
    );
    assert(!JSON.stringify(statuses).includes(MARK), 'a value is in the status');
  }

  async run() {
    const { pod, random, judge } = this;
    for (const name of this.names) if (random() < 0.9) this.putGood(name);
    this.configure(this.names);
    for (let step = 0; step < STEPS; step++) {
      if (random() < 0.8) this.startCertferry();
      if (!pod.app && random() < 0.5) this.startApp();
      const [[name, happen], pause] = [random.pick(Object.entries(this.events())), random.pick(PAUSES)];
      this.trail.push(`${name} +${pause}`);
      happen();
      await this.pass(pause);
    }
    await this.converge();

    const { deliveries } = judge;
    pod.kill();
    this.startCertferry();
    await this.pass(3000);
    assert.deepEqual([judge.deliveries, pod.rolloutAsked], [deliveries, false], 'a restart was announced');
  }
}

/** Gives the number of times that a settled bundle was held against the disk and the application. */
export async function runHistory(seed) {
  const history = new History(seed);
  try {
    await history.run();
    return history.judge.claims;
  } catch (error) {
    const replay = `seed ${seed} (replay with SIMULATION_SEED=${seed})`;
    throw new Error(`${replay}: ${history.judge.breach ?? error.message}\nafter ${history.trail.join(', ')}`, {
      cause: error,
    });
  }
}

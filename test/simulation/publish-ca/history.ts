// One seeded history of a webhook with several replicas. It throws when a rule of PUBLISH_CA is broken.
import assert from 'node:assert/strict';
import { readOptions } from '../../../src/config/options.ts';
import { HOUR, issue, newCa } from '../../support/certs.ts';
import { seeded } from '../../support/random.ts';
import { virtualClock } from '../../support/virtual-clock.ts';
import { ApiServer, LATENCY, PROPAGATION } from './api-server.ts';
import { Replica } from './replica.ts';

const STEPS = 20;
const RESYNC = 10_000;
/** From a reset to the mended caBundle: an event, a patch, and a few that lose to another replica's. */
const MENDING = 20 * LATENCY;

const SETTINGS = {
  dir: '/volume/certs',
  source: 'secret://tls',
  process: 'app',
  verifyAddress: ':443',
  publishCa: 'validatingwebhookconfiguration/web',
  resyncInterval: `${RESYNC}ms`,
};

const lasting = { type: 'ed25519', from: Date.now() - 999 * HOUR, to: Date.now() + 9999 * HOUR };
const FOREIGN = newCa('foreign', lasting);
const CAS = ['a', 'b', 'c', 'd'].map((name) => newCa(name, lasting));
const LEAVES = [...CAS, ...CAS].map((ca) => ({ ...issue({ issuer: ca, ...lasting }), ca }));

const same = (part) => part;

class History {
  // A whole second, since the phase of the Date header would otherwise differ from run to run.
  clock = virtualClock(Math.floor(Date.now() / 1000) * 1000);
  replicas = [];
  trail = [];
  /** Until when each CA that a reset took out may be untrusted. */
  #excused = new Map();

  constructor(seed, tamper) {
    this.random = seeded(seed);
    this.tamper = { api: same, publisher: same, ...tamper };
    const caOverlap = this.random.pick(['0s', '0s', '30s']);
    this.options = readOptions({}, { ...SETTINGS, caOverlap });
    this.api = new ApiServer(this.clock, this.random);
    this.api.install(FOREIGN.cert);
    this.api.onChange = this.onServe = () => this.#observe();
  }

  /** Runs whenever the target or a served leaf changes, so that no moment goes unchecked. */
  #observe() {
    if (!this.api.holds(FOREIGN)) this.breach ??= 'a foreign CA was removed';
    for (const { ca } of this.replicas.flatMap(({ served }) => served ?? [])) {
      const isExcused = this.clock.elapsed() < this.#excused.get(ca);
      if (!isExcused && !this.api.holds(ca, PROPAGATION)) this.breach ??= `a leaf from ${ca.name} is served untrusted`;
    }
  }

  async #pass(duration) {
    await this.clock.advance(duration);
    this.#observe();
    assert(!this.breach, this.breach);
  }

  #addPod() {
    const replica = new Replica(this, this.random.pick([0, 0, 700, -700, HOUR, -HOUR]));
    this.replicas.push(replica);
    replica.read(this.leaf);
    replica.start();
  }

  /** Each replica hears of it in its own time, so two changes in a row make them disagree. */
  #store(leaf) {
    this.leaf = leaf;
    for (const replica of this.replicas)
      this.clock.after(this.random.pick([1, 30, 4000]), () => replica.read(this.leaf));
  }

  #events() {
    const { api, clock, random, replicas } = this;
    const replica = random.pick(replicas);
    const startAll = () => replicas.forEach((one) => one.sidecar || one.start());
    return {
      rotation: () => this.#store(random.pick(LEAVES)),
      rotationAgain: () => this.#store(random.pick(LEAVES)),
      disagreement: () => replicas.forEach((one) => one.read(random.pick(LEAVES))),
      stuck: () => (replica.isStuck = true),
      unstuck: () => replica.unstick(),
      newPod: () => replicas.length < 4 && this.#addPod(),
      replacedPod: () => (replica.killSidecar(), replicas.splice(replicas.indexOf(replica), 1), this.#addPod()),
      cutWatches: () => api.cutWatches(),
      latePatch: () => ((api.delaysNextPatch = true), this.#events().disagreement()),
      // A new pod can only tell from this clock how long a CA has been held, so it does not jump during that wait.
      clockJump: async () => {
        await this.#pass(3 * RESYNC);
        clock.jump(random.pick([-2000, 2000, HOUR]));
        await this.#pass(RESYNC);
      },
      sidecarRestart: async () => {
        replica.killSidecar();
        await this.#pass(random.pick([0, 1000, RESYNC]));
        replica.start();
        await this.#pass(1000);
      },
      // It may be longer than every lease, and replicas may come and go meanwhile.
      outage: async () => {
        api.fault = random.pick(['refuses', 'hangs', 'refuses patches', 'loses replies']);
        if (api.fault === 'refuses') api.cutWatches();
        if (random() < 0.5) this.#store(random.pick(LEAVES));
        if (random() < 0.3 && api.fault !== 'loses replies') replica.killSidecar();
        await this.#pass(random.pick([2000, 3 * RESYNC, 15 * RESYNC]));
        startAll();
        if (random() < 0.3 && replicas.length < 4) this.#addPod();
        await this.#pass(random() * RESYNC);
        api.fault = undefined;
        await this.#pass(2 * RESYNC);
      },
      reset: async () => {
        // Resets in quick succession are a fight, which is mended slowly on purpose.
        if (clock.elapsed() < this.resetAt + 6 * RESYNC) return;
        this.resetAt = clock.elapsed();
        // A replica whose patch hangs can mend nothing until it has given that up, and listed again.
        api.delaysNextPatch = false;
        const mendedBy = Math.max(this.resetAt, api.delayedAt + RESYNC + MENDING) + MENDING + PROPAGATION;
        for (const ca of CAS) this.#excused.set(ca, mendedBy);
        api.install(FOREIGN.cert, { keepAnnotations: random() < 0.5 });
        await this.#pass(mendedBy - this.resetAt);
      },
    };
  }

  async #converge() {
    const { api, replicas, leaf } = this;
    const settings = this.options.bundles.spec;
    for (const replica of replicas) {
      replica.read(leaf);
      replica.unstick();
    }
    await this.#pass(settings.publishDelay + 5000);
    assert(
      replicas.every(({ served }) => served === leaf),
      'a replica never took the newest leaf',
    );
    await this.#pass(settings.caOverlap + 10 * RESYNC);
    assert.deepEqual(
      CAS.filter((ca) => api.holds(ca)).map(({ name }) => name),
      [leaf.ca.name],
      'an unused CA stayed',
    );
    const unmet = replicas.flatMap(({ unmetConditions }) => unmetConditions);
    assert(unmet.length === 0, `the status is not clean: ${JSON.stringify(unmet)}`);
    const { patches } = api;
    await this.#pass(6 * RESYNC);
    assert(api.patches - patches <= 4, 'a target at rest is patched more than once in two resyncs');
  }

  async run() {
    this.leaf = this.random.pick(LEAVES);
    for (let count = 0; count < 2; count++) this.#addPod();
    for (let step = 0; step < STEPS; step++) {
      const [name, happen] = this.random.pick(Object.entries(this.#events()));
      this.trail.push(name);
      await happen();
      await this.#pass(this.random.pick([0, 150, 2000, 6000, 6000, 4 * RESYNC, 9 * RESYNC]));
    }
    await this.#converge();
  }
}

/** Gives what went wrong, if anything. `tamper` can wrap each replica's API client and publisher. */
export async function runCaHistory(seed, tamper) {
  const history = new History(seed, tamper);
  return history.run().then(
    () => undefined,
    (error) =>
      `seed ${seed} (replay with SIMULATION_SEED=${seed}): ${error.message}\nafter ${history.trail.join(', ')}`,
  );
}

// One pod. The gate, the protocol, the watch and the API server's clock are the real ones; the trial and the
// application are a model. A set is `good`, `bad` (its trial fails), `crashing` (and the application then stays down
// for a minute) or `lethal` (the pod dies with no word).
import { SharedLease } from '../../../src/sidecar/gates/canary/lease.ts';
import { openGate } from '../../../src/sidecar/gates/canary/canary-gate.ts';
import { holdEnd } from '../../../src/sidecar/reconcile/holds.ts';
import { SERVER_START } from './lease-server.ts';
import { ModelLedger } from './ledger.ts';

const nothing = () => {};
const SILENT = { debug: nothing, info: nothing, warn: nothing, error: nothing };

export class ModelPod {
  /** `fault`, `watchLag` and `sourceLag`, between it and the API server. */
  link = {};
  /** How far its node's clock is ahead. */
  skew = 0;
  isGone = false;
  /** Its application has ended, and its sidecar is about to be told to. */
  isTerminating = false;
  sidecar;
  #world;

  constructor(world, name, specs) {
    this.#world = world;
    this.name = name;
    this.bundles = specs.map((spec) => ({ spec, ledger: new ModelLedger(), downUntil: 0, chance: world.random() }));
    void this.startSidecar();
  }

  async startSidecar() {
    if (this.sidecar || this.isGone) return;
    const { timeline, random, server, tamper } = this.#world;
    const sidecar = (this.sidecar = { gates: new Map() });
    const clock = (sidecar.clock = {
      now: () => SERVER_START + timeline.elapsed + this.skew,
      elapsed: () => timeline.elapsed,
      after: (delay, callback) => timeline.after(delay, () => this.sidecar === sidecar && callback()),
    });
    const context = { clock, random, log: SILENT, pod: { name: this.name }, resyncInterval: 300_000 };
    const api = tamper.api(server.client(this.link, clock));
    const objects = { lease: new SharedLease('web', api, context), secretApi: api.secret };
    for (const bundle of this.bundles) {
      Object.assign(bundle, { isQueued: false, isRead: false, health: 'unknown', holdTimer: undefined });
      const { spec } = bundle;
      const round = async (observer) =>
        observer.read(await api.exchange(() => (tamper.source?.(bundle) ?? this.#world.newest(spec.name)).reading));
      const dependencies = { ...context, openSource: async () => ({ round }) };
      sidecar.gates.set(bundle, openGate({ spec, dependencies, wake: () => this.#wake(bundle) }, objects));
      if (bundle.ledger.isOnTrial) this.#runTrial(bundle);
      else this.#lookAtApplication(bundle);
    }
    this.readSources();
  }

  killSidecar() {
    this.sidecar = undefined;
  }

  die() {
    this.isGone = true;
    this.killSidecar();
  }

  /** With `seesApplicationEnd`, the sidecar takes the end of the application for a failure of its trial. */
  shutDown(seesApplicationEnd) {
    if (!this.sidecar) return this.die();
    const { sidecar } = this;
    this.isTerminating = true;
    for (const bundle of this.bundles) {
      if (seesApplicationEnd && bundle.ledger.isOnTrial) bundle.ledger.rollBack('it ended');
      bundle.health = 'unknown';
      this.#wake(bundle);
    }
    this.#world.timeline.after(4000, () => this.die());
    sidecar.clock.after(this.#world.random() * 2000, () => {
      sidecar.isStopping = true;
      for (const gate of sidecar.gates.values()) void gate.stop();
    });
  }

  /** A pod that lags reads what was newest a while ago, and one that is cut off reads nothing. */
  readSources() {
    for (const bundle of this.bundles) {
      const set = this.#world.newest(bundle.spec.name);
      this.sidecar?.clock.after(this.#world.random() * 50 + (this.link.sourceLag ?? 0), () => {
        if (['refuses', 'hangs'].includes(this.link.fault ?? this.#world.server.fault)) return;
        if (set.version >= (bundle.candidate?.version ?? 0)) Object.assign(bundle, { candidate: set, isRead: true });
        this.#wake(bundle);
      });
    }
  }

  #wake(bundle) {
    if (bundle.isQueued || !this.sidecar) return;
    const { sidecar } = this;
    bundle.isQueued = true;
    queueMicrotask(() => {
      bundle.isQueued = false;
      if (this.sidecar === sidecar && !sidecar.isStopping) this.#reconcile(bundle);
    });
  }

  #reconcile(bundle) {
    const { ledger, candidate, isRead, health } = bundle;
    const input = ledger.gateInput(isRead ? candidate : undefined, health);
    const verdict = this.sidecar.gates.get(bundle)?.admit(input);
    bundle.verdict = verdict;
    if (!verdict || !isRead || this.isTerminating) return;
    if (!ledger.current) return this.#start(bundle, verdict.firstSet);
    if (candidate.digest === ledger.current.digest) return ledger.rename(candidate);
    if (verdict.mayWrite && !input.isBlocked) {
      if (ledger.proven) this.#try(bundle, candidate);
      else this.#takeWithoutTrial(bundle, candidate);
      return this.#wake(bundle);
    }
    const { clock } = this.sidecar;
    const { leaf } = bundle.provenSet;
    if (candidate.leaf.end <= leaf.end || this.#world.tamper.holdsForEver) return;
    const left = holdEnd(leaf, bundle.chance) - clock.now();
    bundle.holdTimer?.();
    if (left > 0) return void (bundle.holdTimer = clock.after(left, () => this.#wake(bundle)));
    this.#takeWithoutTrial(bundle, candidate);
    this.#wake(bundle);
  }

  #start(bundle, firstSet) {
    if (firstSet === 'undecided') return;
    const [kept] = firstSet?.values() ?? [];
    bundle.firstSet = kept ? this.#world.setNamed(kept.version) : bundle.candidate;
    this.#takeWithoutTrial(bundle, bundle.firstSet);
    this.#wake(bundle);
  }

  #takeWithoutTrial(bundle, set) {
    bundle.ledger.swap(set);
    bundle.ledger.proven = undefined;
    bundle.currentSet = set;
    if (set.kind !== 'good') return;
    bundle.ledger.prove('checks');
    bundle.provenSet = set;
    if (this.sidecar) this.#lookAtApplication(bundle);
  }

  #try(bundle, set) {
    this.#world.onTry(this, bundle, set);
    bundle.ledger.swap(set);
    bundle.currentSet = set;
    this.#runTrial(bundle);
  }

  #runTrial(bundle) {
    const { ledger, currentSet: set, spec } = bundle;
    const { current } = ledger;
    const { random, timeline } = this.#world;
    // A comparison through the kubelet's back-off can outlast a claim.
    const comparison = random() < 0.1 ? random() * 90_000 : 0;
    const length = comparison + (set.kind === 'good' ? spec.trial : spec.trial * random());
    this.sidecar.clock.after(length + random() * 300, () => {
      if (ledger.current !== current || this.isTerminating) return;
      if (set.kind === 'lethal') return this.#world.onDeath(this);
      if (set.kind === 'good') {
        ledger.prove('trial');
        bundle.provenSet = set;
        bundle.health = 'healthy';
      } else {
        ledger.rollBack('it was unhealthy');
        bundle.currentSet = bundle.provenSet;
        if (set.kind === 'crashing') bundle.downUntil = timeline.elapsed + 60_000;
        this.#lookAtApplication(bundle);
      }
      this.#wake(bundle);
    });
  }

  #lookAtApplication(bundle) {
    const { random, timeline } = this.#world;
    bundle.health = 'unknown';
    this.sidecar.clock.after(Math.max(0, bundle.downUntil - timeline.elapsed) + random() * 500, () => {
      if (this.isTerminating) return;
      bundle.health = 'healthy';
      this.#wake(bundle);
    });
  }
}

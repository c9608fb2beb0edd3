// The three steps of a CA rotation. Each run reads the step from the clusters, so it can take up where another stopped.
import { randomUUID, type X509Certificate } from 'node:crypto';
import { withConnection } from '../../kube/connection.ts';
import { sleep } from '../../lib/clock.ts';
import { Fault, quote } from '../../lib/errors.ts';
import { nameOf } from '../../pki/certificate.ts';
import { askFleet, clustersOf, type ClusterName, type FleetDependencies } from '../ask-fleet.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { allTaken, describeScopeFinding, type FleetReport, type PodReport } from '../fleet-report.ts';
import { someOf } from '../judge/answer.ts';
import { distrusts, issuedBy, trusts } from '../judge/certificate-questions.ts';
import type { Claim } from './claim.ts';
import { checkIdleWorkloads, type IdleFindings } from './idle-workloads.ts';
import { describeOthers, findUsers, notAmong, notChosen, type Users } from './other-users.ts';
import type { RotationRequest } from './rotation-request.ts';
import { TrustObject, type Edit, type TrustState } from './trust-object.ts';

export interface RotationDependencies extends FleetDependencies {
  readonly say: (line: string) => void;
  readonly warn: (line: string) => void;
  /** Shows pods that hold a step up. */
  readonly showPods: (pods: readonly PodReport[]) => void;
  readonly showWarnings: (report: FleetReport) => void;
  readonly reissue: (command: string, context: string) => Promise<void>;
}

type Step = 1 | 2 | 3;
type Inspected = readonly { readonly object: TrustObject; readonly state: TrustState }[];

const TITLES = { 1: 'trust both roots', 2: 'reissue every leaf', 3: 'drop the old root' };
const EDITS = { add: 'add the new root to', remove: 'remove the old root from' };
/** How often a wait checks that no other run has taken over. */
const CLAIM_INTERVAL = 3000;
/** Before the first edit, these are what is to be expected of a pod. */
const EXPECTED_AT_START = ['OtherIssuer', 'IssuerUnknown'];

/** An old and a new root often share a name. */
const describeRoot = (root: X509Certificate): string => `${quote(nameOf(root))} (${root.fingerprint256.slice(0, 11)})`;

const isPending = (objects: Inspected, edit: Edit): boolean =>
  objects.some(({ state }) => state.pending[edit].length > 0);

/**
 * While every field holds both roots, it is step 2 whatever the leaves are: after an undo, they can all look right
 * while the issuer is still set to the other root.
 */
function stepOf(objects: Inspected, { pods }: FleetReport): Step {
  if (isPending(objects, 'add')) return 1;
  // It may be over, or --from and --to may be swapped. Reissuing would then give leaves that nobody trusts.
  if (!isPending(objects, 'remove')) return 3;
  const mayHaveOldLeaf = pods.some(({ behind }) => behind);
  return !mayHaveOldLeaf && objects.some(({ state }) => state.hasBegunRemoval) ? 3 : 2;
}

export class Rotation {
  readonly #request: RotationRequest;
  readonly #query: FleetQuery;
  readonly #dependencies: RotationDependencies;
  readonly #claim: Claim;
  #clusters: readonly ClusterName[] = [];
  /** By label. Each knows whether this run has claimed it. */
  readonly #objects = new Map<string, TrustObject>();

  constructor(request: RotationRequest, query: FleetQuery, dependencies: RotationDependencies) {
    this.#request = request;
    this.#query = { ...query, isGate: true };
    this.#dependencies = dependencies;
    this.#claim = { run: randomUUID(), to: request.roots.to.fingerprint256 };
  }

  async run(): Promise<void> {
    const { environment, say } = this.#dependencies;
    const { roots, dryRun } = this.#request;
    this.#clusters = await clustersOf(this.#query, environment);
    const chosen = await this.#look();
    let objects = await this.#inspect(chosen);
    await this.#warnOfRisks(objects, chosen);
    if (!dryRun) objects = await this.#claimAll(objects);
    const step = stepOf(objects, chosen);
    const [from, to] = [roots.from, roots.to].map(describeRoot);
    say(`From ${from} to ${to} in ${chosen.pods.length} pods: at step ${step}`);

    if (step === 1) await this.#edit(objects, 'add');
    if (step <= 2) await this.#reissue();
    await this.#dropOld(objects);
    if (dryRun) say('Nothing was changed.');
    else if (isPending(objects, 'remove'))
      say(`Done: every chosen pod has a leaf from ${to}, and none trusts ${from}.`);
    else say(`Nothing to edit: no field holds ${from}. If you expected edits, check --from and --to.`);
  }

  async #reissue(): Promise<void> {
    const { reissue, dryRun, roots } = this.#request;
    if (!dryRun) {
      await this.#passAndPause(1);
      await this.#pass(1, { refresh: false });
    }
    const command = dryRun ? undefined : reissue;
    const objects = [...this.#objects.values()];
    try {
      for (const object of objects) await (command ? object.beginReissue() : object.checkClaim());
      this.#announce(2);
      for (const { name, context = '' } of this.#clusters) {
        const task = reissue ? 'run --reissue' : `reissue each chosen pod's leaf from ${quote(nameOf(roots.to))} now`;
        this.#dependencies.say(`  ${name}: ${task}`);
        if (command) await this.#dependencies.reissue(command, context);
      }
    } finally {
      // A mark that cannot be cleared stops only a rotation to another root, and tells it what to do.
      await Promise.allSettled(objects.map((object) => object.endReissue()));
    }
  }

  async #dropOld(objectsAtStart: Inspected): Promise<void> {
    if (this.#request.dryRun) return this.#edit(objectsAtStart, 'remove');
    if (isPending(objectsAtStart, 'remove')) {
      // A namespace may have gained its first pod meanwhile.
      const objects = await this.#claimAll(await this.#inspect(await this.#passAndPause(2)));
      await this.#passWithNoOtherUser(objects);
      await this.#edit(objects, 'remove');
    }
    await this.#pass(3);
  }

  /** Any pod that uses the objects before the last look, and still does after it, must have been part of that look. */
  async #passWithNoOtherUser(objects: Inspected): Promise<void> {
    const users = await this.#users(objects);
    const { pods } = await this.#pass(2);
    const suspects = notChosen(users.pods, pods, this.#query.bundle);
    const gone = suspects.length > 0 ? notAmong(suspects, (await this.#users(objects)).pods) : [];
    const others = notAmong(suspects, gone);
    if (others.length > 0)
      throw new Fault('failed', `the old root stays. ${describeOthers(others)}. Choose them too, or delete them`);

    const idle = await this.#idleWorkloads(objects, pods);
    if (idle.oldLeaves.length > 0)
      throw new Fault('failed', `the old root stays: ${someOf(idle.oldLeaves)}. Reissue that too, and run this again`);
    // As for `fleet --uses`, whoever names the namespaces has said that no others matter.
    const { namespaces } = this.#query;
    if (users.unseen.length > 0 && (namespaces === 'all' || namespaces.length === 0)) {
      const advice = 'If no pod elsewhere reads the roots, name your namespaces with -n';
      throw new Fault('failed', `the old root stays: ${someOf(users.unseen)}. ${advice}`);
    }
    if (idle.unseen.length > 0 && !this.#query.allowUnverified) {
      const advice = 'If every workload without a pod has its new leaf, add --allow-unverified';
      throw new Fault('failed', `the old root stays: ${someOf(idle.unseen)}. ${advice}`);
    }
  }

  /** Connections that began before a reload get a moment to end. Pods may change in it, so callers ask again. */
  async #passAndPause(step: Step): Promise<FleetReport> {
    const { clock, say } = this.#dependencies;
    const report = await this.#pass(step);
    say(`  all ${report.pods.length} pods have passed step ${step}`);
    await sleep(clock, this.#request.pause);
    return report;
  }

  /**
   * Waits until every pod of every cluster has passed this step and those before it. Each reads its sources again,
   * since one that has yet to hear of an edit would pass on what it is about to lose.
   */
  async #pass(step: Step, { refresh } = { refresh: true }): Promise<FleetReport> {
    const { from, to } = this.#request.roots;
    const asked = [trusts([to]), issuedBy([to]), distrusts([from])].slice(0, step);
    const query = { ...this.#query, questions: [...asked, ...this.#query.questions], wait: true, refresh };
    const stop = new AbortController();
    void this.#stopOnTakeover(stop);
    const report = await askFleet(query, { ...this.#dependencies, signal: stop.signal }).finally(() => stop.abort());
    if (stop.signal.reason instanceof Fault) throw stop.signal.reason;
    this.#dependencies.showWarnings(report);
    if (allTaken(report)) return report;

    this.#dependencies.showPods(report.pods.filter(({ behind }) => behind));
    const outlook =
      step < 3
        ? 'This run has removed no root. Run it again to go on'
        : 'The old root is removed, so peers may refuse a leaf from it. Reissue such a leaf, or swap --from and --to';
    const sentences = [`step ${step} has not passed`, ...report.problems.map(describeScopeFinding), outlook];
    throw new Fault('failed', sentences.join('. '));
  }

  async #stopOnTakeover(stop: AbortController): Promise<void> {
    for (;;) {
      await sleep(this.#dependencies.clock, CLAIM_INTERVAL, stop.signal);
      for (const object of this.#objects.values()) {
        const loss = stop.signal.aborted ? undefined : await object.lossOfClaim();
        if (loss) stop.abort(loss);
      }
      if (stop.signal.aborted) return;
    }
  }

  async #look(): Promise<FleetReport> {
    const questions = [issuedBy([this.#request.roots.to]), ...this.#query.questions];
    const report = await askFleet({ ...this.#query, questions, isReadOnly: true }, this.#dependencies);
    this.#dependencies.showPods(
      report.pods.filter(({ behind }) => behind && !EXPECTED_AT_START.includes(behind.reason)),
    );
    if (report.problems.length === 0) return report;
    throw new Fault('failed', `nothing was changed. ${report.problems.map(describeScopeFinding).join('. ')}`);
  }

  async #inspect({ pods }: FleetReport): Promise<Inspected> {
    const { trust, roots } = this.#request;
    const inspected = [];
    for (const cluster of this.#clusters) {
      for (const reference of trust) {
        for (const namespace of reference.namespace ? [reference.namespace] : namespacesIn(cluster, pods)) {
          const context = { ...this.#dependencies, roots, claim: this.#claim };
          const fresh = new TrustObject(cluster, { ...reference, namespace }, context);
          const key = `${fresh.label}#${reference.field ?? ''}`;
          const object = this.#objects.get(key) ?? fresh;
          this.#objects.set(key, object);
          inspected.push({ object, state: await object.inspect() });
        }
      }
    }
    return inspected;
  }

  /** Gives the state of each as it was claimed, which no other run can change any more. */
  async #claimAll(objects: Inspected): Promise<Inspected> {
    const claimed = [];
    for (const { object } of objects) claimed.push({ object, state: await object.claim() });
    return claimed;
  }

  async #warnOfRisks(objects: Inspected, { pods }: FleetReport): Promise<void> {
    const { warn } = this.#dependencies;
    if (!isPending(objects, 'remove')) return;
    for (const { object, state } of objects) for (const risk of state.risks) warn(`${object.label}: ${risk}`);
    const users = await this.#users(objects);
    const others = notChosen(users.pods, pods, this.#query.bundle);
    if (others.length > 0) warn(`${describeOthers(others)}. Nothing waits for them, and they will hold up step 3`);
    const idle = await this.#idleWorkloads(objects, pods);
    for (const sentence of idle.oldLeaves) warn(`${sentence}. Reissue it too, or it will hold up step 3`);
    for (const sentence of [...users.unseen, ...idle.unseen])
      warn(`${sentence}. Something there may keep a leaf from the old root`);
  }

  #users(objects: Inspected): Promise<Users> {
    const trustObjects = objects.map(({ object }) => object);
    return findUsers(trustObjects, this.#dependencies);
  }

  /** Looks in the namespaces of the trust objects and of the chosen pods. */
  async #idleWorkloads(objects: Inspected, pods: readonly PodReport[]): Promise<IdleFindings> {
    const { clock, environment } = this.#dependencies;
    const all: IdleFindings = { oldLeaves: [], unseen: [] };
    for (const cluster of this.#clusters) {
      const trusted = objects.flatMap(({ object }) => (object.cluster === cluster ? object.reference : []));
      const inCluster = (sentence: string): string => `${cluster.name}: ${sentence}`;
      for (const namespace of new Set([...trusted.map((one) => one.namespace), ...namespacesIn(cluster, pods)])) {
        const { oldLeaves, unseen } = await withConnection(
          environment,
          (connection) => checkIdleWorkloads({ connection, clock }, namespace, trusted, this.#request.roots),
          cluster.context,
        );
        all.oldLeaves.push(...oldLeaves.map(inCluster));
        all.unseen.push(...unseen.map(inCluster));
      }
    }
    return all;
  }

  async #edit(objects: Inspected, edit: Edit): Promise<void> {
    for (const { object } of objects) await object.checkClaim();
    this.#announce(edit === 'add' ? 1 : 3);
    for (const { object, state } of objects) {
      for (const field of state.pending[edit])
        this.#dependencies.say(`  ${object.cluster.name}: ${EDITS[edit]} ${object.address}#${field}`);
      if (!this.#request.dryRun) await object.edit(edit);
    }
    if (edit === 'remove') for (const { object } of objects) await object.release();
  }

  #announce(step: Step): void {
    this.#dependencies.say(`Step ${step} of 3: ${TITLES[step]}`);
  }
}

const namespacesIn = (cluster: ClusterName, pods: readonly PodReport[]): string[] =>
  [...new Set(pods.filter((pod) => pod.cluster === cluster.name).map(({ pod }) => pod.namespace))].sort();

// The three steps of a CA rotation. Nothing is stored: each run reads the step from the clusters.
import type { X509Certificate } from 'node:crypto';
import { sleep } from '../../lib/clock.ts';
import { Fault, quote } from '../../lib/errors.ts';
import { nameOf } from '../../pki/certificate.ts';
import { askFleet, clustersOf, type ClusterName, type FleetDependencies } from '../ask-fleet.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { allTaken, describeScopeFinding, podNames, type FleetReport, type PodReport } from '../fleet-report.ts';
import { distrusts, issuedBy, trusts } from '../judge/certificate-questions.ts';
import { describeOthers, findUsers, notAmong, notChosen } from './other-users.ts';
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

/** `fleet` only warns of these. Here they stop the next step: the application may read the file that they name. */
const DOUBTS: readonly string[] = ['CaNotTrusted', 'CertificatesUnseen'];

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
  #clusters: readonly ClusterName[] = [];

  constructor(request: RotationRequest, query: FleetQuery, dependencies: RotationDependencies) {
    this.#request = request;
    this.#query = query;
    this.#dependencies = dependencies;
  }

  async run(): Promise<void> {
    const { environment, say } = this.#dependencies;
    const { roots, dryRun } = this.#request;
    this.#clusters = await clustersOf(this.#query, environment);
    const chosen = await this.#look();
    const objects = await this.#inspect(chosen);
    await this.#warnOfRisks(objects, chosen);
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
    this.#announce(2);
    for (const { name, context = '' } of this.#clusters) {
      const task = reissue ? 'run --reissue' : `reissue each chosen pod's leaf from ${quote(nameOf(roots.to))} now`;
      this.#dependencies.say(`  ${name}: ${task}`);
      if (reissue && !dryRun) await this.#dependencies.reissue(reissue, context);
    }
  }

  async #dropOld(objectsAtStart: Inspected): Promise<void> {
    if (this.#request.dryRun) return this.#edit(objectsAtStart, 'remove');
    if (isPending(objectsAtStart, 'remove')) {
      // A namespace may have gained its first pod meanwhile.
      const objects = await this.#inspect(await this.#passAndPause(2));
      await this.#passWithNoOtherUser(objects);
      await this.#edit(objects, 'remove');
    }
    await this.#pass(3, { refresh: true });
  }

  /** Any pod that uses the objects before the last look, and still does after it, must have been part of that look. */
  async #passWithNoOtherUser(objects: Inspected): Promise<void> {
    const users = await this.#users(objects);
    const suspects = notChosen(users, (await this.#pass(2, { refresh: false })).pods, this.#query.bundle);
    if (suspects.length === 0) return;
    const gone = notAmong(suspects, await this.#users(objects));
    const others = notAmong(suspects, gone);
    if (others.length === 0) return;
    throw new Fault('failed', `the old root stays. ${describeOthers(others)}. Choose them too, or delete them`);
  }

  /** Applications need a moment to load what they were told of. Pods may change in it, so callers ask again. */
  async #passAndPause(step: Step): Promise<FleetReport> {
    const { clock, say } = this.#dependencies;
    // With a refresh, since a pod that has yet to hear of an earlier edit would pass on what it is about to lose.
    const report = await this.#pass(step, { refresh: true });
    say(`  all ${report.pods.length} pods have passed step ${step}`);
    await sleep(clock, this.#request.pause);
    return report;
  }

  /** Waits until every pod of every cluster has passed this step and those before it. */
  async #pass(step: Step, { refresh }: { refresh: boolean }): Promise<FleetReport> {
    const { from, to } = this.#request.roots;
    const asked = [trusts([to]), issuedBy([to]), distrusts([from])].slice(0, step);
    const requirements = [...asked, ...this.#query.requirements];
    const report = await askFleet({ ...this.#query, requirements, wait: true, refresh }, this.#dependencies);
    this.#dependencies.showWarnings(report);
    const doubted = report.pods.filter(({ warnings }) => warnings.some(({ reason }) => DOUBTS.includes(reason)));
    if (allTaken(report) && doubted.length === 0) return report;
    this.#dependencies.showPods(report.pods.filter(({ behind }) => behind));
    const sentences = [
      `step ${step} has not passed`,
      ...report.problems.map(describeScopeFinding),
      ...(doubted.length > 0 ? [`Mend the files that the warnings name in ${podNames(doubted, this.#query)}`] : []),
      'It is safe to stay here; run this again to go on',
    ];
    throw new Fault('failed', sentences.join('. '));
  }

  async #look(): Promise<FleetReport> {
    const requirements = [issuedBy([this.#request.roots.to]), ...this.#query.requirements];
    const report = await askFleet({ ...this.#query, requirements, isReadOnly: true }, this.#dependencies);
    this.#dependencies.showPods(report.pods.filter(({ behind }) => behind && behind.reason !== 'OtherIssuer'));
    if (report.problems.length === 0) return report;
    throw new Fault('failed', `nothing was changed. ${report.problems.map(describeScopeFinding).join('. ')}`);
  }

  async #inspect({ pods }: FleetReport): Promise<Inspected> {
    const { trust, roots } = this.#request;
    const inspected = [];
    for (const cluster of this.#clusters) {
      const namespaces = new Set(pods.filter((pod) => pod.cluster === cluster.name).map(({ pod }) => pod.namespace));
      for (const reference of trust) {
        for (const namespace of reference.namespace ? [reference.namespace] : [...namespaces].sort()) {
          const object = new TrustObject(cluster, { ...reference, namespace }, { ...this.#dependencies, roots });
          inspected.push({ object, state: await object.inspect() });
        }
      }
    }
    return inspected;
  }

  async #warnOfRisks(objects: Inspected, { pods }: FleetReport): Promise<void> {
    const { warn } = this.#dependencies;
    if (!isPending(objects, 'remove')) return;
    warn('CronJobs and workloads that are scaled to zero have no pods to ask. Reissue their leaves too');
    for (const { object, state } of objects) for (const risk of state.risks) warn(`${object.label}: ${risk}`);
    const others = notChosen(await this.#users(objects), pods, this.#query.bundle);
    if (others.length > 0) warn(`${describeOthers(others)}. Nothing waits for them, and they will hold up step 3`);
  }

  #users(objects: Inspected): Promise<PodReport[]> {
    const trustObjects = objects.map(({ object }) => object);
    return findUsers(trustObjects, this.#dependencies);
  }

  async #edit(objects: Inspected, edit: Edit): Promise<void> {
    this.#announce(edit === 'add' ? 1 : 3);
    for (const { object, state } of objects) {
      for (const field of state.pending[edit])
        this.#dependencies.say(`  ${object.cluster.name}: ${EDITS[edit]} ${object.address}#${field}`);
      if (!this.#request.dryRun) await object.edit(edit);
    }
  }

  #announce(step: Step): void {
    this.#dependencies.say(`Step ${step} of 3: ${TITLES[step]}`);
  }
}

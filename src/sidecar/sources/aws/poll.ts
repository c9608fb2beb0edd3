// One poll of a value: which region to ask, and whether to believe an answer that goes back in time.
import type { Warning } from '../../../api/conditions.ts';
import { withDeadline } from '../../../lib/clock.ts';
import type { Reading, Replicated } from '../../../lib/data.ts';
import { within, type Fault } from '../../../lib/errors.ts';
import type { Runtime } from '../../../lib/runtime.ts';
import { failure, faultOf, isOutage } from './aws-errors.ts';
import type { Answer, Revision, RevisionState } from './service.ts';

/** How long the own region has to answer when there is a replica to turn to. */
const FAILOVER_AFTER = 5000;
/** How long every read must give an earlier version before that counts as a rollback. */
const ROLLBACK_AFTER = 10_000;
/** The same, while the region shows no sign of having had the newer version. */
const UNSEEN_ROLLBACK_AFTER = 10 * 60_000;

export interface Region {
  readonly region: string;
  read(last?: Answer): Promise<Answer>;
  revisionState(revision: Revision): Promise<RevisionState>;
}

export interface Regions {
  readonly own: Region;
  readonly replica?: () => Region;
  /** The time by AWS's clock. */
  readonly now: () => number;
}

const REFUSALS: readonly unknown[] = ['AwsAccessDenied', 'AwsRoleRefused', 'AwsKeyUnusable'];

export class Poller {
  readonly #regions: Regions;
  readonly #runtime: Runtime;
  readonly #history = new History();
  /** The earlier revision that each read has given since then. */
  #doubt?: { readonly id: string; readonly since: number };
  /** Whether the own region's last word was a refusal or a deletion. An outage must not undo either. */
  #refused = false;
  #failover?: Warning;

  constructor(regions: Regions, runtime: Runtime) {
    this.#regions = regions;
    this.#runtime = runtime;
  }

  /** Set while readings come from the replica. That can lag, so the pod cannot know that it has the present version. */
  get failover(): Warning | undefined {
    return this.#failover;
  }

  /** Gives nothing while an answer is in doubt. */
  async poll(): Promise<Reading | undefined> {
    const { own, replica } = this.#regions;
    const read = (): Promise<Answer> => own.read(this.#history.last);
    let answer: Answer;
    try {
      answer = await (replica && !this.#refused ? withDeadline(this.#runtime.clock, FAILOVER_AFTER, read) : read());
    } catch (error) {
      const fault = faultOf(error);
      this.#doubt = undefined;
      if (REFUSALS.includes(fault.reason)) this.#refused = true;
      if (!replica || !isOutage(fault)) throw fault;
      if (this.#refused) throw within(`the replica is not read, since ${own.region} last gave no value`, fault);
      return this.#failOver(replica(), fault);
    }
    this.#refused = !answer.revision;
    this.#failover = undefined;
    if (!(await this.#isTrusted(answer))) return undefined;
    this.#doubt = undefined;
    return this.#take(answer, false);
  }

  async #failOver(replica: Region, outage: Fault): Promise<Reading> {
    const both = `in ${this.#regions.own.region}, ${outage.message}. In ${replica.region}`;
    const answer = await replica.read().catch((error: unknown) => Promise.reject(within(both, faultOf(error))));
    // Only its own region can say that a secret is gone.
    if (!answer.revision) throw failure('AwsUnavailable', `${both}, it has no replica`);
    if (this.#history.isStepBack(answer.revision))
      throw failure('AwsVersionBehind', `${both}, the replica has an older version, which is not taken`);
    const message = `reading the replica in ${replica.region}, which may lag: ${outage.message}`;
    this.#failover = { reason: 'AwsReplicaInUse', message };
    return this.#take(answer, true);
  }

  #take(answer: Answer, fromReplica: boolean): Reading {
    const replicated = this.#history.take(answer, fromReplica);
    const { reading } = answer;
    return this.#regions.replica && reading.state === 'present' ? { ...reading, replicated } : reading;
  }

  /** Reads are eventually consistent, so one that goes back may be stale, and may be a rollback. */
  async #isTrusted({ revision }: Answer): Promise<boolean> {
    const { held, fromReplica } = this.#history;
    if (!held) return true;
    if (!revision)
      return this.#regions.now() - held.createdAt > ROLLBACK_AFTER || this.#doubtDuration('') >= ROLLBACK_AFTER;
    if (!this.#history.isStepBack(revision)) return true;
    const doubtDuration = this.#doubtDuration(revision.id);
    if (doubtDuration < ROLLBACK_AFTER) return false;
    const { own } = this.#regions;
    const revisionState = await own.revisionState(held);
    if (revisionState === 'replaced') return true;
    if (
      fromReplica
        ? await this.#replicaGives(revision)
        : revisionState === 'unknown' || doubtDuration >= UNSEEN_ROLLBACK_AFTER
    )
      return true;
    const behind = `${own.region} gives the earlier version ${revision.id} and has not caught up with ${held.id}`;
    throw failure('AwsVersionBehind', `${behind}, so the files stay as they are`);
  }

  #doubtDuration(id: string): number {
    const now = this.#runtime.clock.elapsed();
    if (this.#doubt?.id !== id) this.#doubt = { id, since: now };
    return now - this.#doubt.since;
  }

  async #replicaGives({ id }: Revision): Promise<boolean> {
    const answer = await this.#regions
      .replica?.()
      .read()
      .catch(() => undefined);
    return answer?.revision?.id === id;
  }
}

const REMEMBERED = 100;

/** The revisions that one source has taken, to tell a step forward from a step back. */
class History {
  #last?: Answer;
  #held?: Revision;
  #fromReplica = false;
  #isRollback = false;
  #left: readonly string[] = [];

  get last(): Answer | undefined {
    return this.#last;
  }

  /** The revision that was last taken. It outlasts a deletion. */
  get held(): Revision | undefined {
    return this.#held;
  }

  /** Whether only the replica has given the revision that is held. */
  get fromReplica(): boolean {
    return this.#fromReplica;
  }

  /** After a rollback, the revision that was left is the newer one, and a stale read still gives it. */
  isStepBack({ id, createdAt }: Revision): boolean {
    const held = this.#held;
    return held !== undefined && id !== held.id && (createdAt < held.createdAt || this.#left.includes(id));
  }

  /** Gives how the revision came to be held, if the answer has one. */
  take(answer: Answer, fromReplica: boolean): Replicated | undefined {
    const { revision } = (this.#last = answer);
    if (!revision) return undefined;
    const isNew = revision.id !== this.#held?.id;
    if (isNew) this.#isRollback = this.isStepBack(revision);
    if (isNew && this.#held) this.#left = [this.#held.id, ...this.#left].slice(0, REMEMBERED);
    this.#fromReplica = fromReplica && (isNew || this.#fromReplica);
    this.#held = revision;
    return { createdAt: revision.createdAt, fromReplica: this.#fromReplica, isRollback: this.#isRollback };
  }
}

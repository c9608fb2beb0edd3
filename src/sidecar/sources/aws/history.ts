import type { Replicated } from '../../../lib/data.ts';
import type { Answer, Revision } from './service.ts';

const REMEMBERED = 100;

/** The revisions that one source has taken, to tell a step forward from a step back. */
export class History {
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

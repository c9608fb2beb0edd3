// What the protocol knows of one bundle in one pod.

/** The names under which this pod has seen one content, the newest last. */
export type Names = readonly string[];

export interface Replica {
  readonly pod: string;
  readonly uid?: string;
  readonly bundle: string;
  readonly settings: string;
  /** How long its trial takes, with the SPLAY before it. */
  readonly trial: number;

  /** The newest acceptable set. */
  readonly newest?: Names;
  /** `waits` if the pod has proven files and only the canary keeps the newest set out, `blocked` if more does. */
  readonly position: 'needsNothing' | 'waits' | 'blocked';
  /** Every name that it has seen lately, of whatever content. */
  readonly seen: Names;

  /** The set in the volume. It is `untried` if it went in with no trial: at the start, by force or before an expiry. */
  readonly current?: { readonly names: Names; readonly state: 'onTrial' | 'passedTrial' | 'untried' };
  /** `age` is for how long this process has known of it. */
  readonly rejected?: { readonly names: Names; readonly cause: string; readonly age: number };

  /** The application works on the proven files. */
  readonly isHealthy: boolean;
  /** For how long it has been failing on them, if it is. */
  readonly failingFor?: number;
  readonly isStopping?: boolean;
}

interface NamedSet {
  readonly name: string;
  readonly digest: string;
}

const REMEMBERED = 32;
const MOST_ALIASES = 8;

/** Tells which names stand for the same content. The digests never leave the pod. */
export class SetNames {
  /** In the order in which they were first seen. */
  readonly #digests = new Map<string, string | undefined>();

  get all(): Names {
    return [...this.#digests.keys()];
  }

  note({ name, digest }: NamedSet): void {
    this.#digests.set(name, digest);
    const [oldest] = this.#digests.keys();
    if (oldest !== undefined && this.#digests.size > REMEMBERED) this.#digests.delete(oldest);
  }

  /** The names of a set's content, with its own last. */
  of({ name, digest }: NamedSet): Names {
    const aliases = this.all.filter((other) => other !== name && this.#digests.get(other) === digest);
    return [...aliases, name].slice(-MOST_ALIASES);
  }

  /** For content that was proven and has been replaced. Should it come back, the world has moved on since its pass. */
  forget(digest: string): void {
    for (const [name, known] of this.#digests) if (known === digest) this.#digests.set(name, undefined);
  }
}

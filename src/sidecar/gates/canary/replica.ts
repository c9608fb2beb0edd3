// What the protocol knows of one bundle in one pod.
import { createHash } from 'node:crypto';
import type { BundleSpec } from '../../../config/spec.ts';
import { isInconclusive } from '../../volume/ledger.ts';
import type { GateInput } from '../gate.ts';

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

  /**
   * The set in the volume, or the one on trial while the proven files are back for a comparison. It is `untried` if it
   * had no trial, as a pod's first set, and `inconclusive` if the application fails on the proven files too.
   */
  readonly current?: { readonly names: Names; readonly state: 'onTrial' | 'inconclusive' | 'passedTrial' | 'untried' };
  /** `age` is for how long this process has known of it. */
  readonly rejected?: { readonly names: Names; readonly cause: string; readonly age: number };

  /** The application works on the proven files. */
  readonly isHealthy: boolean;
  /** For how long it has been failing on them, if it is. */
  readonly failingFor?: number;
  /** The application has yet to work on the pod's first files, so it may only be slow to start. */
  readonly isStarting: boolean;
  readonly isStopping?: boolean;
}

interface NamedSet {
  readonly name: string;
  readonly digest: string;
}

const REMEMBERED = 32;
const MOST_ALIASES = 8;

/** Tells which names stand for the same content. The digests never leave the pod. */
class SetNames {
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

/** The same sources give other files under other settings, and a verdict on those says nothing about these. */
function settingsId(spec: BundleSpec): string {
  const { source, cert, key, ca, formats, keyFormat, fileMode, certMode } = spec;
  const fields = [source, cert, key, ca].map((references) =>
    references.map((one) => (one === 'public' ? one : [one.label, one.field, one.base64, one.match])),
  );
  const shape = [fields, formats, keyFormat, fileMode, certMode, [...spec.rename], [...spec.templates]];
  return createHash('sha256').update(JSON.stringify(shape)).digest('hex').slice(0, 8);
}

/** The newest set, while its trial compares it with the proven one. The volume may hold either meanwhile. */
function setUnderComparison({ candidate, ledger: { comparison, rejected } }: GateInput): NamedSet | undefined {
  const isCompared = comparison !== undefined && comparison.digest === candidate?.digest && !rejected;
  return isCompared ? { name: comparison.set, digest: comparison.digest } : undefined;
}

function stateOf(input: GateInput): NonNullable<Replica['current']>['state'] {
  const { current, proven } = input.ledger;
  if (isInconclusive(input.ledger)) return 'inconclusive';
  if (setUnderComparison(input) || (proven && proven.name !== current?.name)) return 'onTrial';
  return proven?.proof === 'trial' ? 'passedTrial' : 'untried';
}

function positionOf(input: GateInput): Replica['position'] {
  const { candidate, present, ledger, isBlocked } = input;
  // A trial that has begun is finished.
  if (setUnderComparison(input)) return 'needsNothing';
  // The end of a CA's overlap changes the content and keeps the name.
  const isNew = candidate && present && candidate.digest !== present.digest && candidate.name !== present.name;
  if (!isNew || !ledger.proven || candidate.digest === ledger.proven.digest) return 'needsNothing';
  return isBlocked ? 'blocked' : 'waits';
}

/** Turns the ledger and the application's health into a `Replica`. */
export class ReplicaTracker {
  readonly #identity: Pick<Replica, 'pod' | 'uid' | 'bundle' | 'settings' | 'trial'>;
  readonly #names = new SetNames();
  #provenDigest?: string;
  #failingSince?: number;
  #hasBeenHealthy = false;
  #rejection = { digest: '', since: 0 };

  constructor(spec: BundleSpec, pod: { readonly name: string; readonly uid?: string }) {
    const trial = spec.trial + spec.splay;
    this.#identity = { pod: pod.name, uid: pod.uid, bundle: spec.name, settings: settingsId(spec), trial };
  }

  /** `elapsed` is a time that never jumps. */
  observe(input: GateInput, elapsed: number): Replica {
    const { current, proven, rejected } = input.ledger;
    const names = this.#names;
    if (this.#provenDigest && this.#provenDigest !== proven?.digest) names.forget(this.#provenDigest);
    this.#provenDigest = proven?.digest;
    const state = stateOf(input);
    const isFailing = input.isFailingOnProven || state === 'inconclusive';
    this.#failingSince = isFailing ? (this.#failingSince ?? elapsed) : undefined;
    this.#hasBeenHealthy ||= input.isHealthyOnProven;
    if (this.#rejection.digest !== rejected?.digest)
      this.#rejection = { digest: rejected?.digest ?? '', since: elapsed };

    // Each is noted before any is looked up, so that all of them get every name of their content.
    const written = current?.set === undefined ? undefined : { name: current.set, digest: current.digest };
    const inVolume = setUnderComparison(input) ?? written;
    const refused = rejected && { name: rejected.set, digest: rejected.digest };
    for (const set of [inVolume, refused, input.candidate]) if (set) names.note(set);

    return {
      ...this.#identity,
      newest: input.candidate && names.of(input.candidate),
      position: positionOf(input),
      seen: names.all,
      current: inVolume && { names: names.of(inVolume), state },
      rejected: refused && { names: names.of(refused), cause: rejected.cause, age: elapsed - this.#rejection.since },
      isHealthy: input.isHealthyOnProven,
      isStarting: !this.#hasBeenHealthy && state === 'untried',
      failingFor: this.#failingSince === undefined ? undefined : elapsed - this.#failingSince,
    };
  }
}

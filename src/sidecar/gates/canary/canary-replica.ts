// From the ledger and the application's health to what the canary's protocol asks of a pod.
import { createHash } from 'node:crypto';
import type { BundleSpec } from '../../../config/spec.ts';
import type { GateInput } from '../gate.ts';
import { SetNames, type Replica } from './replica.ts';

/** The same sources give other files under other settings, and a verdict on those says nothing about these. */
function settingsId(spec: BundleSpec): string {
  const { source, cert, key, ca, formats, keyFormat, fileMode, certMode } = spec;
  const fields = [source, cert, key, ca].map((references) =>
    references.map((one) => (one === 'public' ? one : [one.label, one.field, one.base64, one.match])),
  );
  const shape = [fields, formats, keyFormat, fileMode, certMode, [...spec.rename], [...spec.templates]];
  return createHash('sha256').update(JSON.stringify(shape)).digest('hex').slice(0, 8);
}

function positionOf({ candidate, present, ledger, isBlocked }: GateInput): Replica['position'] {
  // The end of a CA's overlap changes the content and keeps the name.
  const isNew = candidate && present && candidate.digest !== present.digest && candidate.name !== present.name;
  if (!isNew || !ledger.proven || candidate.digest === ledger.proven.digest) return 'needsNothing';
  return isBlocked ? 'blocked' : 'waits';
}

export class ReplicaTracker {
  readonly #identity: Pick<Replica, 'pod' | 'uid' | 'bundle' | 'settings' | 'trial'>;
  readonly #names = new SetNames();
  #provenDigest?: string;
  #failingSince?: number;
  #rejection = { digest: '', since: 0 };

  constructor(spec: BundleSpec, pod: { readonly name: string; readonly uid?: string }) {
    const trial = spec.trial + spec.splay;
    this.#identity = { pod: pod.name, uid: pod.uid, bundle: spec.name, settings: settingsId(spec), trial };
  }

  /** `elapsed` is a time that never jumps. */
  look(input: GateInput, elapsed: number): Replica {
    const { current, proven, rejected } = input.ledger;
    const names = this.#names;
    if (this.#provenDigest && this.#provenDigest !== proven?.digest) names.forget(this.#provenDigest);
    this.#provenDigest = proven?.digest;
    this.#failingSince = input.isFailingOnProven ? (this.#failingSince ?? elapsed) : undefined;
    if (this.#rejection.digest !== rejected?.digest)
      this.#rejection = { digest: rejected?.digest ?? '', since: elapsed };

    // Each is noted before any is looked up, so that all of them get every name of their content.
    const inVolume = current?.set === undefined ? undefined : { name: current.set, digest: current.digest };
    const refused = rejected && { name: rejected.set, digest: rejected.digest };
    for (const set of [inVolume, refused, input.candidate]) if (set) names.note(set);

    const isOnTrial = proven !== undefined && proven.name !== current?.name;
    const state = isOnTrial ? 'onTrial' : proven?.proof === 'trial' ? 'passedTrial' : 'untried';
    return {
      ...this.#identity,
      newest: input.candidate && names.of(input.candidate),
      position: positionOf(input),
      seen: names.all,
      current: inVolume && { names: names.of(inVolume), state },
      rejected: refused && { names: names.of(refused), cause: rejected.cause, age: elapsed - this.#rejection.since },
      isHealthy: input.isHealthyOnProven,
      failingFor: this.#failingSince === undefined ? undefined : elapsed - this.#failingSince,
    };
  }
}

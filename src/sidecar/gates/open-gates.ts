// The list of gates, and the ones that a bundle's settings turn on.
import { isDeepStrictEqual } from 'node:util';
import { failed, pending, type StepResult } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import { reportBug } from '../../lib/errors.ts';
import type { Log } from '../../lib/logger.ts';
import type { SetContents } from '../bundle/plan-types.ts';
import type { Gate, GateDecision, GateDependencies, GateEntry, GateInput } from './gate.ts';

/** In the order in which they are asked. The canary is last, so that no pod claims a set which another gate holds. */
const GATES: readonly GateEntry[] = [
  {
    condition: 'Published',
    runsInInit: true,
    settings: ({ publishCa, publishDelay, caOverlap }) => publishCa.length > 0 && [publishCa, publishDelay, caOverlap],
    load: () => import('./publish-ca/publisher.ts'),
  },
  {
    condition: 'Cleared',
    settings: ({ tryUpstream }) => tryUpstream.length > 0 && tryUpstream,
    load: () => import('./upstream-gate.ts'),
  },
  {
    condition: 'Cleared',
    runsInInit: true,
    settings: (spec) => spec.canary && spec,
    load: () => import('./canary/canary-gate.ts'),
  },
];

/** What the gates need of a bundle's reconcile. */
interface GateHost {
  readonly mode: 'run' | 'init' | 'follow';
  readonly dependencies: GateDependencies & { readonly gates?: readonly GateEntry[] };
  readonly reporter: { readonly log: Log };
  podBundles(): readonly { readonly spec: BundleSpec; readonly contents: SetContents }[];
  emit(event: { type: 'gateWoke' }): void;
}

interface Slot {
  readonly entry: GateEntry;
  readonly settings: unknown;
  gate: Gate;
}

/** Stands in for a gate while it loads, and when it has a bug. */
const closedGate = (result: StepResult, firstSet?: 'undecided'): Gate => ({
  admit: () => ({ ...result, mayWrite: false, firstSet }),
  stop: () => undefined,
});

export class OpenGates {
  readonly #host: GateHost;
  #slots: readonly Slot[] = [];

  constructor(host: GateHost) {
    this.#host = host;
  }

  /** Opens and stops gates to match the settings, and gives the conditions of those that are now on. */
  configure(spec: BundleSpec): GateEntry['condition'][] {
    const { mode, dependencies } = this.#host;
    const before = this.#slots;
    this.#slots = (dependencies.gates ?? GATES).flatMap((entry) => {
      const applies = mode === 'run' || (mode === 'init' && entry.runsInInit);
      const settings = applies && entry.settings(spec);
      if (!settings) return [];
      const unchanged = before.find((slot) => slot.entry === entry && isDeepStrictEqual(slot.settings, settings));
      return unchanged ?? this.#open(entry, settings, spec);
    });
    for (const slot of before) if (!this.#slots.includes(slot)) void slot.gate.stop();
    return this.#slots.map(({ entry }) => entry.condition);
  }

  /** `inputOf` is called only if a gate is on. */
  admit(inputOf: () => GateInput): (GateDecision & Pick<GateEntry, 'condition'>)[] {
    let input: GateInput | undefined;
    return this.#slots.map(({ entry, gate }) => {
      let decision: GateDecision;
      input ??= inputOf();
      try {
        decision = gate.admit(input);
      } catch (error) {
        decision = this.#broken(error).admit(input);
      }
      if (!decision.mayWrite) input = { ...input, isBlocked: true };
      return { ...decision, condition: entry.condition };
    });
  }

  refresh(): void {
    for (const { gate } of this.#slots) gate.refresh?.();
  }

  stop(): Promise<unknown> {
    const stopping = this.#slots.map(async ({ gate }) => gate.stop());
    this.#slots = [];
    return Promise.allSettled(stopping);
  }

  #broken(error: unknown): Gate {
    return closedGate(failed('InternalError', reportBug(error, this.#host.reporter.log).message));
  }

  #open(entry: GateEntry, settings: unknown, spec: BundleSpec): Slot {
    const loading = closedGate(pending('Reconciling'), entry.runsInInit ? 'undecided' : undefined);
    const slot = { entry, settings, gate: loading };
    const wake = (): void => this.#host.emit({ type: 'gateWoke' });
    const otherBundles = (): SetContents[] =>
      // A discovered bundle is another team's, and no part of the pod's identity.
      spec.discovered
        ? []
        : this.#host.podBundles().flatMap((one) => (one.spec.name === spec.name ? [] : one.contents));
    void entry
      .load()
      .then((file) => file.openGate({ spec, dependencies: this.#host.dependencies, otherBundles, wake }))
      .catch((error: unknown) => this.#broken(error))
      .then((gate) => {
        if (!this.#slots.includes(slot)) return gate.stop();
        slot.gate = gate;
        wake();
      });
    return slot;
  }
}

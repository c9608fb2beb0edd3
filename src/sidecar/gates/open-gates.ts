import { isDeepStrictEqual } from 'node:util';
import { failed, pending } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import { reportBug } from '../../lib/errors.ts';
import type { Observation } from '../reconcile/bundle-state.ts';
import type { Host } from '../reconcile/effects/host.ts';
import { GATES } from './gate-list.ts';
import type { Gate, GateEntry, GateInput, Verdict } from './gate.ts';

interface Slot {
  readonly entry: GateEntry;
  readonly settings: unknown;
  gate: Gate;
}

const shut = (verdict: Omit<Verdict, 'mayWrite'>): Gate => ({
  admit: () => ({ ...verdict, mayWrite: false }),
  stop: () => undefined,
});

/** The gates that one bundle's settings turn on. A gate is shut while it loads, and when it has a bug. */
export class OpenGates {
  readonly #host: Host;
  #slots: readonly Slot[] = [];

  constructor(host: Host) {
    this.#host = host;
  }

  configure(spec: BundleSpec): GateEntry['condition'][] {
    const { mode, dependencies } = this.#host;
    const before = this.#slots;
    this.#slots = (dependencies.gates ?? GATES).flatMap((entry) => {
      const applies = mode === 'run' || (mode === 'init' && entry.condition === 'Published');
      const settings = applies && entry.settings(spec);
      if (!settings) return [];
      const kept = before.find((slot) => slot.entry === entry && isDeepStrictEqual(slot.settings, settings));
      return kept ?? this.#open({ entry, settings, gate: shut(pending('Reconciling')) }, spec);
    });
    for (const slot of before) if (!this.#slots.includes(slot)) void slot.gate.stop();
    return this.#slots.map(({ entry }) => entry.condition);
  }

  admit(inputOf: () => GateInput): Observation['verdicts'] {
    let input: GateInput | undefined;
    return this.#slots.map(({ entry, gate }) => {
      let verdict: Verdict;
      input ??= inputOf();
      try {
        verdict = gate.admit(input);
      } catch (error) {
        verdict = this.#broken(error).admit(input);
      }
      if (!verdict.mayWrite) input = { ...input, isBlocked: true };
      return { ...verdict, condition: entry.condition };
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
    return shut(failed('InternalError', reportBug(error, this.#host.reporter.log).message));
  }

  #open(slot: Slot, spec: BundleSpec): Slot {
    const wake = (): void => this.#host.emit({ type: 'gateWoke' });
    void slot.entry
      .load()
      .then((file) => file.openGate({ spec, dependencies: this.#host.dependencies, wake }))
      .catch((error: unknown) => this.#broken(error))
      .then((gate) => {
        if (!this.#slots.includes(slot)) return gate.stop();
        slot.gate = gate;
        wake();
      });
    return slot;
  }
}

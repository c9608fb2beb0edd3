// A model of a pod's ledger, as a gate sees it. A set is `{ name, digest }`.
import { readOptions } from '../../../src/config/options.ts';
import { isKeptOutByTrial } from '../../../src/sidecar/reconcile/holds.ts';

export const canarySpec = (settings = {}, name = 'default') => ({
  ...readOptions(
    {},
    { source: 'secret://web-tls', canary: 'web', trial: '10s', verifyAddress: '127.0.0.1:443', ...settings },
  ).bundles.spec,
  name,
});

export class ModelLedger {
  current;
  proven;
  rejected;
  comparison;
  #swaps = 0;

  get isOnTrial() {
    return this.proven !== undefined && this.proven.name !== this.current.name;
  }

  swap({ name, digest, readings }) {
    this.current = { name: `generation ${++this.#swaps}`, set: name, digest, readings };
    this.rejected = this.comparison = undefined;
  }

  /** A source's new version has the same content. */
  rename({ name, readings }) {
    Object.assign(this.current, { set: name, readings });
    if (!this.isOnTrial && this.proven) Object.assign(this.proven, { set: name, readings });
  }

  /** `proof` is `trial`, or `checks` for a set that had none. */
  prove(proof) {
    this.proven = { ...this.current, proof };
    this.comparison = undefined;
  }

  /** A check has failed on the set, and the proven files go back for their turn. */
  compare() {
    const { set, digest } = this.current;
    this.comparison = { set, digest, failure: {}, passesOnProven: [], failsOnBoth: [] };
    this.current = this.proven;
  }

  /** The check fails on the proven files too, so the set returns, unproven. */
  failOnBoth() {
    const { set, digest } = this.comparison;
    this.swap({ name: set, digest });
    this.comparison = { set, digest, passesOnProven: [], failsOnBoth: ['unhealthy'] };
  }

  rollBack(cause) {
    const { set, digest } = this.comparison ?? this.current;
    this.rejected = { set, digest, cause };
    this.comparison = undefined;
    this.current = this.proven;
  }

  /** `health` is `healthy`, `failing` or `unknown`. */
  gateInput(candidate, health) {
    const { current, proven, rejected, comparison } = this;
    const isOnProven = proven !== undefined && !this.isOnTrial;
    return {
      readings: candidate?.readings ?? new Map(),
      candidate,
      present: current && { name: current.set, digest: current.digest, readings: current.readings },
      ledger: { current, proven, rejected, comparison },
      isHealthyOnProven: isOnProven && health === 'healthy',
      isFailingOnProven: isOnProven && health === 'failing',
      isBlocked: candidate !== undefined && isKeptOutByTrial(this, candidate.digest),
    };
  }
}

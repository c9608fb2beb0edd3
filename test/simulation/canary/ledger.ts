// A model of a pod's ledger, as a gate sees it. A set is `{ name, digest }`.
import { readOptions } from '../../../src/config/options.ts';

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
  #swaps = 0;

  get isOnTrial() {
    return this.proven !== undefined && this.proven.name !== this.current.name;
  }

  swap({ name, digest }) {
    this.current = { name: `generation ${++this.#swaps}`, set: name, digest };
    this.rejected = undefined;
  }

  /** `proof` is `trial`, or `checks` for a set that had none. */
  prove(proof) {
    this.proven = { ...this.current, proof };
  }

  rollBack(cause) {
    this.rejected = { set: this.current.set, digest: this.current.digest, cause };
    this.current = this.proven;
  }

  /** `health` is `healthy`, `failing` or `unknown`. */
  gateInput(candidate, health) {
    const { current, proven, rejected } = this;
    const isOnProven = proven !== undefined && !this.isOnTrial;
    return {
      candidate,
      present: current && { name: current.set, digest: current.digest },
      ledger: { current, proven, rejected },
      isHealthyOnProven: isOnProven && health === 'healthy',
      isFailingOnProven: isOnProven && health === 'failing',
      isBlocked: rejected !== undefined && rejected.digest === candidate?.digest,
    };
  }
}

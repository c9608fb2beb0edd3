import { Backoff } from '../core/backoff.ts';
import { sleep, withDeadline } from '../core/clock.ts';
import { Fault, explain, isFault } from '../core/errors.ts';
import type { Runtime } from '../core/runtime.ts';
import { showAddress, type VerifyAddress } from '../core/spec.ts';
import type { Probe } from './probe.ts';

// Old and new workers share a port for a moment, so one good answer proves little.
const MATCHES_NEEDED = 3;
const MATCH_SPACING = 100;
const PROBE_DEADLINE = 5000;

export interface Verification {
  readonly address: VerifyAddress;
  readonly serverName?: string;
  readonly leaf: Buffer;
  readonly probe: Probe;
  readonly signal: AbortSignal;
  /** Called with back-off for as long as the wrong leaf is served. */
  readonly reloadAgain: () => Promise<unknown>;
  readonly onDoubt: (fault: Fault) => void;
}

/** Resolves once the address has presented the leaf several times running, or the signal aborts. */
export async function verifyServed(task: Verification, { clock, random }: Runtime): Promise<void> {
  const { address, serverName, signal } = task;
  const probes = new Backoff(100, 5000, random);
  const reloads = new Backoff(4000, 300_000, random);
  let reloadAt: number | undefined;
  for (let matches = 0; !signal.aborted;) {
    try {
      const served = await withDeadline(clock, PROBE_DEADLINE, (deadline) => task.probe(address, serverName, deadline));
      if (!served.equals(task.leaf)) throw new Fault('failed', 'it presents another certificate');
      if (++matches === MATCHES_NEEDED) return;
      await sleep(clock, MATCH_SPACING, signal);
    } catch (error) {
      if (signal.aborted) return;
      matches = 0;
      const absent = isFault(error, 'not-running');
      reloadAt = absent ? undefined : (reloadAt ?? clock.elapsed() + reloads.next());
      const overdue = reloadAt !== undefined && clock.elapsed() >= reloadAt;
      // Until a reload is overdue, a wrong leaf only means that the application is still at work.
      task.onDoubt(
        new Fault(
          overdue ? 'failed' : 'not-running',
          `${showAddress(address)} does not serve the new leaf${overdue ? '' : ' yet'}: ${explain(error)}`,
        ),
      );
      if (overdue) {
        await task.reloadAgain();
        reloadAt = undefined;
      }
      await sleep(clock, probes.next(), signal);
    }
  }
}

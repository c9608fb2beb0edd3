// One bundle's part in the protocol: it asks `decide`, and carries out the answer.
import type { Cancel } from '../../../lib/clock.ts';
import type { Runtime } from '../../../lib/runtime.ts';
import type { Clearance } from './clearance.ts';
import type { SharedLease } from './lease.ts';
import { decide, type Write } from './protocol.ts';
import type { Replica } from './replica.ts';

const LOGGED: Readonly<Record<Write['does'], string>> = {
  claim: 'claimed the newest set as the canary',
  renew: 'renewed its claim as the canary, since the trial goes on',
  pass: 'told the other pods that the set passed its trial',
  fail: 'told the other pods that the set failed its trial',
  giveBack: 'gave back its claim as the canary',
  letLapse: 'ended its claim as the canary with no verdict',
  withdraw: 'withdrew its verdict, since the set went in after all',
  carry: "told the other pods that a source's new version has the same content",
};

export class Participant {
  readonly #lease: SharedLease;
  readonly #runtime: Runtime;
  readonly #wake: () => void;
  readonly #leave: () => void;
  #replica?: Replica;
  /** The write that waits for its turn, and when that comes. */
  #turn?: { readonly key: string; readonly at: number };
  #cancelTimer?: Cancel;
  #isStopped = false;

  /** `wake` must lead to a call of `step`, so that every write rests on what the pod is like now. */
  constructor(lease: SharedLease, runtime: Runtime, wake: () => void) {
    this.#lease = lease;
    this.#runtime = runtime;
    this.#wake = wake;
    this.#leave = lease.join(wake);
  }

  step(replica: Replica): Clearance {
    const { clock } = this.#runtime;
    const { records, time } = this.#lease;
    const { clearance, write, wakeAt = Infinity } = decide(records, replica, time);
    if (this.#isStopped) return clearance;
    this.#replica = replica;

    const untilTurn = this.#untilTurn(this.#lease.isWritable ? write : undefined, replica);
    if (write && untilTurn <= 0) void this.#lease.write(write.records).then((isSaved) => isSaved && this.#log(write));
    const delay = Math.min(wakeAt - time.now, untilTurn > 0 ? untilTurn : Infinity);
    this.#cancelTimer?.();
    this.#cancelTimer = delay < Infinity ? clock.after(delay, this.#wake) : undefined;
    return clearance;
  }

  /** Gives back a claim, or gives the verdict that is still owed. */
  async stop(): Promise<void> {
    if (this.#isStopped) return;
    this.#isStopped = true;
    this.#cancelTimer?.();
    const replica = this.#replica && { ...this.#replica, isStopping: true };
    try {
      if (!replica) return;
      const saved = await this.#lease.writeLast((records) => {
        const { write } = decide(records, replica, this.#lease.time);
        return write?.wait ? undefined : write;
      });
      for (const write of saved) this.#log(write);
    } finally {
      this.#leave();
    }
  }

  #untilTurn(write: Write | undefined, { newest }: Replica): number {
    if (!write?.wait) {
      this.#turn = undefined;
      return write ? 0 : Infinity;
    }
    const { clock, random } = this.#runtime;
    const [least, most] = write.wait;
    const key = `${write.does} ${newest?.at(-1)} ${least}`;
    if (this.#turn?.key !== key) this.#turn = { key, at: clock.elapsed() + least + random() * (most - least) };
    return this.#turn.at - clock.elapsed();
  }

  #log({ does }: Write): void {
    this.#runtime.log.info({ bundle: this.#replica?.bundle, lease: this.#lease.name }, LOGGED[does]);
  }
}

import type { Log } from '../core/log.ts';
import { hasNotifier, type BundleSpec } from '../core/spec.ts';
import type { NotificationCount, Stage } from '../core/status.ts';
import type { Fault } from '../core/errors.ts';
import type { Couriers } from '../notify/courier.ts';
import type { Change, Notifier, Outcome } from '../notify/notifier.ts';
import { verifyServed } from '../notify/verify.ts';
import type { Generation } from '../volume/state.ts';
import { Complaint } from './complaint.ts';
import type { World } from './world.ts';

export interface Shipment {
  readonly spec: BundleSpec;
  readonly generation: Generation;
  /** The DER of the leaf, if there is one. */
  readonly leaf?: Buffer;
  readonly record: (change: Partial<Pick<Generation, 'owed' | 'swapTicks'>>) => void;
}

/** Takes one bundle's newest files from "written" to the last stage that its settings allow. */
export class Delivery {
  readonly #world: World;
  readonly #couriers: Couriers;
  readonly #log: Log;
  readonly #counts = new Map<string, { succeeded: number; failed: number }>();
  readonly #waitingFor: Complaint;
  readonly #failure: Complaint;
  #running = new AbortController();
  #stage: Stage = 'written';
  #taken = false;

  constructor(world: World, couriers: Couriers, log: Log) {
    this.#world = world;
    this.#couriers = couriers;
    this.#log = log;
    this.#waitingFor = new Complaint((message) => log.info({}, message));
    this.#failure = new Complaint((message) => log.error({}, message));
  }

  get stage(): Stage {
    return this.#stage;
  }

  get taken(): boolean {
    return this.#taken;
  }

  get error(): string | undefined {
    return this.#failure.message ?? this.#waitingFor.message;
  }

  get counts(): NotificationCount[] {
    return [...this.#counts].map(([notifier, count]) => ({ notifier, ...count }));
  }

  /** Drops the delivery of older files, if one is under way. */
  start(shipment: Shipment): void {
    this.stop();
    this.#running = new AbortController();
    [this.#stage, this.#taken] = ['written', false];
    void this.#run(shipment, this.#running.signal);
  }

  stop(): void {
    this.#running.abort();
  }

  async #run({ spec, generation, leaf, record }: Shipment, signal: AbortSignal): Promise<void> {
    const swapTicks = generation.swapTicks ?? this.#world.ticksSinceBoot();
    let { owed } = generation;
    const isDue = owed === 'if-running' || owed === 'notification';
    // Saved before anyone is told, so that after a crash an application that was already restarted is spared.
    if (isDue && generation.swapTicks === undefined) record({ swapTicks });
    const notifiers = await this.#world.notifiersFor(spec);
    for (const { kind } of notifiers) this.#count(kind);

    if (isDue) {
      const first = owed === 'if-running';
      const outcomes = await this.#tell(
        notifiers,
        { first, swapTicks },
        first ? 0 : spec.splay * this.#world.random(),
        signal,
      );
      if (signal.aborted) return;
      owed = outcomes.includes('replacing') ? 'replacement' : 'nothing';
      record({ owed });
    }
    if (signal.aborted) return;
    this.#reach(hasNotifier(spec) ? 'notified' : 'written');

    if (spec.verifyAddress && leaf) {
      const reloads = notifiers.filter(({ repeatable }) => repeatable);
      const verification = {
        address: spec.verifyAddress,
        serverName: spec.verifyServerName,
        leaf,
        probe: this.#world.probe,
        signal,
        reloadAgain: () => this.#tell(reloads, { first: false, swapTicks }, 0, signal),
        onDoubt: (fault: Fault) => this.#complain(fault),
      };
      await verifyServed(verification, this.#world);
      if (signal.aborted) return;
      this.#reach('verified');
      this.#log.info({}, 'the application serves the new leaf');
    }
    this.#taken = owed !== 'replacement';
    if (!this.#taken) this.#waitingFor.raise('this pod keeps its old values until the rollout replaces it');
  }

  #tell(
    notifiers: readonly Notifier[],
    change: Change,
    delay: number,
    signal: AbortSignal,
  ): Promise<(Outcome | undefined)[]> {
    return Promise.all(
      notifiers.map(async (notifier) => {
        const count = this.#count(notifier.kind);
        const onFailure = (fault: Fault): void => {
          if (fault.code !== 'not-running') count.failed++;
          this.#complain(fault);
        };
        const outcome = await this.#couriers.send({ notifier, change, delay, signal, onFailure });
        if (outcome && outcome !== 'unneeded') count.succeeded++;
        return outcome;
      }),
    );
  }

  #count(kind: string): { succeeded: number; failed: number } {
    const count = this.#counts.get(kind) ?? { succeeded: 0, failed: 0 };
    this.#counts.set(kind, count);
    return count;
  }

  #complain({ code, message }: Fault): void {
    (code === 'not-running' ? this.#waitingFor : this.#failure).raise(message);
  }

  #reach(stage: Stage): void {
    this.#stage = stage;
    this.#failure.clear();
    this.#waitingFor.clear();
  }
}

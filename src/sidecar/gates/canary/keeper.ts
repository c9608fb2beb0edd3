// Puts a pod's proven set into the kept Secret. Every pod runs this, so that the Secret is filled again if it is emptied,
// and the rules below keep a pod from replacing a better set with its own:
//
// 1. A set that had no trial, as a pod's first, is not kept while the canary tries it or after it has failed there.
// 2. Such a set replaces another only once the application has worked on it for as long as a trial.
// 3. A set replaces another only if it is known to be the newer one: this pod had the other before it, or the sources
//    still give this one. A pod that lags therefore takes nobody back.
import { hostname } from 'node:os';
import type { Warning } from '../../../api/conditions.ts';
import { ApiError, hasStatus } from '../../../kube/request.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { isoTime, type Cancel } from '../../../lib/clock.ts';
import { isFault } from '../../../lib/errors.ts';
import type { Readings } from '../../bundle/inputs.ts';
import { versionOf } from '../../sources/watcher.ts';
import type { GateContext, GateInput } from '../gate.ts';
import { isDisputed } from './clearance.ts';
import { toKeptSource, type KeptSecret, type KeptSet } from './kept-set.ts';
import type { SetRecord } from './records.ts';

/** Replicas prove a set together, and one write is enough. */
const SPREAD = 500;
const REMEMBERED = 32;

interface ProvenSet {
  readonly name: string;
  readonly readings: Readings;
  /** From when it may replace another set, by `clock.elapsed`. */
  readonly mayReplaceAt: number;
  readonly hadTrial: boolean;
}

/** An outage or a conflict passes by itself. A refusal needs somebody's attention. */
const isRefusal = (error: unknown): boolean =>
  isFault(error, 'refused') || (error instanceof ApiError && error.status < 500 && ![409, 429].includes(error.status));

export class Keeper {
  readonly #secret: KeptSecret;
  readonly #context: GateContext;
  readonly #backoff: Backoff;
  #proven?: ProvenSet;
  #isNewest = false;
  /** The sets that this pod has had and left. */
  #earlierNames: readonly string[] = [];
  #isKept = false;
  #warning?: Warning;
  #cancelTimer?: Cancel;
  #work = Promise.resolve();
  #isStopped = false;

  constructor(secret: KeptSecret, context: GateContext) {
    this.#secret = secret;
    this.#context = context;
    this.#backoff = new Backoff(250, context.dependencies.resyncInterval, context.dependencies.random);
  }

  get warning(): Warning | undefined {
    return this.#warning;
  }

  /** Takes what the pod is like now, the Lease's records, and the API server's time. */
  step(input: GateInput, records: readonly SetRecord[], now: number): void {
    const { spec, dependencies } = this.#context;
    const isDoubted = (name: string): boolean => input.isFailingOnProven || isDisputed(records, spec.name, name, now);
    if (this.#proven && !this.#proven.hadTrial && isDoubted(this.#proven.name)) this.#proven = undefined;

    const { candidate, present, ledger } = input;
    const set = candidate && candidate.digest === present?.digest ? candidate : present;
    if (input.isHealthyOnProven && set?.readings && set.name !== this.#proven?.name) {
      const hadTrial = ledger.proven?.proof === 'trial';
      const mayReplaceAt = dependencies.clock.elapsed() + (hadTrial ? 0 : spec.trial);
      if (hadTrial || !isDoubted(set.name))
        this.#keep({ name: set.name, readings: set.readings, mayReplaceAt, hadTrial });
    }
    this.#isNewest = candidate !== undefined && candidate.name === this.#proven?.name;
  }

  refresh(): void {
    this.#syncAfter(0);
  }

  /** A pod that has just proven a set still keeps it, in case it is the last of its workload. */
  stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelTimer?.();
    return this.#work.then(() => (this.#isKept || this.#warning ? undefined : this.#sync()));
  }

  #keep(set: ProvenSet): void {
    const names = [...this.#earlierNames, ...(this.#proven ? [this.#proven.name] : [])];
    this.#earlierNames = names.filter((name) => name !== set.name).slice(-REMEMBERED);
    this.#proven = set;
    this.#isKept = false;
    this.#backoff.reset();
    this.#syncAfter(this.#context.dependencies.random() * SPREAD);
  }

  #syncAfter(delay: number): void {
    this.#cancelTimer?.();
    if (this.#isStopped) return;
    this.#cancelTimer = this.#context.dependencies.clock.after(delay, () => {
      this.#work = this.#work.then(() => this.#sync());
    });
  }

  async #sync(): Promise<void> {
    const { clock, resyncInterval, log } = this.#context.dependencies;
    const set = this.#proven;
    if (!set) return;
    let verb: 'get' | 'patch' = 'get';
    let delay = resyncInterval;
    try {
      const entry = await this.#secret.read();
      const isOther = entry.kept !== undefined && entry.kept.set !== set.name;
      if (isOther && clock.elapsed() < set.mayReplaceAt) {
        delay = set.mayReplaceAt - clock.elapsed();
      } else if ((!entry.kept || (isOther && (await this.#isNewer(set, entry.kept)))) && set === this.#proven) {
        verb = 'patch';
        await this.#secret.replace(entry, this.#toKeptSet(set));
        log.info({ bundle: this.#context.spec.name, secret: this.#secret.name }, 'kept the proven set for new pods');
      }
      this.#isKept = set === this.#proven;
      this.#backoff.reset();
      this.#warn(undefined);
    } catch (error) {
      delay = this.#backoff.next();
      if (isRefusal(error)) this.#warn(this.#secret.explain(verb, error));
      else if (hasStatus(error, 409)) this.#warn(undefined);
    }
    if (set === this.#proven) this.#syncAfter(delay);
  }

  async #isNewer(set: ProvenSet, kept: KeptSet): Promise<boolean> {
    if (this.#earlierNames.includes(kept.set)) return true;
    if (!this.#isNewest) return false;
    const areCurrent = this.#secret.references.map(
      async ({ label, origin }) =>
        versionOf(await this.#secret.readSource(origin)) === versionOf(set.readings.get(label)),
    );
    return (await Promise.all(areCurrent)).every(Boolean);
  }

  #toKeptSet({ name, readings }: ProvenSet): KeptSet {
    const { clock, pod } = this.#context.dependencies;
    const sources = this.#secret.references.map((reference) => toKeptSource(reference, readings));
    return { format: 1, set: name, pod: pod.name ?? hostname(), keptAt: isoTime(clock.now()), sources };
  }

  #warn(cause: string | undefined): void {
    const message = cause && `no set is kept for new pods: ${cause}`;
    if (message === this.#warning?.message) return;
    this.#warning = message === undefined ? undefined : { reason: 'KeptSetUnavailable', message };
    this.#context.wake();
  }
}

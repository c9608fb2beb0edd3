// Which set a pod with no files starts on. It takes the kept one while the newest is on trial, has failed its trial, or
// would be refused or held beside the kept one. In every other case, and whenever the kept one cannot be used, it takes
// the newest, as a plain mount would.
import type { Warning } from '../../../api/conditions.ts';
import type { Reference } from '../../../config/spec.ts';
import type { Cancel } from '../../../lib/clock.ts';
import { Fault, explain } from '../../../lib/errors.ts';
import type { Readings } from '../../bundle/inputs.ts';
import { EMPTY_VOLUME, type AcceptedPlan } from '../../bundle/plan-types.ts';
import { planBundle } from '../../bundle/plan.ts';
import { whyUnworkable } from '../../bundle/unworkable.ts';
import { contentsOfPlan } from '../../reconcile/volume-contents.ts';
import { versionOf } from '../../sources/watcher.ts';
import type { GateContext, GateDecision, GateInput } from '../gate.ts';
import { outcomeOf } from './clearance.ts';
import type { KeptSecret, KeptSet } from './kept-set.ts';
import type { SharedLease } from './lease.ts';
import type { SetRecord } from './records.ts';

/** A set that has only just arrived has no record yet. A running pod claims it within this time. */
const TIME_TO_CLAIM = 2000;
const LEASE_DEADLINE = 5000;

type Progress =
  | { readonly is: 'unread' | 'busy' }
  | { readonly is: 'read'; readonly kept: KeptSet; readonly at: number }
  /** `readings` has only the sources that are kept. */
  | { readonly is: 'restored'; readonly readings: Readings }
  | { readonly is: 'nothingToUse'; readonly warning?: Warning };

/** Whether the Lease speaks against the newest set. A relabelled Secret has a new name, so the last record counts for it. */
function isInDoubt(records: readonly SetRecord[], bundle: string, newest: string, kept: string): boolean | undefined {
  const outcome = outcomeOf(records, bundle, newest);
  if (outcome) return outcome === 'unproven';
  const last = records.findLast((record) => record.bundle === bundle);
  return last && !last.verdict?.passed && !last.names.includes(kept) ? true : undefined;
}

export class FirstSetChooser {
  readonly #secret: KeptSecret;
  readonly #lease: SharedLease;
  readonly #context: GateContext;
  #progress: Progress = { is: 'unread' };
  #cancelTimer?: Cancel;

  constructor(secret: KeptSecret, lease: SharedLease, context: GateContext) {
    this.#secret = secret;
    this.#lease = lease;
    this.#context = context;
  }

  /** Why the pod could not use the kept set. */
  get warning(): Warning | undefined {
    return this.#progress.is === 'nothingToUse' ? this.#progress.warning : undefined;
  }

  /** Call it once every source has answered, for as long as the pod has no files. Nothing stands for the newest set. */
  choose(input: GateInput): GateDecision['firstSet'] {
    const progress = this.#progress;
    switch (progress.is) {
      case 'unread':
        return this.#advance(() => this.#read());
      case 'busy':
        return 'undecided';
      case 'read':
        return this.#weigh(progress, input);
      case 'restored':
        return new Map([...input.readings, ...progress.readings]);
      case 'nothingToUse':
        return undefined;
    }
  }

  stop(): void {
    this.#cancelTimer?.();
  }

  #advance(work: () => Promise<Progress>): 'undecided' {
    this.#progress = { is: 'busy' };
    void work()
      .catch((error: unknown) => this.#giveUp(explain(error)))
      .then((progress) => {
        this.#progress = progress;
        this.#context.wake();
      });
    return 'undecided';
  }

  #giveUp(cause: string): Progress {
    const message = `the pod starts on the newest set, whatever the canary has found: ${cause}`;
    return { is: 'nothingToUse', warning: { reason: 'KeptSetUnused', message } };
  }

  #waitUntil(time: number): 'undecided' | undefined {
    const { clock } = this.#context.dependencies;
    this.#cancelTimer?.();
    if (clock.elapsed() >= time) return undefined;
    this.#cancelTimer = clock.after(time - clock.elapsed(), this.#context.wake);
    return 'undecided';
  }

  async #read(): Promise<Progress> {
    const secret = this.#secret;
    const { kept, exists } = await secret.read().catch((error: unknown) => {
      throw new Fault('failed', secret.explain('get', error));
    });
    if (kept) return { is: 'read', kept, at: this.#context.dependencies.clock.elapsed() };
    return exists ? this.#giveUp(`what the Secret ${secret.name} holds is damaged`) : { is: 'nothingToUse' };
  }

  #weigh({ kept, at }: Progress & { is: 'read' }, { candidate, readings }: GateInput): GateDecision['firstSet'] {
    const { references } = this.#secret;
    const keptVersions = new Map(kept.sources.map(({ reference, version }) => [reference, version]));
    const isOfOtherSources = references.some(({ label }) => !keptVersions.has(label));
    const changed = references.filter(({ label }) => keptVersions.get(label) !== versionOf(readings.get(label)));
    // Whoever deletes a source means its values to be gone, so no copy stands in for it.
    const isDeleted = ({ label }: Reference): boolean => readings.get(label)?.state === 'absent';
    if (isOfOtherSources || changed.length === 0 || changed.some(isDeleted)) return undefined;

    const restore = (): 'undecided' =>
      this.#advance(async () => this.#startOn((await this.#plan(kept, readings)).readings));
    if (!candidate) return restore();
    const { isRead, trouble, records } = this.#lease;
    if (!isRead) {
      if (!trouble && this.#waitUntil(at + LEASE_DEADLINE)) return 'undecided';
      this.#progress = this.#giveUp(trouble?.message ?? `the Lease ${this.#lease.name} could not be read in time`);
      return undefined;
    }
    const inDoubt = isInDoubt(records, this.#context.spec.name, candidate.name, kept.set);
    if (inDoubt !== undefined) return inDoubt ? restore() : undefined;
    return this.#waitUntil(at + TIME_TO_CLAIM) ?? this.#advance(() => this.#restoreIfNewestIsKeptOut(kept, readings));
  }

  /** It throws if the kept set cannot be read or is refused. */
  async #plan(kept: KeptSet, newest: Readings): Promise<{ readings: Readings; plan: AcceptedPlan }> {
    const { spec, dependencies } = this.#context;
    const readings = new Map(newest);
    for (const reference of this.#secret.references) {
      const source = kept.sources.find((one) => one.reference === reference.label);
      if (source) readings.set(reference.label, await this.#secret.restore(reference, source));
    }
    const plan = await planBundle(spec, readings, EMPTY_VOLUME, dependencies.clock.now());
    if (plan.verdict === 'refused')
      throw new Fault('failed', `the set in ${this.#secret.name} is refused: ${plan.message}`);
    return { readings, plan };
  }

  #startOn(readings: Readings): Progress {
    const { spec, dependencies } = this.#context;
    dependencies.log.info({ bundle: spec.name, secret: this.#secret.name }, 'starting on the last proven set');
    const labels = this.#secret.references.map(({ label }) => label);
    return { is: 'restored', readings: new Map([...readings].filter(([label]) => labels.includes(label))) };
  }

  /** Running pods claim no set that they refuse or hold beside their own, so the Lease never hears of it. */
  async #restoreIfNewestIsKeptOut(kept: KeptSet, newest: Readings): Promise<Progress> {
    // After a long time with no pod, the kept set has often expired, and nothing speaks against the newest.
    const restored = await this.#plan(kept, newest).catch(() => undefined);
    const isKeptOut = restored !== undefined && (await this.#keepsOut(restored.plan, newest));
    return isKeptOut ? this.#startOn(restored.readings) : { is: 'nothingToUse' };
  }

  async #keepsOut(kept: AcceptedPlan, newest: Readings): Promise<boolean> {
    const { spec, dependencies, otherBundles } = this.#context;
    const { retiring, leafSource, provenance } = kept;
    const present = { ...contentsOfPlan({ ...kept, spec }), retiring, leafSource, provenance };
    const otherCas = { version: 0, read: () => otherBundles().flatMap((other) => other.cas()) };
    const plan = await planBundle(spec, newest, present, dependencies.clock.now(), otherCas);
    if (plan.verdict === 'refused') return true;
    const pod = { otherCas, isServed: () => true, expectsIssuer: spec.expectIssuer.length > 0 };
    return whyUnworkable(present, contentsOfPlan({ ...plan, spec }), pod) !== undefined;
  }
}

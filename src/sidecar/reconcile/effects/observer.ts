// Looks at the sources, the volume and the gates, and changes none of the files.
import { failed, passed, pending, type StepResult } from '../../../api/conditions.ts';
import type { BundleSpec } from '../../../config/spec.ts';
import { earliest } from '../../../lib/clock.ts';
import type { Leaf, OtherCas } from '../../bundle/plan-types.ts';
import { whyUnworkable } from '../../bundle/unworkable.ts';
import type { FileSet, GateDecision, GateInput } from '../../gates/gate.ts';
import { OpenGates } from '../../gates/open-gates.ts';
import { readingsOf } from '../../sources/registry.ts';
import type { WatchedSource } from '../../sources/watcher.ts';
import { stickyWarning } from '../../volume/layout.ts';
import type { Volume } from '../../volume/volume.ts';
import {
  isCurrent,
  presentSet,
  type BundleState,
  type Clearance,
  type Observation,
  type PlanOutcome,
  type VolumeState,
  type WantedSet,
} from '../bundle-state.ts';
import { healthOnProven } from '../health-history.ts';
import { isKeptOutByTrial } from '../holds.ts';
import { contentsOf, contentsOfPlan } from '../volume-contents.ts';
import type { Host } from './host.ts';
import { Planner } from './planner.ts';
import type { Writer } from './writer.ts';

export function readResult(watchers: readonly WatchedSource[], settingsState: StepResult | undefined): StepResult {
  if (settingsState?.status === 'False') return settingsState;
  const failure = watchers.find((watcher) => watcher.failure)?.failure;
  if (failure) return failed(failure.reason, failure.message);
  const silent = watchers.find(({ reading }) => !reading);
  if (silent) return pending('AwaitingSource', `${silent.label} has not answered yet`);
  return (
    settingsState ?? (watchers.some(({ refreshing }) => refreshing) ? pending('Refreshing') : passed('SourcesRead'))
  );
}

function forGates(set: WantedSet): NonNullable<GateInput['candidate']> {
  const { name, digest, trust, readings } = set;
  return { ...contentsOfPlan(set), name, digest, trust, readings };
}

function presentForGates(state: BundleState, volume: Volume): FileSet | undefined {
  const planned = presentSet(state);
  if (planned) return forGates(planned);
  if (!volume.current || !volume.hasFiles) return undefined;
  const { set: name = '', digest } = volume.current;
  return { ...contentsOf(volume), name, digest };
}

export class Observer {
  readonly gates: OpenGates;
  readonly #host: Host;
  readonly #writer: Writer;
  readonly #planner: Planner;
  #lastPlan?: { readonly planned: PlanOutcome; readonly named: PlanOutcome };
  #leafHold?: { readonly question: string; readonly answer?: Clearance };

  constructor(host: Host, writer: Writer) {
    this.#host = host;
    this.#writer = writer;
    this.#planner = new Planner(host.dependencies.clock, host.reporter.log);
    this.gates = new OpenGates(host);
  }

  #readForced(): string[] | undefined {
    const { forceFile, dependencies } = this.#host;
    try {
      return forceFile === undefined
        ? undefined
        : dependencies.disk
            .read(forceFile)
            .toString()
            .split(/[\s,]+/);
    } catch {
      // The status then says that the hold cannot be forced.
      return undefined;
    }
  }

  /** A refresh gives a mounted source a new version. While the files stay the same, so does the name that forces them. */
  #keepExactName(planned: PlanOutcome): PlanOutcome {
    if (this.#lastPlan?.planned === planned) return this.#lastPlan.named;
    const [before, { newest }] = [this.#lastPlan?.named.newest, planned];
    const isSame = newest !== undefined && newest.digest === before?.digest;
    const named = isSame ? { ...planned, newest: { ...newest, exactName: before.exactName } } : planned;
    this.#lastPlan = { planned, named };
    return named;
  }

  /** Holds a set whose leaf cannot work where the present one does. That needs no setting, and so is no gate. */
  #holdFor(newest: WantedSet | undefined, volume: Volume, otherCas: OtherCas): Clearance | undefined {
    const { spec, now, disk } = this.#host.state();
    const { current, proven } = volume.ledger;
    const isChange = newest && current && newest.digest !== current.digest && newest.digest !== proven?.digest;
    if (!isChange || !newest.leaf || !disk.hasFiles) return undefined;
    // A held set is observed every second, and the answer takes parsing.
    const question = [newest.digest, current.digest, otherCas.version, now.spec, now.resync].join();
    if (this.#leafHold?.question === question) return this.#leafHold.answer;
    const isServed = (leaf: Leaf): boolean => this.#host.isServed(spec, leaf);
    const pod = { otherCas, isServed, expectsIssuer: spec.expectIssuer.length > 0 };
    const why = whyUnworkable(contentsOf(volume), contentsOfPlan(newest), pod);
    const answer = why && ({ ...failed(why.reason, why.message), mayWrite: false, condition: 'Cleared' } as const);
    this.#leafHold = { question, answer };
    return answer;
  }

  async #planFirstSet(
    decisions: readonly GateDecision[],
    spec: BundleSpec,
    volume: Volume,
    otherCas: OtherCas,
  ): Promise<Observation['firstSet']> {
    if (volume.current) return undefined;
    const readings = decisions.find(({ firstSet }) => firstSet)?.firstSet;
    if (readings === undefined || readings === 'undecided') return readings;
    const { newest } = await this.#planner.plan(spec, readings, volume, otherCas);
    return newest && { ...newest, isKept: true };
  }

  async observe(): Promise<void> {
    const { clock, disk, ticksSinceBoot } = this.#host.dependencies;
    const state = this.#host.state();
    const { spec, mode, now: at } = state;
    const startedAt = clock.now();
    const readings = readingsOf(this.#host.watchers());
    const volume = this.#writer.open(mode === 'follow');

    // Reading the files belongs to a resync, not in front of a swap.
    const isResync = state.observed !== undefined && !isCurrent(state.observed, at, 'resync');
    if (isResync) volume.inspect();
    const otherCas = this.#host.otherCas(spec);
    const decision = this.#keepExactName(await this.#planner.plan(spec, readings, volume, otherCas));
    const isThere = (set?: WantedSet): boolean => set !== undefined && set.digest === volume.current?.digest;
    const present = presentSet(state);
    const fallback = isThere(decision.newest) ? present : await this.#planner.maintain(present, spec, readings, volume);
    if (this.#host.isWithdrawn(state)) return;

    const isLost = state.disk.hasFiles && !volume.hasFiles;
    if (isLost) volume.inspect();
    const same = [decision.newest, fallback].find(isThere);
    const found: Partial<VolumeState> = {
      ...(same && mode !== 'follow' && (isResync || !present) && { drift: volume.compare(same.files) }),
      ...((isResync || isLost) && !volume.isInOrder && { needsRepair: true }),
      ...(!state.observed && { swapTicks: ticksSinceBoot() }),
    };
    const candidate = decision.newest ?? fallback;
    const leafHold = this.#holdFor(decision.newest, volume, otherCas);
    const isBlocked =
      leafHold !== undefined || (candidate !== undefined && isKeptOutByTrial(volume.ledger, candidate.digest));
    const decisions = this.gates.admit(() => ({
      readings,
      candidate: candidate && forGates(candidate),
      present: presentForGates(state, volume),
      ledger: volume.ledger,
      isHealthyOnProven: healthOnProven(this.#host.state()) === 'healthy',
      isFailingOnProven: healthOnProven(this.#host.state()) === 'failing',
      isBlocked,
    }));
    const firstSet = await this.#planFirstSet(decisions, spec, volume, otherCas);
    if (this.#host.isWithdrawn(state)) return;
    const sticky = stickyWarning(disk, spec.dir);
    const overlapEnds = Object.values(volume.current?.retiring ?? {}).map((removedAt) => removedAt + spec.caOverlap);
    const observation = {
      ...decision,
      fallback,
      firstSet,
      clearances: leafHold ? [leafHold, ...decisions] : decisions,
      forced: leafHold || spec.trial > 0 || state.gates.includes('Cleared') ? this.#readForced() : undefined,
      folderWarnings: sticky ? [{ reason: 'StickyFolder', message: sticky } as const] : [],
      requeueAt: earliest([decision.requeueAt, ...overlapEnds], startedAt),
      madeAt: clock.elapsed(),
    };
    this.#host.emit({ type: 'observed', at, observation, ...this.#writer.describe(volume, found) });
  }
}

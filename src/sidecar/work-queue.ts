// Decides which bundle works on its volume next.
import { sleep, type Clock } from '../lib/clock.ts';

const SLICE = 10;
/** Two, so that one slow Secret does not hold up the rest of its own team either. */
const JOBS_OF_ONE_TEAM = 2;

type Job = () => Promise<void>;

/** Jobs that take their turns together. */
interface Lane {
  readonly waiting: Set<Job>;
  readonly most: number;
  running: number;
  /** The most CPU time that a job is forgiven, once, however often it runs. */
  readonly allowance: number;
  excess: number;
  /** The lowest goes next. It grows with the CPU time that the lane has, and catches up after a rest, so that no lane can save up turns. */
  rank: number;
}

/** One team's share of the queue. */
export interface TeamQueue {
  add(job: Job): void;
  /** The CPU time that its jobs have had beyond their allowance. */
  excessTime(): number;
}

const newLane = (most: number, allowance = 0): Lane => ({
  waiting: new Set(),
  most,
  running: 0,
  allowance,
  excess: 0,
  rank: 0,
});

/**
 * Runs jobs in order, and gives the event loop a turn every few milliseconds, so that probes are answered while
 * thousands of bundles change. A job that waits for I/O holds up no other. On an idle queue, a job starts at once.
 * Of the teams that have jobs waiting, the one that has had the least CPU time goes next.
 */
export class WorkQueue {
  readonly #clock: Clock;
  readonly #shared = newLane(Infinity);
  readonly #turns = new Set<Lane>();
  readonly #running = new Set<Lane>();
  readonly #ended = new WeakSet<Job>();
  #chargedUpTo = 0;
  #lastRank = 0;
  #draining = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get busy(): boolean {
    return this.#draining;
  }

  /** A job that is already queued keeps its place. It must not reject. */
  add(job: Job): void {
    this.#offer(this.#shared, job);
  }

  forNewTeam(allowance: number): TeamQueue {
    const lane = newLane(JOBS_OF_ONE_TEAM, allowance);
    const excessTime = (): number => {
      if (lane.running > 0) this.#charge();
      return lane.excess;
    };
    return { add: (job) => this.#offer(lane, job), excessTime };
  }

  /** There is no telling whose work the process did, so the lanes that had a job running share it. */
  #charge(): void {
    const from = this.#chargedUpTo;
    this.#chargedUpTo = this.#clock.cpuTime();
    const share = (this.#chargedUpTo - from) / this.#running.size;
    for (const lane of this.#running) {
      lane.excess += share;
      lane.rank += share;
    }
  }

  #offer(lane: Lane, job?: Job): void {
    if (job) lane.waiting.add(job);
    if (lane.waiting.size === 0 || lane.running >= lane.most) return;
    lane.rank = Math.max(lane.rank, this.#lastRank);
    this.#turns.add(lane);
    if (!this.#draining) void this.#drain();
  }

  #takeTurn(): Lane | undefined {
    this.#charge();
    let next: Lane | undefined;
    for (const lane of this.#turns) if (!next || lane.rank < next.rank) next = lane;
    if (!next) return undefined;
    this.#turns.delete(next);
    this.#lastRank = next.rank;
    return next;
  }

  async #run(lane: Lane, job: Job): Promise<void> {
    lane.waiting.delete(job);
    lane.running++;
    this.#running.add(lane);
    this.#offer(lane);
    const from = this.#chargedUpTo;
    await job();
    this.#charge();
    // A little over its own time evens out noise. All of the allowance would let trivial jobs pay for slow ones.
    const forgiven = Math.min(lane.allowance, 2 * (this.#chargedUpTo - from));
    if (!this.#ended.has(job)) lane.excess = Math.max(0, lane.excess - forgiven);
    this.#ended.add(job);
    if (--lane.running === 0) this.#running.delete(lane);
    this.#offer(lane);
  }

  async #drain(): Promise<void> {
    const clock = this.#clock;
    this.#draining = true;
    let sliceEnd = clock.elapsed() + SLICE;
    for (let lane; (lane = this.#takeTurn());) {
      const [job] = lane.waiting;
      if (!job) continue;
      const done = this.#run(lane, job);
      await new Promise<void>((resolve) => {
        const cancel = clock.after(1, resolve);
        void done.finally(cancel).then(resolve);
      });
      if (this.#turns.size === 0 || clock.elapsed() < sliceEnd) continue;
      await sleep(clock, 0);
      sliceEnd = clock.elapsed() + SLICE;
    }
    this.#draining = false;
  }
}

/** Runs a few jobs at a time, in the order in which they are added. */
export class Pool {
  readonly #queue: (() => Promise<void>)[] = [];
  readonly #workers: Promise<void>[] = [];
  #idle: number;

  constructor(size: number) {
    this.#idle = size;
  }

  /** The job must not reject. */
  add(job: () => Promise<void>): void {
    this.#queue.push(job);
    if (this.#idle > 0) this.#workers.push(this.#work());
  }

  /** Drops the jobs that have not started. */
  clear(): void {
    this.#queue.length = 0;
  }

  /** Also waits for the jobs that jobs add. */
  async drain(): Promise<void> {
    while (this.#workers.length > 0) await Promise.all(this.#workers.splice(0));
  }

  async #work(): Promise<void> {
    this.#idle--;
    for (let job; (job = this.#queue.shift());) await job();
    this.#idle++;
  }
}

import type { Warning } from '../../api/conditions.ts';
import type { WARNING_REASONS } from '../../api/reasons/warning-reasons.ts';

/** What is learnt on the way to a plan, whether or not the set is refused. */
export class Remarks {
  readonly #warnings: Warning[] = [];
  readonly #now: number;
  #requeueAt?: number;

  constructor(now: number) {
    this.#now = now;
  }

  warn(reason: keyof typeof WARNING_REASONS, message: string): void {
    this.add([{ reason, message }]);
  }

  add(warnings: readonly Warning[]): void {
    for (const { reason, message } of warnings)
      if (!this.#warnings.some((known) => known.message === message)) this.#warnings.push({ reason, message });
  }

  /** Notes a wall time at which the same inputs may give another result. */
  changesAt(time: number): void {
    if (time > this.#now) this.#requeueAt = Math.min(time, this.#requeueAt ?? time);
  }

  get notes(): { warnings: Warning[]; requeueAt?: number } {
    return { warnings: this.#warnings, requeueAt: this.#requeueAt };
  }
}

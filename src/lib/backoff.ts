/** A number from 0 up to 1. */
export type Random = () => number;

/** Delays double up to a ceiling, each cut at random by up to half so that pods do not retry in step. */
export const backoff = (first: number, longest: number, failures: number, jitter: number): number =>
  Math.min(first * 2 ** failures, longest) * (1 - jitter / 2);

export class Backoff {
  readonly #first: number;
  readonly #longest: number;
  readonly #random: Random;
  #failures = 0;

  constructor(first: number, longest: number, random: Random) {
    this.#first = first;
    this.#longest = longest;
    this.#random = random;
  }

  next(): number {
    return backoff(this.#first, this.#longest, this.#failures++, this.#random());
  }

  reset(): void {
    this.#failures = 0;
  }
}

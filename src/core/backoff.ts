/** A number from 0 up to 1. */
export type Random = () => number;

/** Delays that double up to a ceiling, each cut at random by up to half so that pods do not retry in step. */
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
    return Math.min(this.#first * 2 ** this.#failures++, this.#longest) * (1 - this.#random() / 2);
  }

  reset(): void {
    this.#failures = 0;
  }
}

import type { Clock } from '../../lib/clock.ts';

const MOST_ENTRIES = 10_000;

/** Remembers answers for a while. Callers who ask while one is on its way share it. */
export class ExpiringCache<T> {
  readonly #entries = new Map<string, { readonly answer: Promise<T>; readonly askedAt: number }>();
  readonly #clock: Clock;
  readonly #lifetime: number;

  constructor(clock: Clock, lifetime: number) {
    this.#clock = clock;
    this.#lifetime = lifetime;
  }

  get(key: string, ask: () => Promise<T>): Promise<T> {
    const now = this.#clock.elapsed();
    // A Map keeps the order of insertion, so the oldest come first.
    for (const [oldest, { askedAt }] of this.#entries) {
      if (now - askedAt < this.#lifetime && this.#entries.size < MOST_ENTRIES) break;
      this.#entries.delete(oldest);
    }
    const known = this.#entries.get(key);
    if (known) return known.answer;
    const entry = { answer: ask(), askedAt: now };
    this.#entries.set(key, entry);
    // A failure is not remembered.
    entry.answer.catch(() => this.#entries.get(key) === entry && this.#entries.delete(key));
    return entry.answer;
  }
}

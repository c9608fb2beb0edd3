import type { Clock } from '../lib/clock.ts';

const DATE_RESOLUTION = 1000;

/** The API server's clock, as the Date header of its replies gives it. The nodes' own clocks need not agree. */
export class ServerClock {
  readonly #clock: Clock;
  /** What to add to `elapsed` for the least, the likeliest and the most that the server's time can be. */
  #offsets: { readonly earliest: number; readonly likely: number; readonly latest: number };

  constructor(clock: Clock) {
    this.#clock = clock;
    const own = clock.now() - clock.elapsed();
    this.#offsets = { earliest: own, likely: own, latest: own };
  }

  /** Takes the date of a reply to a request sent at `sentAt`, and gives how far the clock has jumped. */
  set(date: number | undefined, sentAt: number): number {
    const elapsed = this.#clock.elapsed();
    const own = this.#clock.now() - elapsed;
    const [earliest, latest] = date ? [date - elapsed, date + DATE_RESOLUTION - sentAt] : [own, own];
    const jump = Math.max(0, earliest - this.#offsets.latest, this.#offsets.earliest - latest);
    // The node's clock is finer than the header, and is believed as far as the two agree.
    this.#offsets = { earliest, latest, likely: Math.min(Math.max(own, earliest), latest) };
    return jump;
  }

  now(): number {
    return Math.round(this.#clock.elapsed() + this.#offsets.likely);
  }

  /** A moment of `elapsed` as the server's time, never too early. */
  toServer(elapsed: number): number {
    return Math.ceil(elapsed + this.#offsets.latest);
  }

  /** The server's time as a moment of `elapsed`, never too early. */
  toElapsed(time: number): number {
    return time - this.#offsets.earliest;
  }
}

import type { Clock } from '../../core/clock.ts';

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

const RENEW_BEFORE = 5 * 60_000;

/**
 * Credentials that are fetched once for all callers and renewed before they expire. The SDK's own cache is not used:
 * it hides a failed renewal behind expired credentials.
 */
export class Session {
  readonly #fetch: () => Promise<Credentials>;
  readonly #clock: Clock;
  #held?: Credentials;
  #fetching?: Promise<Credentials>;

  constructor(fetch: () => Promise<Credentials>, clock: Clock) {
    this.#fetch = fetch;
    this.#clock = clock;
  }

  async credentials(): Promise<Credentials> {
    const expiry = this.#held?.expiration?.getTime() ?? Infinity;
    if (this.#held && expiry - this.#clock.now() > RENEW_BEFORE) return this.#held;
    this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined));
    return (this.#held = await this.#fetching);
  }

  forget(): void {
    this.#held = undefined;
  }
}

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
  readonly #now: () => number;
  #held?: Credentials;
  #fetching?: Promise<Credentials>;

  /** `now` is the time by AWS's clock, which set the expiry. */
  constructor(fetch: () => Promise<Credentials>, now: () => number) {
    this.#fetch = fetch;
    this.#now = now;
  }

  /** The credentials, if they need no renewal. */
  get fresh(): Credentials | undefined {
    const expiry = this.#held?.expiration?.getTime() ?? Infinity;
    return expiry - this.#now() > RENEW_BEFORE ? this.#held : undefined;
  }

  async credentials(): Promise<Credentials> {
    const { fresh } = this;
    if (fresh) return fresh;
    this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined));
    return (this.#held = await this.#fetching);
  }

  forget(): void {
    this.#held = undefined;
  }
}

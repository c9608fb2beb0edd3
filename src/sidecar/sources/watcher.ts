import { isDeepStrictEqual } from 'node:util';
import type { Warning } from '../../api/conditions.ts';
import type { SourceStatus } from '../../api/status-schema.ts';
import { isoTime, sleep } from '../../lib/clock.ts';
import type { Finding, Reading } from '../../lib/data.ts';
import { reportBug } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';
import type { Observer, Source } from './source.ts';

const PAUSE_AFTER_BUG = 10_000;

/** `changed`: there is a new reading. `state`: a failure or a refresh began or ended. */
export type SourceListener = (event: 'changed' | 'state') => void;

export const versionOf = (reading: Reading | undefined): string | null =>
  reading && reading.state !== 'absent' ? reading.version : null;

/** The kubelet rewrites a mounted source whenever the pod's annotations change, which gives only a new version. */
const haveSameValues = (one: Reading, other: Reading | undefined): boolean =>
  one.state === 'present' && other?.state === 'present' && isDeepStrictEqual(one.fields, other.fields);

/** What a bundle sees of a source. */
export type WatchedSource = Pick<SourceWatcher, 'label' | 'reading' | 'failure' | 'refreshing' | 'status'> &
  Partial<Pick<SourceWatcher, 'readNow'>>;

/** One running source, and the last thing that it said. */
export class SourceWatcher {
  readonly label: string;
  readonly listeners = new Set<SourceListener>();
  readonly #runtime: Runtime;
  readonly #source: Promise<Source>;
  #reading?: Reading;
  #failure?: Warning;
  #lastContact?: number;
  #refreshedAt?: string;
  #changedAt?: number;
  #errors = 0;
  #round = new AbortController();
  #roundStarted: number;
  /** Only a round that began after the request can answer it. */
  #refresh?: 'requested' | 'begun';
  #stopped = false;

  constructor(label: string, source: Promise<Source>, runtime: Runtime) {
    this.label = label;
    this.#source = source;
    this.#runtime = runtime;
    this.#roundStarted = runtime.clock.elapsed();
    void this.#run();
  }

  /** Nothing until the source first answers. It is kept through later failures. */
  get reading(): Reading | undefined {
    return this.#reading;
  }

  get failure(): Warning | undefined {
    return this.#failure;
  }

  get refreshing(): boolean {
    return this.#refresh !== undefined;
  }

  get roundAge(): number {
    return this.#runtime.clock.elapsed() - this.#roundStarted;
  }

  status(): SourceStatus {
    return {
      reference: this.label,
      version: versionOf(this.#reading),
      lastContact: this.#lastContact === undefined ? null : isoTime(this.#lastContact),
      error: this.#failure?.message ?? null,
      errors: this.#errors,
      refreshedAt: this.#refreshedAt,
      changedAt: this.#changedAt === undefined ? undefined : isoTime(this.#changedAt),
    };
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    return (await this.#source).check(signal);
  }

  /** Reads at once, and stands by the last reading meanwhile. */
  readNow(): void {
    this.#round.abort();
  }

  /** Reads at once, and is `refreshing` until the source has answered. */
  refresh(): void {
    this.#refresh = 'requested';
    this.readNow();
  }

  stop(): void {
    this.#stopped = true;
    this.#round.abort();
  }

  async #run(): Promise<void> {
    const { clock, log } = this.#runtime;
    const source = await this.#source;
    const observer = this.#observer();
    while (!this.#stopped) {
      this.#round = new AbortController();
      this.#roundStarted = clock.elapsed();
      this.#refresh &&= 'begun';
      try {
        await source.round(observer, this.#round.signal);
      } catch (error) {
        observer.failed(`cannot read ${this.label}: ${reportBug(error, log).message}`, 'InternalError');
        await sleep(clock, PAUSE_AFTER_BUG, this.#round.signal);
      }
    }
    source.close?.();
  }

  #answered(event?: Parameters<SourceListener>[0]): void {
    const endsRefresh = this.#refresh === 'begun';
    if (endsRefresh) this.#refresh = undefined;
    if (event ?? endsRefresh) for (const listener of [...this.listeners]) listener(event ?? 'state');
  }

  #observer(): Observer {
    const { clock, log } = this.#runtime;
    const source = this.label;
    return {
      read: (reading, asOf, refreshedAt) => {
        this.#lastContact = asOf;
        this.#refreshedAt = refreshedAt;
        if (versionOf(reading) === versionOf(this.#reading) && isDeepStrictEqual(reading, this.#reading))
          return this.#answered();
        if (!haveSameValues(reading, this.#reading)) this.#changedAt = clock.now();
        this.#reading = reading;
        this.#answered('changed');
        log.debug({ source, version: versionOf(reading) }, `source is ${reading.state}`);
      },
      heard: (asOf) => {
        this.#lastContact = asOf;
        this.#answered();
      },
      failed: (message, reason = 'SourceFailed') => {
        if (this.#stopped) return;
        this.#errors++;
        if (message === this.#failure?.message) return this.#answered();
        this.#failure = { reason, message };
        log.error({ source, reason }, message);
        this.#answered('state');
      },
      working: () => {
        if (!this.#failure) return this.#answered();
        this.#failure = undefined;
        log.info({ source }, 'the source works again');
        this.#answered('state');
      },
    };
  }
}

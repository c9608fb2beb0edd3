// What every kind of source implements. To add one, load it in open-source.ts.
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { ProcessSettings } from '../../config/spec.ts';
import { yieldToEventLoop } from '../../lib/clock.ts';
import type { Fields, Finding, Reading } from '../../lib/data.ts';
import { Fault, isFault } from '../../lib/errors.ts';
import { enforce } from '../../lib/limits.ts';
import type { Environment, Runtime } from '../../lib/runtime.ts';

/** What a source reports to. */
export interface Observer {
  /** The content, as of a wall time. It may be unchanged. A mounted source also gives the refresh that it came with. */
  read(reading: Reading, asOf: number, refreshedAt?: string): void;
  /** The server confirmed that nothing has changed. */
  heard(asOf: number): void;
  failed(message: string, reason?: Reason): void;
  /** Everything works, so an earlier failure is over. */
  working(): void;
}

export interface SourceContext
  extends Runtime, Pick<ProcessSettings, 'pollInterval' | 'resyncInterval' | 'allowNodeRole'> {
  readonly environment: Environment;
}

export interface Source {
  /** Reads, reports, and waits until the next read is due or the signal aborts. It reports failure; only a bug throws. */
  round(observer: Observer, interrupt: AbortSignal): Promise<void>;
  /** Identity and permissions, for `certferry check`. */
  check(signal: AbortSignal): Promise<Finding[]>;
  close?(): void;
}

/** Gives a source's first answer, and closes it. */
export function readOnce(source: Source, signal: AbortSignal): Promise<Reading> {
  const answered = new AbortController();
  const ignore = (): void => undefined;
  return new Promise<Reading>((read, reject) => {
    const failed = (message: string): void => reject(new Fault('failed', message));
    const observer = { read, failed, heard: ignore, working: ignore };
    source.round(observer, AbortSignal.any([signal, answered.signal])).catch(reject);
  }).finally(() => {
    answered.abort();
    source.close?.();
  });
}

/** Turns a refusal of the content into a reading, since asking again would not change it. */
export function readingOf(version: string, parse: () => Fields): Reading {
  try {
    const fields = parse();
    enforce('fields', fields.size);
    for (const value of fields.values()) enforce('valueBytes', value.length);
    return { state: 'present', version, fields };
  } catch (error) {
    if (isFault(error, 'refused')) return { state: 'unusable', version, reason: error.message };
    throw error;
  }
}

const STARTS_PER_TURN = 32;
let lastTurn = Promise.resolve();
let starts = 0;

/**
 * Lets a few sources connect in each turn of the event loop. Thousands at once would hold all their handshakes in
 * memory and run into deadlines. None waits for another's answer, so a stalled source holds nobody back.
 */
export function ownTurn(): Promise<void> {
  if (++starts % STARTS_PER_TURN === 0) lastTurn = lastTurn.then(yieldToEventLoop);
  return lastTurn;
}

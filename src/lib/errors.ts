import type { Reason } from '../api/reasons/reason-table.ts';
import type { Log } from './logger.ts';

export type FaultCode =
  /** A variable, flag or config file is wrong. */
  | 'settings'
  /** A value was read but cannot be used. */
  | 'refused'
  /** A value is encrypted and no passphrase opens it. */
  | 'locked'
  /** Nothing has failed: what is awaited may come at any moment. The reason says what it is. */
  | 'waiting'
  /** Anything else that may work on another try. */
  | 'failed';

/** An error whose message certferry wrote itself, and which is therefore safe to show. */
export class Fault extends Error {
  readonly code: FaultCode;
  /** For the condition that this ends up in. Unset, it is the step's general one. */
  readonly reason?: Reason;

  constructor(code: FaultCode, message: string, reason?: Reason) {
    super(message);
    this.code = code;
    this.reason = reason;
  }
}

export const wrongSetting = (message: string): Fault => new Fault('settings', message);

export function isFault(error: unknown, code: FaultCode): error is Fault {
  return error instanceof Fault && error.code === code;
}

/** The system or library code of an error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' && /^[A-Z][A-Z0-9_]{1,63}$/.test(code) ? code : undefined;
}

/** Other people's messages may quote the input, and so a secret. Only their code is passed on. */
export function explain(error: unknown): string {
  if (error instanceof Fault) return error.message;
  return codeOf(error) ?? `an unexpected ${error instanceof Error ? error.constructor.name : 'error'}`;
}

/** Puts what was being worked on in front of an error. */
export function within(context: string, error: unknown): Fault {
  const { code, reason } = error instanceof Fault ? error : { code: 'failed' as const, reason: undefined };
  return new Fault(code, `${context}: ${explain(error)}`, reason);
}

/** Shows a name that somebody else chose: escaped, and short. */
export function quote(name: string): string {
  return JSON.stringify(name.length > 100 ? `${name.slice(0, 100)}...` : name);
}

// Tells certferry's own mistakes from the world's, so that a bug never passes for a bad value or a full disk.

/** What the system and the network throw has a code. Node's checks of arguments do too, but are of these two classes. */
export function isBug(error: unknown): boolean {
  if (error instanceof Fault) return false;
  return codeOf(error) === undefined || error instanceof TypeError || error instanceof RangeError;
}

/** The frames of a stack without its message, which may quote a secret. */
export function framesOf(error: unknown): string[] {
  if (!(error instanceof Error) || !error.stack) return [];
  const frames = error.stack.slice(error.stack.indexOf(error.message) + error.message.length);
  return frames.match(/(?<=\n {4})at .*/g) ?? [];
}

export function reportBug(error: unknown, log: Log): Fault {
  const message = `a bug in certferry threw ${explain(error)}. Please report it, with the frames in the log`;
  log.error({ reason: 'InternalError', frames: framesOf(error) }, message);
  return new Fault('failed', message, 'InternalError');
}

import type { Writable } from 'node:stream';
import { pino, stdTimeFunctions } from 'pino';

// Past this, nobody is reading. Lines are then dropped, so that the files stay current and memory bounded.
const LONGEST_BACKLOG = 4 * 2 ** 20;

export function createLogger(level: string, output: Writable = process.stdout): Log {
  // A reader that has gone must not end the sidecar.
  output.on('error', () => undefined);
  const write = (line: string): void => void (output.writableLength > LONGEST_BACKLOG || output.write(line));
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: undefined, timestamp: stdTimeFunctions.isoTime, formatters }, { write });
}

type Write = (details: object, message: string) => void;

/** The part of pino that the rest of the code may rely on. */
export interface Log {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
  child(details: Record<string, string>): Log;
}

import { realWorld, type World } from '../src/agent/world.ts';
import { readOptions, type Options } from '../src/config/options.ts';
import { systemClock } from '../src/core/clock.ts';
import { createLogger } from '../src/observe/logger.ts';

export type Flags = Readonly<Record<string, unknown>>;

export function start(flags: Flags, logLevel?: string): { options: Options; world: World } {
  const options = readOptions(process.env, flags);
  const runtime = { clock: systemClock, random: Math.random, log: createLogger(logLevel ?? options.logLevel) };
  return { options, world: realWorld(runtime, options, process.env) };
}

export function stopSignal(): Promise<string> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}

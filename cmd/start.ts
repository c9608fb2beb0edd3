import { readOptions, type Options } from '../src/config/options.ts';
import { systemClock } from '../src/lib/clock.ts';
import { createLogger } from '../src/lib/logger.ts';
import { realDependencies } from '../src/sidecar/real-dependencies.ts';
import type { Dependencies } from '../src/sidecar/reconcile/dependencies.ts';
import { expectLongStart } from './memory.ts';

export type Flags = Readonly<Record<string, unknown>>;

export function start(flags: Flags, logLevel?: string): { options: Options; dependencies: Dependencies } {
  const options = readOptions(process.env, flags);
  if (options.discovery) void expectLongStart();
  const runtime = { clock: systemClock, random: Math.random, log: createLogger(logLevel ?? options.logLevel) };
  return { options, dependencies: realDependencies(runtime, options, process.env) };
}

export async function withEvents(
  options: Options,
  dependencies: Dependencies,
): Promise<Dependencies & { flushEvents?: () => Promise<void> }> {
  if (!options.events) return dependencies;
  const recorder = new (await import('../src/sidecar/event-recorder.ts')).EventRecorder(dependencies, process.env);
  return { ...dependencies, recordEvent: recorder.record, flushEvents: () => recorder.flush() };
}

export function stopSignal(): Promise<string> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}

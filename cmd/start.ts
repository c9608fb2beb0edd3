import { readOptions, type Options } from '../src/config/options.ts';
import { systemClock } from '../src/lib/clock.ts';
import { wrongSetting } from '../src/lib/errors.ts';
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

/** Events are on in a pod that knows its own name, unless EVENTS says otherwise. */
export async function withEvents(
  options: Options,
  dependencies: Dependencies,
): Promise<Dependencies & { flushEvents?: () => Promise<void> }> {
  const { pod, environment } = dependencies;
  const isRequired = options.events === true;
  if (isRequired && !(pod.name && pod.uid))
    throw wrongSetting(
      'CERTFERRY_EVENTS needs POD_NAME and POD_UID. Set them from metadata.name and metadata.uid, with fieldRef',
    );
  const hasCluster = Boolean(environment.KUBERNETES_SERVICE_HOST || environment.KUBECONFIG);
  if (!(options.events ?? (pod.name && pod.uid && hasCluster))) return dependencies;
  const { EventRecorder } = await import('../src/sidecar/event-recorder.ts');
  const recorder = new EventRecorder(dependencies, isRequired);
  return { ...dependencies, recordEvent: recorder.record, flushEvents: () => recorder.flush() };
}

export function stopSignal(): Promise<string> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}

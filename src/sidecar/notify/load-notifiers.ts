import type { BundleSettings } from '../../config/spec.ts';
import { variableSourcesOf } from '../../config/variables.ts';
import type { Environment } from '../../lib/runtime.ts';
import type { SignalTarget } from './find.ts';
import type { Notifier } from './notifier.ts';

function signalTargetOf({ process: name, pidFile }: BundleSettings): SignalTarget | undefined {
  if (name) return { name };
  return pidFile ? { pidFile } : undefined;
}

export async function notifiersFor(spec: BundleSettings, environment: Environment): Promise<Notifier[]> {
  const notifiers: Notifier[] = [];
  const target = signalTargetOf(spec);
  if (target) notifiers.push((await import('./signal.ts')).signalNotifier(target, spec.signal, spec.signalUnchecked));
  if (spec.reloadUrl) notifiers.push((await import('./reload-url.ts')).httpNotifier(spec.reloadUrl, spec.reloadMethod));
  if (spec.reloadCommand) notifiers.push((await import('./reload-command.ts')).commandNotifier(spec));
  if (spec.rollout) notifiers.push((await import('./rollout.ts')).rolloutNotifier(spec.rollout, environment));
  return variableSourcesOf(spec).length > 0
    ? (await import('./variable-restarts.ts')).forVariables(notifiers, spec, target)
    : notifiers;
}

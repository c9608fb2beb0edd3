// Makes a bundle's notifiers. Each kind is loaded only if it is used, which keeps an idle sidecar small.
import type { BundleSettings } from '../../config/spec.ts';
import { variableSourcesOf } from '../../config/variables.ts';
import type { Environment } from '../../lib/runtime.ts';
import type { Notifier } from './notifier.ts';
import type { SignalTarget } from './target.ts';

function signalTargetOf({ process: name, pidFile }: BundleSettings): SignalTarget | undefined {
  if (name) return { name };
  return pidFile ? { pidFile } : undefined;
}

export async function notifiersFor(spec: BundleSettings, environment: Environment): Promise<Notifier[]> {
  const notifiers: Notifier[] = [];
  const target = signalTargetOf(spec);
  if (target) notifiers.push((await import('./signal.ts')).signalNotifier(target, spec));
  if (spec.reloadUrl) notifiers.push((await import('./reload-url.ts')).httpNotifier(spec.reloadUrl, spec.reloadMethod));
  if (spec.reloadCommand) notifiers.push((await import('./reload-command.ts')).commandNotifier(spec));
  if (spec.rollout) notifiers.push((await import('./rollout.ts')).rolloutNotifier(spec.rollout, environment));
  if (variableSourcesOf(spec).length === 0) return notifiers;
  return (await import('./variable-restarts.ts')).forVariables(notifiers, spec, target);
}

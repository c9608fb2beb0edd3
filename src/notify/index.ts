import type { Environment } from '../core/runtime.ts';
import type { BundleSettings } from '../core/spec.ts';
import type { Notifier } from './notifier.ts';
import { signalNotifier } from './signal.ts';

export async function notifiersFor(spec: BundleSettings, environment: Environment): Promise<Notifier[]> {
  const notifiers: Notifier[] = [];
  if (spec.process) notifiers.push(signalNotifier({ name: spec.process }, spec.signal));
  if (spec.pidFile) notifiers.push(signalNotifier({ pidFile: spec.pidFile }, spec.signal));
  if (spec.reloadUrl) notifiers.push((await import('./http.ts')).httpNotifier(spec.reloadUrl, spec.reloadMethod));
  if (spec.reloadCommand)
    notifiers.push((await import('./command.ts')).commandNotifier(spec.reloadCommand, spec.required));
  if (spec.rollout) notifiers.push((await import('./rollout.ts')).rolloutNotifier(spec.rollout, environment));
  return notifiers;
}

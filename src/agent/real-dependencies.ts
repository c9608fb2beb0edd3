import { podIdentity } from '../core/pod-identity.ts';
import type { Environment, Runtime } from '../core/runtime.ts';
import type { ProcessSettings } from '../core/spec.ts';
import { notifiersFor } from '../notify/load-notifiers.ts';
import { ticksSinceBoot } from '../notify/proc.ts';
import type { Dependencies } from '../reconcile/dependencies.ts';
import { openSource } from '../sources/open-source.ts';
import { realDisk } from '../volume/disk.ts';

/** What a bundle does not use is never loaded. */
export function realDependencies(
  runtime: Runtime,
  settings: Omit<ProcessSettings, 'bundles'>,
  environment: Environment,
): Dependencies {
  const { pollInterval, resyncInterval, allowNodeRole } = settings;
  const context = { ...runtime, pollInterval, resyncInterval, allowNodeRole, environment };
  const pod = podIdentity(environment);
  return {
    ...runtime,
    pod,
    disk: realDisk,
    openSource: (origin, role) => openSource(origin, role, context),
    connect: async () => (await import('../kube/connection.ts')).connect(environment),
    openPublisher: async (targets, onChange) =>
      (await import('../trust/open-publisher.ts')).openPublisher(targets, context, onChange),
    openLease: async (name) =>
      (await import('../canary/lease-api.ts')).openLease(name, { ...context, pod }, environment),
    notifiersFor: (spec) => notifiersFor(spec, environment),
    probe: async (...probe) => (await import('../notify/tls-probe.ts')).probeTls(...probe),
    askHealth: async (...request) => (await import('../notify/health-url.ts')).askHealth(...request),
    ticksSinceBoot,
  };
}

import { podIdentity } from '../core/pod-identity.ts';
import type { Environment, Runtime } from '../core/runtime.ts';
import type { ProcessSettings } from '../core/spec.ts';
import { notifiersFor } from '../notify/load-notifiers.ts';
import { ticksSinceBoot } from '../notify/proc.ts';
import { openSource } from '../sources/open-source.ts';
import { realDisk } from '../volume/disk.ts';
import type { AgentDependencies } from './agent.ts';

function cpuTime(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** What a bundle does not use is never loaded. */
export function realDependencies(
  runtime: Runtime,
  settings: Omit<ProcessSettings, 'bundles'>,
  environment: Environment,
): AgentDependencies {
  const { pollInterval, resyncInterval, allowNodeRole } = settings;
  const context = { ...runtime, pollInterval, resyncInterval, allowNodeRole, environment };
  const pod = podIdentity(environment);
  return {
    ...runtime,
    cpuTime,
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

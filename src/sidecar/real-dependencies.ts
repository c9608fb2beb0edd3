import type { ProcessSettings } from '../config/spec.ts';
import { podIdentity } from '../lib/pod-identity.ts';
import type { Environment, Runtime } from '../lib/runtime.ts';
import { notifiersFor } from './notify/load-notifiers.ts';
import { ticksSinceBoot } from './notify/proc.ts';
import type { Dependencies } from './reconcile/dependencies.ts';
import { openSource } from './sources/open-source.ts';
import { podNetwork } from './verify/sockets.ts';
import { realDisk } from './volume/disk.ts';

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
    environment,
    resyncInterval,
    disk: realDisk,
    openSource: (origin, role) => openSource(origin, role, context),
    connect: async () => (await import('../kube/connection.ts')).connect(environment),
    notifiersFor: (spec) => notifiersFor(spec, environment),
    probe: async (...probe) => (await import('../lib/net/tls-handshake.ts')).probeTls(...probe),
    askAcceptableCas: async (...probe) => (await import('../lib/net/tls-handshake.ts')).askAcceptableCas(...probe),
    network: podNetwork(environment),
    askHealth: async (...request) => (await import('./verify/health-url.ts')).askHealth(...request),
    ticksSinceBoot,
  };
}

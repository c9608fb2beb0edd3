// CANARY: a new set waits until one replica has tried it. The protocol is in src/sidecar/gates/canary.
import { hostname } from 'node:os';
import type { BundleSpec } from '../../../config/spec.ts';
import { checkAccess } from '../../../kube/access.ts';
import { withConnection } from '../../../kube/connection.ts';
import { listOne, objectApi, type TargetIn } from '../../../kube/object.ts';
import type { Finding } from '../../../lib/data.ts';
import type { Environment } from '../../../lib/runtime.ts';
import type { Gate, GateContext } from '../gate.ts';
import { SharedLease, missingLease, type LeaseContext } from './lease.ts';
import { Participant } from './participant.ts';
import { ReplicaTracker } from './replica.ts';
import { admits, describeStanding } from './standing.ts';

export function openGate({ spec, dependencies, wake }: GateContext, shared?: SharedLease): Gate {
  const { pod, clock } = dependencies;
  const lease = shared ?? openLease(spec.canary ?? '', dependencies, dependencies.environment);
  const tracker = new ReplicaTracker(spec, { name: pod.name ?? hostname(), uid: pod.uid });
  const participant = new Participant(lease, dependencies, wake);
  return {
    admit(input) {
      const standing = participant.step(tracker.look(input, clock.elapsed()));
      const mayWrite = admits(standing);
      const { trouble } = lease;
      const isWaiting = standing.is === 'unclaimed' || standing.is === 'claimed';
      if (trouble && isWaiting) return { ...trouble, mayWrite };
      // What would hold the next set is worth knowing now. An outage may be over by then.
      const lasts = trouble && trouble.reason !== 'CanaryLeaseUnreachable';
      const warnings = lasts ? [{ reason: trouble.reason, message: trouble.message }] : [];
      return { ...describeStanding(standing), mayWrite, warnings };
    },
    refresh: () => lease.relist(),
    stop: () => participant.stop(),
  };
}

// The Lease in the real cluster.

const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };

const leases = new Map<string, SharedLease>();

export function openLease(name: string, context: LeaseContext, environment: Environment): SharedLease {
  const targetIn: TargetIn = (namespace) => ({ ...LEASES, namespace, name });
  const lease = leases.get(name) ?? new SharedLease(name, objectApi(environment, targetIn), context);
  leases.set(name, lease);
  return lease;
}

/** For `certferry check`. */
export function checkCanary(spec: BundleSpec, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
  const name = spec.canary ?? '';
  return withConnection(environment, async (connection): Promise<Finding[]> => {
    const target = { ...LEASES, namespace: connection.namespace, name };
    const access = await checkAccess(connection, target, ['get', 'list', 'watch', 'patch'], signal);
    if (access.result !== 'ok' || (await listOne(connection, target, signal)).object) return [access];
    return [access, { result: 'fail', check: 'canary', detail: missingLease(name, target.namespace).message }];
  });
}

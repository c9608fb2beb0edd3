// The Lease in the real cluster.
import { checkAccess } from '../../../kube/access.ts';
import { withConnection } from '../../../kube/connection.ts';
import { objectApi } from '../../../kube/object-api.ts';
import { listOne, type TargetIn } from '../../../kube/object-reader.ts';
import type { Finding } from '../../../lib/data.ts';
import type { Environment } from '../../../lib/runtime.ts';
import { missingLease } from './describe.ts';
import { SharedLease, type LeaseContext } from './lease.ts';

const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };

const leases = new Map<string, SharedLease>();

export function openLease(name: string, context: LeaseContext, environment: Environment): SharedLease {
  const targetIn: TargetIn = (namespace) => ({ ...LEASES, namespace, name });
  const lease = leases.get(name) ?? new SharedLease(name, objectApi(environment, targetIn), context);
  leases.set(name, lease);
  return lease;
}

/** For `certferry check`. */
export function checkLease(name: string, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
  return withConnection(environment, async (connection): Promise<Finding[]> => {
    const target = { ...LEASES, namespace: connection.namespace, name };
    const access = await checkAccess(connection, target, ['get', 'list', 'watch', 'patch'], signal);
    if (access.result !== 'ok' || (await listOne(connection, target, signal)).object) return [access];
    return [access, { result: 'fail', check: 'canary', detail: missingLease(name, target.namespace).message }];
  });
}

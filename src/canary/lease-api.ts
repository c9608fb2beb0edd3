// The Lease in the real cluster.
import type { Finding } from '../core/data.ts';
import type { Environment } from '../core/runtime.ts';
import { checkAccess } from '../kube/access.ts';
import { withConnection } from '../kube/connection.ts';
import { asObject } from '../kube/watch-events.ts';
import { objectApi } from '../kube/object-api.ts';
import { call } from '../kube/request.ts';
import { listOne, pathOf, type Target } from '../kube/watch.ts';
import { missingLease } from './describe.ts';
import { SharedLease, type LeaseApi, type LeaseContext } from './lease.ts';

const GROUP = 'coordination.k8s.io';

const targetOf = (name: string, namespace: string): Target => ({
  groupVersion: `${GROUP}/v1`,
  resource: 'leases',
  namespace,
  name,
});

const leaseApi = (name: string, environment: Environment): LeaseApi => ({
  ...objectApi(environment, (namespace) => targetOf(name, namespace)),
  get: (signal) =>
    withConnection(environment, async (connection) => {
      const path = `${pathOf(targetOf(name, connection.namespace))}/${name}`;
      return asObject(await call(connection, { path, signal }));
    }),
});

const leases = new Map<string, SharedLease>();

export function openLease(name: string, context: LeaseContext, environment: Environment): SharedLease {
  const lease = leases.get(name) ?? new SharedLease(name, leaseApi(name, environment), context);
  leases.set(name, lease);
  return lease;
}

/** For `certferry check`. */
export function checkLease(name: string, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
  return withConnection(environment, async (connection): Promise<Finding[]> => {
    const { namespace } = connection;
    const verbs = ['get', 'list', 'watch', 'patch'];
    const access = await checkAccess(connection, { group: GROUP, resource: 'leases', namespace, name }, verbs, signal);
    if (access.result !== 'ok') return [access];
    if ((await listOne(connection, targetOf(name, namespace), signal)).object) return [access];
    return [access, { result: 'fail', check: 'canary', detail: missingLease(name, namespace).message }];
  });
}

import type { Finding } from '../lib/data.ts';
import type { Environment } from '../lib/runtime.ts';
import { withConnection, type Connection } from './connection.ts';
import type { TargetIn } from './object.ts';
import { call } from './request.ts';
import type { Collection } from './watch.ts';

/** Asks the API server which of the verbs the caller may use on one object or, without a name, on all. */
export async function checkAccess(
  connection: Connection,
  { group, resource, namespace, name }: Collection & { readonly name?: string },
  verbs: readonly string[],
  signal: AbortSignal,
): Promise<Finding> {
  const missing: string[] = [];
  for (const verb of verbs) {
    const review = await call<{ status?: { allowed?: boolean } }>(connection, {
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { spec: { resourceAttributes: { group, resource, namespace, name, verb } } },
      signal,
    });
    if (!review.status?.allowed) missing.push(verb);
  }
  const object = name
    ? `${resource} ${namespace ? `${namespace}/` : ''}${name}`
    : `${resource} in ${namespace ?? 'all namespaces'}`;
  const role = namespace ? 'Role' : 'ClusterRole';
  return missing.length === 0
    ? { result: 'ok', check: 'permissions', detail: `may ${verbs.join(', ')} ${object}` }
    : {
        result: 'fail',
        check: 'permissions',
        detail: `may not ${missing.join(', ')} ${object}. Grant that in a ${role}, ${name ? 'with the name under' : 'without'} resourceNames`,
      };
}

/** The same for one object, on a connection of its own. */
export const checkObjectAccess = (
  environment: Environment,
  targetIn: TargetIn,
  verbs: readonly string[],
  signal: AbortSignal,
): Promise<Finding> =>
  withConnection(environment, (connection) => checkAccess(connection, targetIn(connection.namespace), verbs, signal));

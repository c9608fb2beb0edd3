// Which of the rules that a sidecar needs its service account lacks.
import { Fault } from '../../lib/errors.ts';
import { LEASES, leaseAdvice } from '../canary-lease.ts';
import type { Rule } from '../pod-types.ts';
import type { Permission, ServiceAccount } from './cluster.ts';

/** An annotation may name thousands of Secrets, and one review must not flood the API server. */
const MOST_PERMISSIONS = 150;

export interface Need {
  readonly permission: Permission;
  readonly neededFor: string;
}

export function needsOf(rules: readonly Rule[], ownNamespace: string): Need[] {
  return rules.flatMap(({ namespace = ownNamespace, clusterWide, neededFor, ...rule }) =>
    rule.apiGroups.flatMap((group) =>
      rule.resources.flatMap((resource) =>
        (rule.resourceNames ?? [undefined]).flatMap((name) =>
          rule.verbs.map((verb) => ({
            permission: { namespace: clusterWide ? undefined : namespace, group, resource, name, verb },
            neededFor,
          })),
        ),
      ),
    ),
  );
}

export const keyOf = ({ permission }: Need): string => JSON.stringify(permission);

/** Rejects if it cannot be found out. */
export async function findMissing(
  needs: readonly Need[],
  allows: (permission: Permission) => Promise<boolean>,
): Promise<Need[]> {
  if (needs.length > MOST_PERMISSIONS) throw new Fault('refused', `there are more than ${MOST_PERMISSIONS} to check`);
  const answers = await Promise.all(needs.map(({ permission }) => allows(permission)));
  return needs.filter((_, index) => !answers[index]);
}

function showObject({ namespace, resource, name }: Permission): string {
  if (name === undefined) return `all ${resource}${namespace === undefined ? '' : ` in ${namespace}`}`;
  return `${resource} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

/** One sentence for each object, and for a Lease the commands that make it and its Role. */
export function missingPermissionWarnings({ namespace, name }: ServiceAccount, missing: readonly Need[]): string[] {
  const objects = new Map<string, { verbs: Set<string>; neededFor: string }>();
  for (const { permission, neededFor } of missing) {
    const entry = objects.get(showObject(permission)) ?? { verbs: new Set(), neededFor };
    entry.verbs.add(permission.verb);
    objects.set(showObject(permission), entry);
  }
  const leases = missing.flatMap(
    ({ permission }) => (permission.resource === LEASES.resource && permission.name) || [],
  );
  const sentences = [...objects].map(
    ([object, { verbs, neededFor }]) =>
      `the service account ${namespace}/${name} may not ${[...verbs].join(', ')} ${object} (needed for ${neededFor}). Grant that; the injector creates no Roles`,
  );
  return [...sentences, ...[...new Set(leases)].flatMap((lease) => leaseAdvice(lease, { namespace, name }))];
}

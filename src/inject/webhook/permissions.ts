// Which of the rules that a sidecar needs its service account lacks.
import { Fault } from '../../lib/errors.ts';
import { SHARED_ACCOUNT } from '../manifests/inject-workload.ts';
import type { Rule } from '../pod-types.ts';
import type { Permission, ServiceAccount } from './cluster.ts';

/** An annotation may name thousands of Secrets, and one review must not flood the API server. */
const MOST_PERMISSIONS = 150;

export interface Need {
  readonly permission: Permission;
  readonly neededFor: string;
}

/** A sidecar works without an optional rule, so that one decides nothing. */
export function needsOf(rules: readonly Rule[], ownNamespace: string): Need[] {
  const required = rules.filter(({ optional }) => !optional);
  return required.flatMap(({ namespace = ownNamespace, clusterWide, neededFor, ...rule }) =>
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

interface Lack {
  readonly permission: Permission;
  readonly verbs: Set<string>;
  readonly neededFor: string;
}

/** The API server may cut a warning at 256 characters, so each command is one of its own. */
function commandsFor({ namespace, name: account }: ServiceAccount, { permission, verbs, neededFor }: Lack): string[] {
  const { resource, name } = permission;
  // What reaches beyond one object of the pod's own namespace is for an administrator to weigh.
  if (name === undefined || permission.namespace !== namespace) return [];
  const kubectl = `kubectl -n ${namespace}`;
  const role = `certferry-${resource}-${name}`;
  // The sidecar makes a missing Lease by itself, but may never create a Secret.
  const isKeptSecret = resource === 'secrets' && verbs.has('patch');
  return [
    ...(isKeptSecret ? [`${kubectl} create secret generic ${name}`] : []),
    `${kubectl} create role ${role} --verb=${[...verbs].join(',')} --resource=${resource} --resource-name=${name}`,
    `${kubectl} create rolebinding ${role}-${account} --role=${role} --serviceaccount=${namespace}:${account}`,
  ].map((command) => `for ${neededFor}, run: ${command}`);
}

/** One sentence for each object, and the commands that grant what is lacking. */
export function missingPermissionWarnings(account: ServiceAccount, missing: readonly Need[]): string[] {
  const lacks = new Map<string, Lack>();
  for (const { permission, neededFor } of missing) {
    const lack = lacks.get(showObject(permission)) ?? { permission, verbs: new Set(), neededFor };
    lack.verbs.add(permission.verb);
    lacks.set(showObject(permission), lack);
  }
  const isShared = account.name === SHARED_ACCOUNT;
  const advice = isShared
    ? 'Other pods share that account, so set serviceAccountName first'
    : 'Grant that; the injector creates no Roles';
  const sentences = [...lacks].map(
    ([object, { verbs, neededFor }]) =>
      `the service account ${account.namespace}/${account.name} may not ${[...verbs].join(', ')} ${object} (needed for ${neededFor}). ${advice}`,
  );
  return isShared ? sentences : [...sentences, ...[...lacks.values()].flatMap((lack) => commandsFor(account, lack))];
}

// The Lease of a canary: its manifest, and the commands that make it where `inject` does not.
import type { Rule } from './pod-types.ts';

export const LEASES = { group: 'coordination.k8s.io', resource: 'leases', verbs: ['get', 'list', 'watch', 'patch'] };

export const leasesIn = (rules: readonly Rule[]): string[] =>
  rules.flatMap(({ resources, resourceNames = [] }) => (resources.includes(LEASES.resource) ? resourceNames : []));

/** The API server may cut a warning at 256 characters, so each command is one of its own. */
export function leaseAdvice(lease: string, account: { readonly namespace: string; readonly name: string }): string[] {
  const kubectl = `kubectl -n ${account.namespace}`;
  const role = `certferry-canary-${lease}`;
  const manifest = JSON.stringify({ apiVersion: `${LEASES.group}/v1`, kind: 'Lease', metadata: { name: lease } });
  return [
    `echo '${manifest}' | ${kubectl} apply -f -`,
    `${kubectl} create role ${role} --verb=${LEASES.verbs.join(',')} --resource=${LEASES.resource} --resource-name=${lease}`,
    `${kubectl} create rolebinding ${role} --role=${role} --serviceaccount=${account.namespace}:${account.name}`,
  ].map((command) => `for certferry/canary, run: ${command}`);
}

// The Roles and bindings that give a workload's service account its rules, and the objects of its canary.
import { createHash } from 'node:crypto';
import { wrongSetting } from '../../lib/errors.ts';
import type { Annotations, Rule } from '../pod-types.ts';
import { describeRule } from '../rules.ts';

const GROUP = 'rbac.authorization.k8s.io';
const CLUSTER = '*';

/** By resource. Only a canary writes to these two. */
const CANARY_OBJECTS: Readonly<Record<string, object>> = {
  leases: { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' },
  secrets: { apiVersion: 'v1', kind: 'Secret', type: 'Opaque' },
};

export interface Manifest {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: {
    readonly name?: string;
    readonly generateName?: string;
    readonly namespace?: string;
    readonly labels?: object;
    readonly annotations?: Annotations;
  };
}

export interface Account {
  readonly name: string;
  /** Unset, it is wherever the manifests are applied. */
  readonly namespace?: string;
}

/** Workloads with one generateName may need different rules, and must not overwrite each other's Role. */
function roleName({ kind, metadata }: Manifest, rules: readonly Rule[], account: Account): string {
  const digest = createHash('sha256')
    .update(JSON.stringify([rules, account.name]))
    .digest('hex')
    .slice(0, 8);
  return `certferry-${kind?.toLowerCase()}-${metadata?.name ?? `${metadata?.generateName ?? ''}${digest}`}`;
}

/** A Helm hook runs before the release's ordinary objects exist, so its Role must be an earlier hook. */
function hookAnnotations({ metadata }: Manifest): Annotations | undefined {
  const { 'helm.sh/hook': hook, 'helm.sh/hook-weight': weight } = metadata?.annotations ?? {};
  return hook ? { 'helm.sh/hook': hook, 'helm.sh/hook-weight': String((Number(weight) || 0) - 1) } : undefined;
}

/**
 * The Lease and the kept Secret that the rules of a canary name. Their manifests have neither a spec nor data, so
 * applying them again leaves alone what the sidecars have stored.
 */
function canaryObjects(workload: Manifest, rules: readonly Rule[]): Manifest[] {
  const { namespace, labels } = workload.metadata ?? {};
  const annotations = hookAnnotations(workload);
  return rules.flatMap(({ resources: [resource = ''], resourceNames = [], verbs }) => {
    const empty = verbs.includes('patch') ? CANARY_OBJECTS[resource] : undefined;
    return empty ? resourceNames.map((name) => ({ ...empty, metadata: { name, namespace, labels, annotations } })) : [];
  });
}

export function rolesFor(workload: Manifest, rules: readonly Rule[], account: Account): Manifest[] {
  const scopeOf = (rule: Rule): string | undefined => (rule.clusterWide ? CLUSTER : rule.namespace);
  const elsewhere = rules.find(scopeOf);
  if (elsewhere && account.namespace === undefined)
    throw wrongSetting(`granting ${describeRule(elsewhere)} needs the workload's namespace. Give it with --namespace`);

  const ownName = roleName(workload, rules, account);
  const roles = [...new Set(rules.map(scopeOf))].flatMap((scope) => {
    const kind = scope === CLUSTER ? 'ClusterRole' : 'Role';
    // A workload of the same name in another namespace must not clash.
    const name = scope ? `${ownName}.${account.namespace}` : ownName;
    const metadata = {
      name,
      namespace: scope === CLUSTER ? undefined : (scope ?? workload.metadata?.namespace),
      // `kubectl apply --selector` must take these along with the workload.
      labels: workload.metadata?.labels,
      annotations: hookAnnotations(workload),
    };
    const granted = rules
      .filter((rule) => scopeOf(rule) === scope)
      .map(({ apiGroups, resources, resourceNames, verbs }) => ({ apiGroups, resources, resourceNames, verbs }));
    // A RoleBinding takes its own namespace for a subject that names none.
    const subject = {
      kind: 'ServiceAccount',
      name: account.name,
      namespace: scope ? account.namespace : metadata.namespace,
    };
    return [
      { apiVersion: `${GROUP}/v1`, kind, metadata, rules: granted },
      {
        apiVersion: `${GROUP}/v1`,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: GROUP, kind, name },
        subjects: [subject],
      },
    ];
  });
  return [...canaryObjects(workload, rules), ...roles];
}

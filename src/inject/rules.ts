// The permissions that a sidecar's settings need.
import type { Mode } from '../api/annotations.ts';
import { ANY_POD } from '../config/given.ts';
import { isKubernetes } from '../config/parse-reference.ts';
import { originsOf, type SidecarConfig } from '../config/sidecar-config.ts';
import { keptSecretOf, type CaTarget } from '../config/spec.ts';
import { WORKLOAD_KINDS } from '../config/workload.ts';
import type { Rule } from './pod-types.ts';

const READ = ['get', 'list', 'watch'];

export const CA_TARGETS: Readonly<Record<CaTarget['kind'], { group: string; resource: string }>> = {
  validatingwebhookconfiguration: {
    group: 'admissionregistration.k8s.io',
    resource: 'validatingwebhookconfigurations',
  },
  mutatingwebhookconfiguration: { group: 'admissionregistration.k8s.io', resource: 'mutatingwebhookconfigurations' },
  crd: { group: 'apiextensions.k8s.io', resource: 'customresourcedefinitions' },
  apiservice: { group: 'apiregistration.k8s.io', resource: 'apiservices' },
  provider: { group: 'externaldata.gatekeeper.sh', resource: 'providers' },
};

function readRules(config: SidecarConfig, own?: string): Rule[] {
  return originsOf(config)
    .filter(isKubernetes)
    .map((origin) => {
      const wide = (origin.namespace ?? own) !== own;
      return {
        ...(wide && { namespace: origin.namespace }),
        apiGroups: [''],
        resources: [`${origin.kind}s`],
        resourceNames: [origin.name],
        verbs: READ,
        wide,
        neededFor: wide ? 'a source in another namespace' : 'reading its sources',
      };
    });
}

function discoveryRules({ process: { selector, namespaces } }: SidecarConfig, own?: string): Rule[] {
  if (selector === undefined) return [];
  const rule = {
    apiGroups: [''],
    resources: ['secrets'],
    verbs: ['list', 'watch'],
    wide: true,
    neededFor: 'certferry/selector',
  };
  if (namespaces.includes('*')) return [{ clusterWide: true, ...rule }];
  return namespaces.length === 0
    ? [rule]
    : namespaces.map((namespace) => (namespace === own ? rule : { namespace, ...rule }));
}

function publishRules({ bundles }: SidecarConfig): Rule[] {
  return bundles
    .flatMap(({ publishCa }) => publishCa)
    .map(({ kind, name }) => ({
      clusterWide: true,
      apiGroups: [CA_TARGETS[kind].group],
      resources: [CA_TARGETS[kind].resource],
      resourceNames: [name],
      verbs: [...READ, 'patch'],
      wide: true,
      neededFor: 'certferry/publish-ca',
    }));
}

function rolloutRules({ bundles }: SidecarConfig): Rule[] {
  return bundles
    .flatMap(({ rollout }) => (typeof rollout === 'object' ? rollout : []))
    .map(({ kind, name }) => ({
      apiGroups: [WORKLOAD_KINDS[kind].group],
      resources: [`${kind}s`],
      resourceNames: [name],
      verbs: ['get', 'patch'],
      wide: true,
      neededFor: 'certferry/rollout',
    }));
}

/** Never `create` on a Secret, with which the pod could have a token made for any service account. */
function canaryRules({ bundles }: SidecarConfig): Rule[] {
  const common = { wide: false, neededFor: 'certferry/canary' };
  return bundles
    .flatMap(({ canary }) => canary ?? [])
    .flatMap((name) => [
      {
        apiGroups: ['coordination.k8s.io'],
        resources: ['leases'],
        resourceNames: [name],
        verbs: [...READ, 'patch', 'create'],
        ...common,
      },
      {
        apiGroups: [''],
        resources: ['secrets'],
        resourceNames: [keptSecretOf(name)],
        verbs: ['get', 'patch'],
        ...common,
      },
    ]);
}

/** Events go along with any other Role, and get one of their own only if the pod asks for them. */
function eventRules({ process: { events } }: SidecarConfig, others: readonly Rule[]): Rule[] {
  if (!(events ?? others.length > 0)) return [];
  const wide = others.every((rule) => rule.wide);
  const rule = {
    apiGroups: [''],
    resources: ['events'],
    verbs: ['create', 'patch'],
    wide,
    neededFor: 'certferry/events',
  };
  return [events ? rule : { ...rule, optional: true }];
}

/** Joins the rules that differ only in their names. */
function merged(rules: readonly Rule[]): Rule[] {
  const byKind = new Map<string, { rule: Rule; names: Set<string> }>();
  for (const rule of rules) {
    const kind = JSON.stringify({ ...rule, resourceNames: undefined });
    const entry = byKind.get(kind) ?? { rule, names: new Set() };
    for (const name of rule.resourceNames ?? []) entry.names.add(name);
    byKind.set(kind, entry);
  }
  return [...byKind.values()].map(({ rule, names }) =>
    names.size > 0 ? { ...rule, resourceNames: [...names].sort() } : rule,
  );
}

export function rulesFor(config: SidecarConfig, mode: Mode, namespace?: string): Rule[] {
  const rules = merged([
    ...readRules(config, namespace),
    ...discoveryRules(config, namespace),
    ...publishRules(config),
    ...(mode === 'init' ? [] : rolloutRules(config)),
    ...canaryRules(config),
  ]);
  return [...rules, ...eventRules(config, rules)];
}

/** Such as: get, list, watch on secrets web-tls in the namespace pki. */
export function describeRule({ verbs, resources, resourceNames, namespace, clusterWide }: Rule): string {
  const objects = resourceNames ? `${resources.join(', ')} ${resourceNames.join(', ')}` : `all ${resources.join(', ')}`;
  const place = clusterWide ? ' in the cluster' : namespace ? ` in the namespace ${namespace}` : '';
  return `${verbs.join(', ')} on ${objects}${place}`;
}

interface PodOwner {
  readonly kind?: string;
  readonly metadata?: { readonly name?: string };
  readonly spec?: { readonly replicas?: number; readonly ordinals?: { readonly start?: number } };
}

const MOST_REPLICAS = 1000;

/** The names that an object's pods will have. There are none where Kubernetes makes them up. */
export function podNamesOf(object: unknown): string[] {
  const { kind, metadata, spec } = (object ?? {}) as PodOwner;
  if (!metadata?.name || (kind !== 'Pod' && kind !== 'StatefulSet')) return [];
  if (kind === 'Pod') return [metadata.name];
  const length = Math.min(Math.max(Number(spec?.replicas) || 1, 1), MOST_REPLICAS);
  return Array.from({ length }, (_, index) => `${metadata.name}-${(Number(spec?.ordinals?.start) || 0) + index}`);
}

/** RBAC has no patterns, so a rule lists each replica's object. It is never widened to all Secrets. */
export function rulesForReplicas(rules: readonly Rule[], replicas: readonly string[], warnings: string[]): Rule[] {
  return rules.flatMap((rule) => {
    const patterns = [rule.namespace, ...(rule.resourceNames ?? [])].filter((name) => name?.includes(ANY_POD));
    if (patterns.length === 0) return rule;
    const shown = `${rule.resources.join()} ${patterns.join(', ').replaceAll(ANY_POD, '{pod}')}`;
    const known = rule.namespace?.includes(ANY_POD) ? [] : replicas;
    if (known.length === 0)
      warnings.push(
        `no Role can be made for ${shown}, since those names are not known here. Grant get, list and watch on them`,
      );
    const isShared = known.length > 1;
    if (isShared)
      warnings.push(`a Role for ${shown} covers only these ${known.length} replicas. Inject again before you scale up`);
    const resourceNames = rule.resourceNames?.flatMap((name) =>
      name.includes(ANY_POD) ? known.map((pod) => name.replaceAll(ANY_POD, pod)) : name,
    );
    if (!resourceNames?.length || rule.namespace?.includes(ANY_POD)) return [];
    // The replicas have one service account, so each could read the others' keys. That takes the user's word.
    const shared = isShared && { wide: true, neededFor: "{pod}, and letting each replica read the others'" };
    return { ...rule, resourceNames, ...shared };
  });
}

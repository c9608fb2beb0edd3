// The permissions that a sidecar's settings need.
import { isKubernetes } from '../config/parse-reference.ts';
import type { CaTarget } from '../config/spec.ts';
import { WORKLOAD_KINDS } from '../config/workload.ts';
import { originsOf, type Parsed } from './bundle-settings.ts';
import { LEASES } from './canary-lease.ts';
import type { Mode, Rule } from './pod-types.ts';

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

function readRules(parsed: Parsed, own?: string): Rule[] {
  return originsOf(parsed)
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

function discoveryRules({ process: { selector, namespaces } }: Parsed, own?: string): Rule[] {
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

function publishRules({ bundles }: Parsed): Rule[] {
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

function rolloutRules({ bundles }: Parsed): Rule[] {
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

function canaryRules({ bundles }: Parsed): Rule[] {
  return bundles
    .flatMap(({ canary }) => canary ?? [])
    .map((name) => ({
      apiGroups: [LEASES.group],
      resources: [LEASES.resource],
      resourceNames: [name],
      verbs: LEASES.verbs,
      wide: false,
      neededFor: 'certferry/canary',
    }));
}

const EVENTS_RULE: Rule = {
  apiGroups: [''],
  resources: ['events'],
  verbs: ['create', 'patch'],
  wide: true,
  neededFor: 'certferry/events',
};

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

export function rulesFor(parsed: Parsed, mode: Mode, namespace?: string): Rule[] {
  return merged([
    ...readRules(parsed, namespace),
    ...discoveryRules(parsed, namespace),
    ...publishRules(parsed),
    ...(mode === 'init' ? [] : [...rolloutRules(parsed), ...canaryRules(parsed)]),
    ...(parsed.process.events ? [EVENTS_RULE] : []),
  ]);
}

/** Such as: get, list, watch on secrets web-tls in the namespace pki. */
export function describeRule({ verbs, resources, resourceNames, namespace, clusterWide }: Rule): string {
  const objects = resourceNames ? `${resources.join(', ')} ${resourceNames.join(', ')}` : `all ${resources.join(', ')}`;
  const place = clusterWide ? ' in the cluster' : namespace ? ` in the namespace ${namespace}` : '';
  return `${verbs.join(', ')} on ${objects}${place}`;
}

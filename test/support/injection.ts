// Pods to inject, and ways to look at the result.
import { injectPod } from '../../src/inject/inject-pod.ts';

export const IMAGE = 'registry.example.com/certferry:1';

export const annotate = (annotations) =>
  Object.fromEntries(Object.entries(annotations).map(([name, value]) => [`certferry/${name}`, value]));

/** nginx with the Secret web-tls at /etc/tls. The annotations are named without their prefix. */
export const webPod = (annotations, spec = {}) => ({
  metadata: { annotations: annotate(annotations) },
  spec: {
    securityContext: { runAsUser: 101 },
    containers: [{ name: 'nginx', image: 'nginx', volumeMounts: [{ name: 'tls', mountPath: '/etc/tls' }] }],
    volumes: [{ name: 'tls', secret: { secretName: 'web-tls' } }],
    ...spec,
  },
});

export const deploymentOf = (template, metadata = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web', ...metadata },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: { ...template, metadata: { labels: { app: 'web' }, ...template.metadata } },
  },
});

export const namesOf = (items = []) => items.map(({ name }) => name);
export const containersIn = ({ initContainers = [], containers }) => [...initContainers, ...containers];

/** As the container sees them, after the kubelet has turned each $$ into $. */
export const variablesOf = ({ env }) =>
  Object.fromEntries(env.map(({ name, value = '' }) => [name, value.replaceAll('$$', '$')]));

export async function injected(pod, options = {}) {
  const result = injectPod(pod, { image: IMAGE, namespace: 'shop', defaultAccess: 'watch', ...options });
  const record = JSON.parse(result.pod.metadata.annotations['certferry/injected']);
  const { spec } = result.pod;
  const sidecar = containersIn(spec).find(({ name }) => name === record.container);
  return { ...result, record, spec, sidecar, app: spec.containers[0], variables: variablesOf(sidecar) };
}

/** One line for each verb, resource and name, so that rules compare however they are grouped. */
export const permissionsIn = (rules, scope) =>
  rules.flatMap(({ apiGroups, resources, resourceNames = ['*'], verbs, namespace, clusterWide }) =>
    resourceNames.map(
      (name) => `${clusterWide ? 'cluster' : (namespace ?? scope)}: ${verbs} ${apiGroups}/${resources} ${name}`,
    ),
  );

/** The same, for the Roles and ClusterRoles among some objects. */
export const grantedBy = (objects, own = 'shop') =>
  objects
    .filter(({ kind }) => kind === 'Role' || kind === 'ClusterRole')
    .flatMap(({ kind, metadata, rules }) =>
      permissionsIn(rules, kind === 'Role' ? (metadata.namespace ?? own) : 'cluster'),
    )
    .sort();

// A namespace in a cluster with real pods. The cluster is named explicitly; no default kubeconfig is ever used.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build.ts';
import { toData, uniqueName } from './kube.ts';
import { launch, output, until } from './processes.ts';

export function required(name) {
  if (!process.env[name]) throw new Error(`Set ${name}; see "The lab" in docs/contributing/development.md`);
  return process.env[name];
}

export const RESTRICTED = {
  runAsUser: 1000,
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

/** certferry's image doubles as a Node image, and nginx's as one with a shell. */
export const nodeContainer = (script, env = {}) => ({
  image: required('TEST_IMAGE'),
  command: ['/nodejs/bin/node', '--input-type=module', '-e', readFileSync(join(ROOT, 'test/pods', script), 'utf8')],
  env: Object.entries(env).map(([name, value]) => ({ name, value })),
});
export const shellContainer = (script) => ({ image: required('TEST_NGINX_IMAGE'), command: ['/bin/sh', '-c', script] });

/** The names of a pod's sidecar and init container, if it has them. */
const ownContainers = ({ spec }) =>
  [...(spec.initContainers ?? []), ...spec.containers]
    .map(({ name }) => name)
    .filter((name) => name.startsWith('certferry'));
const hasSidecar = (pod) => ownContainers(pod).includes('certferry');

/** With `eavesdrop`, sidecars log at their most verbose, and their logs are kept for `transcript`. */
export async function clusterNamespace({
  name = uniqueName('certferry-'),
  eavesdrop = false,
  kubeconfig = required('TEST_KUBECONFIG'),
} = {}) {
  const flags = ['--kubeconfig', kubeconfig, '--namespace', name];
  const kubectl = (args, input) => output('kubectl', [...flags, ...args], { input });
  const apply = (object) => kubectl(['apply', '-f', '-'], typeof object === 'string' ? object : JSON.stringify(object));
  const get = async (...args) => JSON.parse(await kubectl(['get', ...args, '-o', 'json']));
  const followers = new Map();
  await apply({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });

  /** A replaced pod is still listed for a moment after its containers have ended. One that is terminating counts. */
  const pods = async (selector) =>
    (await get('pods', '-l', selector)).items.filter(({ status }) => !['Succeeded', 'Failed'].includes(status.phase));
  const isReady = ({ metadata, status }) =>
    !metadata.deletionTimestamp &&
    status.conditions?.some(({ type, status: value }) => type === 'Ready' && value === 'True');

  function helm(release, chart, { certferry, ...values }) {
    const [, repository, tag] = /^(.*):([^:]+)$/.exec(required('TEST_IMAGE'));
    const settings = { ...(eavesdrop && { logLevel: 'trace' }), ...certferry?.settings };
    const input = JSON.stringify({ ...values, certferry: { image: { repository, tag }, ...certferry, settings } });
    return output('helm', [...flags, 'upgrade', '--install', release, chart, '-f', '-'], { cwd: ROOT, input });
  }

  /** Keeps a container's log, also after its pod is gone. */
  function follow({ metadata }, container) {
    const key = `${metadata.uid}/${container}`;
    if (!followers.has(key))
      followers.set(key, launch('kubectl', [...flags, 'logs', '-f', metadata.name, '-c', container]));
    return followers.get(key);
  }

  return {
    name,
    kubeconfig,
    kubectl,
    apply,
    get,
    pods,
    follow,
    putSecret: (secret, fields) =>
      apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: secret }, data: toData(fields) }),
    putConfigMap: (configMap, data) =>
      apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: configMap }, data }),
    installExample: (release, { nginx, ...values } = {}) =>
      helm(release, 'charts/example', { ...values, nginx: { image: required('TEST_NGINX_IMAGE'), ...nginx } }),
    installWorkload: (release, values) => helm(release, 'test/pods/chart', values),
    logs: (pod, container) => kubectl(['logs', pod.metadata.name, '-c', container]),
    exec: (pod, container, ...command) => kubectl(['exec', pod.metadata.name, '-c', container, '--', ...command]),

    async ready(selector, count = 1) {
      let seen;
      const found = async () => (seen = await pods(selector)).filter(isReady).length === count && seen.filter(isReady);
      const ready = await until(
        () => `${count} ready pods: ${JSON.stringify(seen.map(({ status }) => status))}`,
        found,
        {
          timeout: 180_000,
          interval: 300,
        },
      );
      if (eavesdrop) for (const pod of ready.filter(hasSidecar)) follow(pod, 'certferry');
      return ready;
    },

    /** The logs of every pod that was seen ready, and all that the present sidecars show. */
    async transcript() {
      const ask = ({ metadata }, route) =>
        kubectl(['get', '--raw', `/api/v1/namespaces/${name}/pods/${metadata.name}:9753/proxy/${route}`]);
      const shown = (await get('pods')).items.flatMap((pod) => [
        ...ownContainers(pod).map((container) => kubectl(['logs', pod.metadata.name, '-c', container])),
        ...(hasSidecar(pod) && isReady(pod) ? [ask(pod, 'status'), ask(pod, 'metrics')] : []),
      ]);
      // A pod may go meanwhile.
      const answers = (await Promise.allSettled(shown)).map(({ value = '' }) => value);
      const followed = [...followers].filter(([key]) => key.endsWith('/certferry')).map(([, { stdout }]) => stdout);
      return [...answers, ...followed].join('\n');
    },

    async remove() {
      await Promise.all([...followers.values()].map((follower) => follower.stop()));
      await kubectl(['delete', 'namespace', name, '--wait=false']);
    },
  };
}

export const restartsOf = ({ status }) =>
  [...status.initContainerStatuses, ...status.containerStatuses].map(({ restartCount }) => restartCount);

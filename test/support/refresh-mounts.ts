// `certferry refresh-mounts` as a process, against an API server with no nodes.
import { injectPod } from '../../src/inject/inject-pod.ts';
import { IMAGE, webPod } from './injection.ts';
import { collectionOf, renderInjector } from './injector.ts';
import { adminCall, newNamespace } from './kube.ts';
import { until } from './processes.ts';

export const MOUNTS_VERSION = 'certferry/mounts-version';

/** An injected pod on a node, whose sidecar mounts the Secret web-tls. */
export function mountingPod(name, annotations = {}) {
  const plain = webPod({ volume: 'tls', ...annotations }, { nodeName: 'node' });
  const { pod } = injectPod(plain, { image: IMAGE, defaultAccess: 'mount' });
  return { apiVersion: 'v1', kind: 'Pod', ...pod, metadata: { ...pod.metadata, name } };
}

/** Creates the chart's service account and RBAC. Gives the account's credentials, and the chart's flags. */
export async function refresherAccount(cluster, namespaces) {
  const home = await newNamespace(cluster);
  const chart = await renderInjector({ refreshMounts: true, namespaces }, { namespace: home.name });
  const objects = chart.objects.filter(({ metadata }) => metadata.name.endsWith('-refresh-mounts'));
  for (const object of objects.filter(({ kind }) => kind !== 'Deployment'))
    await adminCall(cluster, 'POST', collectionOf(object, object.metadata.namespace), object);
  const { serviceAccountName, containers } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const { status } = await home.call('POST', `${home.core}/serviceaccounts/${serviceAccountName}/token`, { spec: {} });
  const account = { ...cluster, token: status.token };
  await until('the Role', () =>
    adminCall(account, 'GET', `${collectionOf(mountingPod('web'), namespaces.at(-1))}?limit=1`),
  );
  return { account, args: containers[0].args.slice(1) };
}

/** `spawn` starts the command with the flags that it is given. */
export async function startRefresher(spawn, args) {
  const program = spawn([...args, '--health-listen=127.0.0.1:0']);
  const { healthPort } = await until(
    () => `refresh-mounts to start: ${program.stderr}`,
    () => program.lines.find(({ msg }) => msg === 'started'),
  );
  const get = (path) => fetch(`http://127.0.0.1:${healthPort}${path}`);
  return {
    program,
    get,
    ready: () =>
      until(
        () => `its watches: ${program.stdout}`,
        async () => (await get('/readyz')).ok,
      ),
    async metric(name) {
      const lines = (await (await get('/metrics')).text()).split('\n');
      return Number(lines.find((line) => line.startsWith(`certferry_refresh_mounts_${name} `)).split(' ')[1]);
    },
  };
}

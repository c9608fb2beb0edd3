import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RESTRICTED, clusterNamespace, nodeContainer, shellContainer } from '../support/cluster.ts';
import { toData } from '../support/kube.ts';
import { exampleManifest, installInjector } from '../support/pod-injector.ts';
import { freePort, launch, until } from '../support/processes.ts';
import { ca, headline, median, newFields } from './rig.ts';
import { ms } from './speed.ts';

const MOUNTERS = 9;
const WATCH_MOUNT =
  'while :; do now=$(readlink /secret/..data); [ "$now" = "$last" ] || date +%s; last=$now; sleep 0.5; done';

/** The pods and this process must share a clock, as they do with kind. */
export async function pod({ quick }) {
  const cluster = await clusterNamespace();
  const port = await freePort();
  // Writes go through this, so that the start of kubectl is not part of the delay.
  const proxy = launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', `--port=${port}`]);
  async function write(name) {
    const fields = newFields();
    const request = {
      method: 'PUT',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ metadata: { name }, data: toData(fields) }),
    };
    const at = Date.now();
    await (await fetch(`http://127.0.0.1:${port}/api/v1/namespaces/${cluster.name}/secrets/${name}`, request)).text();
    return { at, serial: new X509Certificate(fields['tls.crt']).serialNumber };
  }
  async function startPod(name, container, volumes) {
    const containers = [{ name: 'app', ...container, imagePullPolicy: 'IfNotPresent', securityContext: RESTRICTED }];
    await cluster.apply({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name, labels: { app: name } },
      spec: { containers, volumes },
    });
    return cluster.follow((await cluster.ready(`app=${name}`))[0], 'app');
  }

  /** The median time from a write of NAME-tls until the nginx of NAME serves it. */
  async function timeRotations(name) {
    const [nginx] = await cluster.ready(`app=${name}`);
    const client = await startPod(
      `${name}-client`,
      nodeContainer('client.mjs', { TARGET: nginx.status.podIP, CA: ca.cert }),
    );
    const times = [];
    while (times.length < (quick ? 7 : 31)) {
      // The kubelet works in rounds of a second, so each write falls on another point of one.
      await sleep(1500 + Math.random() * 1000);
      const { at, serial } = await write(`${name}-tls`);
      times.push((await until('nginx', () => client.lines.find((line) => line.serial === serial))).at - at);
    }
    await cluster.kubectl(['delete', 'pod', `${name}-client`, '--now']);
    return median(times);
  }

  const cleanups = [];
  try {
    for (const name of ['role-tls', 'web-tls']) await cluster.putSecret(name, newFields());
    await cluster.installExample('role', { certferry: { settings: { source: 'secret://role-tls' } } });
    const withRole = await timeRotations('role');

    const stage = { after: (cleanup) => cleanups.push(cleanup) };
    await installInjector({ stage, cluster }, '--set=refreshMounts=true');
    await cluster.apply(exampleManifest());
    const quickStart = await timeRotations('web');

    // The kubelet syncs each pod about once a minute, so the writes are spread over that minute.
    const mounted = await Promise.all(
      Array.from({ length: quick ? 3 : MOUNTERS }, async (_, index) => {
        const name = `mounted-${index}`;
        await cluster.putSecret(name, newFields());
        const container = { ...shellContainer(WATCH_MOUNT), volumeMounts: [{ name: 'secret', mountPath: '/secret' }] };
        const log = await startPod(name, container, [{ name: 'secret', secret: { secretName: name } }]);
        await sleep(5000 + index * 8000);
        const { at } = await write(name);
        return (await until('the kubelet', () => log.lines[1], { timeout: 200_000 })) * 1000 - at;
      }),
    );
    const plain = median(mounted);
    const figures = (ours) =>
      `${ms(ours)}, mounted Secret ${(plain / 1000).toFixed(0)} s: ${(plain / ours).toFixed(0)}x sooner`;
    headline('write to nginx serving, in a pod with a Role, median', figures(withRole), {
      met: plain / withRole >= 300,
      target: 'at least 300x',
    });
    headline('  with no Role and refreshMounts, as in the quick start', figures(quickStart), {
      met: quickStart < 1000 && plain / quickStart >= 30,
      target: 'under 1 s, and at least 30x',
    });
  } finally {
    for (const cleanup of cleanups) await cleanup();
    await Promise.all([proxy.stop(), cluster.remove()]);
  }
}

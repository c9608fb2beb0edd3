import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RESTRICTED, clusterNamespace, nodeContainer, shellContainer } from '../support/cluster.ts';
import { toData } from '../support/kube.ts';
import { freePort, launch, until } from '../support/processes.ts';
import { ca, headline, median, newFields, report } from './rig.ts';
import { ms } from './speed.ts';

const MOUNTERS = 9;
const WATCH_MOUNT =
  'while :; do now=$(readlink /secret/..data); [ "$now" = "$last" ] || date +%s; last=$now; sleep 0.5; done';

/** The pods and this process must share a clock, as they do with kind. */
export async function pod() {
  if (!process.env.TEST_KUBECONFIG)
    return report('write to nginx serving, in a pod', 'skipped: TEST_KUBECONFIG is not set');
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

  try {
    await cluster.putSecret('web-tls', newFields());
    await cluster.installExample('web');
    const [web] = await cluster.ready('app=web');
    const client = await startPod('client', nodeContainer('client.mjs', { TARGET: web.status.podIP, CA: ca.cert }));
    const ours = [];
    while (ours.length < 31) {
      await sleep(1500);
      const { at, serial } = await write('web-tls');
      ours.push((await until('nginx', () => client.lines.find((line) => line.serial === serial))).at - at);
    }

    // The kubelet syncs each pod about once a minute, so the writes are spread over that minute.
    const mounted = await Promise.all(
      Array.from({ length: MOUNTERS }, async (_, index) => {
        const name = `mounted-${index}`;
        await cluster.putSecret(name, newFields());
        const container = { ...shellContainer(WATCH_MOUNT), volumeMounts: [{ name: 'secret', mountPath: '/secret' }] };
        const log = await startPod(name, container, [{ name: 'secret', secret: { secretName: name } }]);
        await sleep(5000 + index * 8000);
        const { at } = await write(name);
        return (await until('the kubelet', () => log.lines[1], { timeout: 200_000 })) * 1000 - at;
      }),
    );
    const ratio = median(mounted) / median(ours);
    const figures = `${ms(median(ours))}, mounted Secret ${(median(mounted) / 1000).toFixed(0)} s: ${ratio.toFixed(0)}x sooner`;
    headline('write to nginx serving, in a pod, median', figures, { met: ratio >= 300, target: 'at least 300x' });
  } finally {
    await Promise.all([proxy.stop(), cluster.remove()]);
  }
}

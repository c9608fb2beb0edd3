// `fleet` through a real kubelet's port-forward, against the API server's pod proxy.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PROGRAM } from '../../support/build.ts';
import { RESTRICTED, clusterNamespace, required } from '../../support/cluster.ts';
import { NODE } from '../../support/image.ts';
import { writeKubeconfig } from '../../support/kube.ts';
import { freePort, launch, output, until } from '../../support/processes.ts';
import { startRelay } from '../fleet/relay.ts';
import { atMost, median, newFields, now, report } from '../rig.ts';

const PODS = 200;
const TIMEOUT = 5000;
const seconds = (time) => `${(time / 1000).toFixed(2)} s`;

const podNamed = (name) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { app: 'web' } },
  spec: {
    terminationGracePeriodSeconds: 0,
    containers: [
      {
        name: 'certferry',
        image: required('TEST_IMAGE'),
        imagePullPolicy: 'IfNotPresent',
        securityContext: RESTRICTED,
        args: ['run', '--source=file:///source', '--dir=/volume/certs'],
        readinessProbe: { httpGet: { path: '/readyz', port: 9753 }, periodSeconds: 1 },
        volumeMounts: ['source', 'volume'].map((volume) => ({ name: volume, mountPath: `/${volume}` })),
      },
    ],
    volumes: [
      { name: 'source', secret: { secretName: 'web-tls' } },
      { name: 'volume', emptyDir: {} },
    ],
  },
});

export default async function fleetForward({ quick }) {
  const title = `fleet over ${PODS} pods by port-forward, against the proxy`;
  const [cluster, port] = [await clusterNamespace(), await freePort()];
  const folder = fs.mkdtempSync(join(tmpdir(), 'certferry-bench-'));
  const proxy = launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', `--port=${port}`]);
  let relay;
  try {
    await cluster.putSecret('web-tls', newFields());
    await until('the service account', () => cluster.get('serviceaccount', 'default'));
    await cluster.apply({ apiVersion: 'v1', kind: 'List', items: ['a', 'b', 'c', 'd'].map(podNamed) });
    const real = await cluster.ready('app=web', 4);
    const items = Array.from({ length: PODS }, (_, index) => {
      const pod = real[index % real.length];
      return { ...pod, metadata: { ...pod.metadata, uid: String(index) } };
    });
    relay = await startRelay(port, items);
    const KUBECONFIG = writeKubeconfig(join(folder, 'kubeconfig'), {
      server: relay.url,
      ca: '',
      namespace: cluster.name,
    });
    async function timed(does) {
      relay.firewall = does;
      const started = now();
      // Without --wait, since a sidecar that answers for fifty pods would hold back their refreshes.
      const table = await output(NODE, [PROGRAM, 'fleet'], { env: { KUBECONFIG } });
      if (!new RegExp(` ${PODS} +${PODS} `).test(table)) throw new Error(table);
      return now() - started;
    }

    const times = { pass: [], refuse: [] };
    for (let round = 0; round < (quick ? 1 : 3); round++)
      for (const does of Object.keys(times)) times[does].push(await timed(does));
    const [proxied, forwarded] = [median(times.pass), median(times.refuse)];
    const ratio = forwarded / proxied;
    report(title, `${seconds(forwarded)} against ${seconds(proxied)}: ${ratio.toFixed(1)}x`, atMost(ratio, 5));
    const cost = (await timed('drop')) - forwarded;
    report('  finding out that a firewall drops the proxy', seconds(cost), {
      met: cost < 2 * TIMEOUT,
      target: 'one timeout of 5 s',
    });
  } finally {
    relay?.close();
    await Promise.all([proxy.stop(), cluster.remove()]);
    fs.rmSync(folder, { recursive: true });
  }
}

// `fleet` through a real kubelet's port-forward, against the API server's pod proxy. A small node cannot hold 200
// sidecars, so a relay in front of `kubectl proxy` lists four real pods fifty times each. It also plays the firewall.
import { once } from 'node:events';
import fs from 'node:fs';
import { Agent, createServer, request } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { PROGRAM } from '../../support/build.ts';
import { RESTRICTED, clusterNamespace, required } from '../../support/cluster.ts';
import { NODE } from '../../support/image.ts';
import { writeKubeconfig } from '../../support/kube.ts';
import { freePort, launch, output, until } from '../../support/processes.ts';
import { reply } from '../../support/proxy.ts';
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

function startRelay(port, items, firewall) {
  const agent = new Agent({ keepAlive: true });
  const relay = createServer(({ url, method, headers }, response) => {
    if (!url.includes('/proxy/')) return reply(response, 200, { items });
    if (firewall.does === 'drop') return;
    if (firewall.does === 'refuse') return reply(response, 503);
    const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request({ host: '127.0.0.1', port, path: url, method, headers, agent }, pass).end();
  });
  return relay.on('upgrade', ({ url, headers }, client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    pipeline(client, upstream, client, () => {});
  });
}

export default async function fleetForward({ quick }) {
  const title = `fleet over ${PODS} pods by port-forward, against the proxy`;
  if (!process.env.TEST_KUBECONFIG) return report(title, 'skipped: TEST_KUBECONFIG is not set');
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
    const firewall = {};
    relay = startRelay(port, items, firewall);
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    const server = `http://127.0.0.1:${relay.address().port}`;
    const KUBECONFIG = writeKubeconfig(join(folder, 'kubeconfig'), { server, ca: '', namespace: cluster.name });
    async function timed(does) {
      firewall.does = does;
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
    relay?.close().closeAllConnections();
    await Promise.all([proxy.stop(), cluster.remove()]);
    fs.rmSync(folder, { recursive: true });
  }
}

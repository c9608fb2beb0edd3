// `scan` against a loop of `kubectl port-forward` and `openssl s_client`. A small node cannot hold 200 pods, so a relay
// in front of `kubectl proxy` lists four real ones fifty times each. Every handshake goes through the real kubelet.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { PROGRAM } from '../../support/build.ts';
import { clusterNamespace } from '../../support/cluster.ts';
import { NODE } from '../../support/image.ts';
import { writeKubeconfig } from '../../support/kube.ts';
import { deployment, nginx } from '../../support/plain-workloads.ts';
import { freePort, launch, output } from '../../support/processes.ts';
import { reply } from '../../support/proxy.ts';
import { headline, median, newFields, now, report } from '../rig.ts';

const PODS = 200;

/** It sleeps for nothing: it reads the port from kubectl's first line. */
const LOOP = `for pod; do
  coproc kubectl port-forward "$pod" :8443
  forwarder=$COPROC_PID
  read -r _ _ address _ <&"\${COPROC[0]}"
  openssl s_client -connect "$address" </dev/null 2>/dev/null | grep -c 'BEGIN CERTIFICATE'
  kill $forwarder; wait $forwarder
done; true`;

function startRelay(port, items) {
  const relay = createServer(({ url, headers }, response) => {
    if (url.includes('/pods?')) return reply(response, 200, { items });
    const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request({ host: '127.0.0.1', port, path: url, headers }, pass).end();
  });
  return relay.on('upgrade', ({ url, headers }, client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    pipeline(client, upstream, client, () => {});
  });
}

async function timed(command, args, env) {
  const started = now();
  const stdout = await output(command, args, { env: { PATH: process.env.PATH, ...env } });
  return { seconds: (now() - started) / 1000, stdout };
}

export default async function scanForward({ quick, path, file }) {
  const title = `scan over ${PODS} pods that serve a certificate`;
  if (!process.env.TEST_KUBECONFIG) return report(title, 'skipped: TEST_KUBECONFIG is not set');
  const [cluster, port] = [await clusterNamespace(), await freePort()];
  const proxy = launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', `--port=${port}`]);
  let relay;
  try {
    await cluster.putSecret('web-tls', newFields());
    await cluster.apply(deployment('web', 'web-tls', nginx(), { replicas: 4 }));
    const real = await cluster.ready('app=web', 4);
    const items = Array.from({ length: PODS }, (_, index) => real[index % real.length]);
    relay = startRelay(port, items);
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    const server = `http://127.0.0.1:${relay.address().port}`;
    const KUBECONFIG = writeKubeconfig(path('kubeconfig'), { server, ca: '', namespace: cluster.name });

    const scans = [];
    while (scans.length < (quick ? 1 : 3)) scans.push(await timed(NODE, [PROGRAM, 'scan', '--json'], { KUBECONFIG }));
    const served = JSON.parse(scans[0].stdout).workloads.flatMap(({ pods }) => pods.filter(({ serves }) => serves));
    const config = JSON.parse(await cluster.kubectl(['config', 'view', '--minify', '--flatten', '-o', 'json']));
    config.contexts[0].context.namespace = cluster.name;
    const names = items.map(({ metadata }) => metadata.name);
    const loop = await timed('bash', ['-c', LOOP, 'bash', ...names], {
      KUBECONFIG: file(JSON.stringify(config)),
      HOME: path('home'),
    });
    if (served.length !== PODS || loop.stdout !== '1\n'.repeat(PODS)) throw new Error('a handshake failed');

    const seconds = median(scans.map((run) => run.seconds));
    const ratio = loop.seconds / seconds;
    const figure = `${seconds.toFixed(2)} s, a loop of kubectl and openssl ${loop.seconds.toFixed(1)} s: ${ratio.toFixed(1)}x sooner`;
    headline(title, figure, { met: ratio >= 10, target: 'at least 10x' });
  } finally {
    relay?.close().closeAllConnections();
    await Promise.all([proxy.stop(), cluster.remove()]);
  }
}

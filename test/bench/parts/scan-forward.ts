// `scan` against a loop of `kubectl port-forward` and `openssl s_client`. Every handshake goes through the real kubelet.
import { PROGRAM } from '../../support/build.ts';
import { clusterNamespace } from '../../support/cluster.ts';
import { NODE } from '../../support/image.ts';
import { writeKubeconfig } from '../../support/kube.ts';
import { deployment, nginx } from '../../support/plain-workloads.ts';
import { freePort, launch, output } from '../../support/processes.ts';
import { startRelay } from '../fleet/relay.ts';
import { headline, median, newFields, now } from '../rig.ts';

const PODS = 200;

/** It sleeps for nothing: it reads the port from kubectl's first line. */
const LOOP = `for pod; do
  coproc kubectl port-forward "$pod" :8443
  forwarder=$COPROC_PID
  read -r _ _ address _ <&"\${COPROC[0]}"
  openssl s_client -connect "$address" </dev/null 2>/dev/null | grep -c 'BEGIN CERTIFICATE'
  kill $forwarder; wait $forwarder
done; true`;

async function timed(command, args, env) {
  const started = now();
  const stdout = await output(command, args, { env: { PATH: process.env.PATH, ...env } });
  return { seconds: (now() - started) / 1000, stdout };
}

export default async function scanForward({ quick, path, file }) {
  const title = `scan over ${PODS} pods that serve a certificate`;
  const [cluster, port] = [await clusterNamespace(), await freePort()];
  const proxy = launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', `--port=${port}`]);
  let relay;
  try {
    await cluster.putSecret('web-tls', newFields());
    await cluster.apply(deployment('web', 'web-tls', nginx(), { replicas: 4 }));
    const real = await cluster.ready('app=web', 4);
    const items = Array.from({ length: PODS }, (_, index) => real[index % real.length]);
    relay = await startRelay(port, items);
    const KUBECONFIG = writeKubeconfig(path('kubeconfig'), { server: relay.url, ca: '', namespace: cluster.name });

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
    relay?.close();
    await Promise.all([proxy.stop(), cluster.remove()]);
  }
}

// Every pod has a sidecar and a Secret. One in a hundred has the Secret that is asked about, and a real sidecar answers for it.
import fs from 'node:fs';
import { join } from 'node:path';
import { startApiServer } from '../../support/api-server.ts';
import { PROGRAM } from '../../support/build.ts';
import { NODE, NODE_FLAGS } from '../../support/image.ts';
import { newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { launch, until } from '../../support/processes.ts';
import { newFields, settle } from '../rig.ts';
import { markRunning, summaryOf, timeClient } from './clients.ts';

const [podIp, count, rounds] = process.argv.slice(2);
const root = fs.mkdtempSync('/dev/shm/certferry-bench-');
const api = await startApiServer();
const namespace = await newNamespace(api.cluster);
const KUBECONFIG = writeKubeconfig(join(root, 'kubeconfig'), { ...api.cluster, namespace: namespace.name });
await Promise.all([namespace.account([]), namespace.putSecret('web-tls', newFields())]);
const settings = {
  CERTFERRY_SOURCE: 'secret://web-tls',
  CERTFERRY_DIR: join(root, 'volume'),
  CERTFERRY_LISTEN: `${podIp}:9753`,
};
const sidecar = launch(NODE, [...NODE_FLAGS, PROGRAM, 'run'], { env: { ...settings, KUBECONFIG } });

async function addPod(index) {
  const [name, isUser] = [`web-${index}`, index % 100 === 0];
  const container = (own, env) => ({
    name: own,
    image: `example.com/${own}:1.0`,
    env: [...['ONE', 'TWO', 'THREE'].map((variable) => ({ name: variable, value: name })), env],
    resources: { requests: { cpu: '10m', memory: '64Mi' }, limits: { memory: '128Mi' } },
    volumeMounts: [{ name: 'certs', mountPath: '/var/run/certferry' }],
  });
  const source = { name: 'CERTFERRY_SOURCE', value: `secret://${isUser ? 'web-tls' : name}` };
  const startupProbe = { httpGet: { path: '/readyz', port: 9753 } };
  const spec = {
    serviceAccountName: 'web',
    nodeName: 'none',
    initContainers: [{ ...container('certferry', source), restartPolicy: 'Always', startupProbe }],
    containers: [container('app', { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } })],
    volumes: [{ name: 'certs', emptyDir: {} }],
  };
  await namespace.call('POST', `${namespace.core}/pods`, { metadata: { name }, spec });
  // The others stay pending, which halves the time that it takes to make them.
  if (isUser) await markRunning(namespace, name, podIp);
}

const timed = (...args) => timeClient(args, { KUBECONFIG });

try {
  await until('readiness', async () => (await fetch(`http://${podIp}:9753/readyz`)).ok);
  const queue = Array(Number(count)).keys();
  const work = async () => {
    for (const index of queue) await addPod(index);
  };
  // Soon after a swap, fleet lists the pods twice.
  await Promise.all([settle(), ...Array.from({ length: 16 }, work)]);
  fs.writeFileSync(join(root, 'cluster'), JSON.stringify(api.cluster));
  const runs = { own: [], bare: [] };
  for (let round = 0; round < Number(rounds); round++) {
    runs.own.push(await timed(PROGRAM, 'fleet', '-A', '--uses', 'secret://web-tls', '--full'));
    runs.bare.push(await timed(join(import.meta.dirname, 'bare-list.mjs'), join(root, 'cluster')));
  }
  if (runs.own[0].stdout.match(/ taken /g).length !== count / 100) throw new Error(runs.own[0].stdout);
  console.log(JSON.stringify({ own: summaryOf(runs.own), bare: summaryOf(runs.bare) }));
} finally {
  await Promise.all([api.stop(), sidecar.stop('SIGKILL')]);
  fs.rmSync(root, { recursive: true });
}

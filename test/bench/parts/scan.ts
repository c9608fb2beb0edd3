// `scan` over many pods of which few have a certificate. Each has a password. No node runs them, so no handshake is made.
import { join } from 'node:path';
import { startApiServer } from '../../support/api-server.ts';
import { PROGRAM } from '../../support/build.ts';
import { newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { timeClient } from '../fleet/clients.ts';
import { mib } from '../footprint.ts';
import { atMost, headline, median, newFields, report } from '../rig.ts';

const FOLDER = join(import.meta.dirname, '../fleet');
const REPLICAS = 10;

async function addPod(namespace, index) {
  const workload = `web-${Math.floor(index / REPLICAS)}`;
  const hasCertificate = index < 100;
  const password = { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } };
  const container = {
    name: 'app',
    image: 'example.com/app:1.0',
    env: [...['ONE', 'TWO', 'THREE'].map((name) => ({ name, value: workload })), password],
    resources: { requests: { cpu: '10m', memory: '64Mi' }, limits: { memory: '128Mi' } },
    volumeMounts: [{ name: 'files', mountPath: '/files' }],
  };
  const volumes = [{ name: 'files', ...(hasCertificate ? { secret: { secretName: workload } } : { emptyDir: {} }) }];
  const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${workload}-1`, uid: workload, controller: true };
  const metadata = { name: `pod-${index}`, labels: { 'pod-template-hash': '1' }, ownerReferences: [owner] };
  const spec = { serviceAccountName: 'web', nodeName: 'none', containers: [container], volumes };
  await namespace.call('POST', `${namespace.core}/pods`, { metadata, spec });
  if (hasCertificate && index % REPLICAS === 0) await namespace.putSecret(workload, newFields());
}

export default async function scan({ quick, path, file }) {
  const [count, rounds] = quick ? [2000, 1] : [10_000, 3];
  const api = await startApiServer();
  try {
    const namespace = await newNamespace(api.cluster);
    await Promise.all([namespace.account([]), namespace.putSecret('db', { password: 'of the benchmark' })]);
    const queue = Array(count).keys();
    const work = async () => {
      for (const index of queue) await addPod(namespace, index);
    };
    await Promise.all(Array.from({ length: 16 }, work));

    const KUBECONFIG = writeKubeconfig(path('kubeconfig'), api.cluster);
    const timed = (...args) => timeClient(args, { KUBECONFIG });
    const [own, bare] = [[], []];
    for (let round = 0; round < rounds; round++) {
      own.push(await timed(PROGRAM, 'scan', '-A'));
      bare.push(await timed(join(FOLDER, 'bare-list.mjs'), file(JSON.stringify(api.cluster))));
    }
    if (!own[0].stdout.includes(` ${100 / REPLICAS} unknown`)) throw new Error(own[0].stdout);

    const [ours, theirs] = [own, bare].map((runs) => median(runs.map(({ time }) => time)) / 1000);
    headline(
      `scan over ${count.toLocaleString('en')} pods, of which 100 mount a certificate`,
      `${ours.toFixed(2)} s, a bare paged list ${theirs.toFixed(2)} s: ${(ours / theirs).toFixed(2)}x`,
      atMost(ours / theirs, 2),
    );
    const peak = Math.max(...own.map((run) => run.peak));
    report('its peak resident memory', mib(peak), { met: peak < 300, target: 'under 300 MiB' });
  } finally {
    await api.stop();
  }
}

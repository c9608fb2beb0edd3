// `fleet -A` over thousands of pod objects, which four real sidecars answer for through a real API server's pod proxy.
import fs from 'node:fs';
import { join } from 'node:path';
import { startApiServer } from '../../support/api-server.ts';
import { PROGRAM } from '../../support/build.ts';
import { mount } from '../../support/folders.ts';
import { NODE, NODE_FLAGS } from '../../support/image.ts';
import { newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { launch, until } from '../../support/processes.ts';
import { newFields, settle } from '../rig.ts';
import { markRunning, summaryOf, timeClient } from './clients.ts';

const [podIp, size] = process.argv.slice(2);
const root = fs.mkdtempSync('/dev/shm/certferry-bench-');
const api = await startApiServer();
const [sidecars, paths] = [[], []];

async function startSidecar(index) {
  const [source, dir] = [`source-${index}`, `volume-${index}`].map((name) => join(root, name));
  mount(source, newFields());
  const env = { CERTFERRY_SOURCE: `file://${source}`, CERTFERRY_DIR: dir, CERTFERRY_LISTEN: `${podIp}:0` };
  const sidecar = launch(NODE, [...NODE_FLAGS, PROGRAM, 'run'], { env });
  const { port } = await until(
    () => `a sidecar: ${sidecar.stderr}`,
    () => sidecar.lines.find(({ msg }) => msg === 'started'),
  );
  await until('readiness', async () => (await fetch(`http://${podIp}:${port}/readyz`)).ok);
  return Object.assign(sidecar, { port });
}

/** With the parts that make a real pod's object large, since listing them is part of the cost. */
async function addPod({ call, core }, name, port) {
  const container = (own) => ({
    name: own,
    image: `example.com/${own}:1.0`,
    env: ['ONE', 'TWO', 'THREE', 'FOUR'].map((variable) => ({ name: variable, value: name })),
    resources: { requests: { cpu: '10m', memory: '64Mi' }, limits: { memory: '128Mi' } },
    volumeMounts: [{ name: 'certs', mountPath: '/var/run/certferry' }],
  });
  const sidecar = {
    ...container('certferry'),
    restartPolicy: 'Always',
    ports: [{ name: 'certferry', containerPort: port }],
    startupProbe: { httpGet: { path: '/readyz', port } },
  };
  const volumes = [{ name: 'certs', emptyDir: {} }];
  const spec = {
    serviceAccountName: 'web',
    nodeName: 'none',
    initContainers: [sidecar],
    containers: [container('app')],
    volumes,
  };
  await call('POST', `${core}/pods`, { metadata: { name, labels: { app: 'web' } }, spec });
  await markRunning({ call, core }, name, podIp);
  paths.push(`${core}/pods/${name}:${port}/proxy/status`);
}

/** Adds namespaces of 500 pods until there are that many. */
async function growTo(count) {
  while (paths.length < count) {
    const namespace = await newNamespace(api.cluster);
    await namespace.account([]);
    const queue = Array(500).keys();
    const work = async () => {
      for (const index of queue) await addPod(namespace, `web-${index}`, sidecars[index % sidecars.length].port);
    };
    await Promise.all(Array.from({ length: 16 }, work));
  }
}

/** Without --wait, since a sidecar that answers for hundreds of pods would hold back their refreshes. */
async function fleet() {
  const KUBECONFIG = writeKubeconfig(join(root, 'kubeconfig'), api.cluster);
  const run = await timeClient([PROGRAM, 'fleet', '-A'], { KUBECONFIG });
  if (!new RegExp(`test +${paths.length} +${paths.length} `).test(run.stdout)) throw new Error(run.stdout.slice(-2000));
  return run;
}

function bareClient() {
  fs.writeFileSync(join(root, 'paths'), JSON.stringify({ ...api.cluster, paths }));
  return timeClient([join(import.meta.dirname, 'bare-client.mjs'), join(root, 'paths')], {});
}

/** The clients take turns. */
async function measure(count, ...clients) {
  await growTo(count);
  const runs = clients.map(() => []);
  for (let round = 0; round < 5; round++)
    for (const [index, client] of clients.entries()) runs[index].push(await client());
  return runs.map(summaryOf);
}

try {
  sidecars.push(...(await Promise.all([0, 1, 2, 3].map(startSidecar))));
  // Soon after a swap, fleet lists the pods twice. That would slow the smallest fleet alone, and flatter the growth.
  await Promise.all([settle(), growTo(1000)]);
  const [small, bare] = await measure(1000, fleet, bareClient);
  const [medium] = await measure(2000, fleet);
  const [large] = size === 'quick' ? [] : await measure(10_000, fleet);
  console.log(JSON.stringify({ small, bare, medium, large }));
} finally {
  await Promise.all([api.stop(), ...sidecars.map((sidecar) => sidecar.stop('SIGKILL'))]);
  fs.rmSync(root, { recursive: true });
}

import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { nodeContainer, required, shellContainer } from '../support/cluster.ts';
import { byPod } from '../support/fleet-scene.ts';
import { podScene } from '../support/pod-scene.ts';
import { freePort } from '../support/processes.ts';

const TOLD = { process: 'peer', verifyAddress: '127.0.0.1:8443' };

const idle = () => shellContainer('exec sleep 1000');

/** Each pod's reason code, by the name of its workload. */
async function codesOf(run) {
  const codes = byPod(JSON.parse((await run).stdout), 'reasonCode');
  return Object.fromEntries(Object.entries(codes).map(([pod, code]) => [pod.split('-')[0], code]));
}

it('passes a healthy pod, and names a pod that is broken in each way with its reason', async () => {
  const { cluster, fleet } = await podScene();
  const ca = newCa();
  const putLeaf = (secret, options) => cluster.putSecret(secret, tlsFields(issue({ issuer: ca, ...options }), ca));
  await Promise.all(['shared', 'deleted', 'expired'].map((secret) => putLeaf(secret)));
  const workloads = {
    healthy: { container: nodeContainer('peer.mjs'), tls: TOLD },
    misspelt: { tls: { process: 'slep' } },
    stranger: { user: 1234, container: nodeContainer('peer.mjs'), tls: { process: 'peer' } },
    crashing: { container: shellContainer('exit 1') },
    deleted: { tls: { source: 'secret://deleted' } },
    expired: { tls: { source: 'secret://expired' } },
    forbidden: {},
    misconfigured: {},
  };
  for (const [name, { tls, ...values }] of Object.entries(workloads)) {
    const certferry = { bundles: { tls: { source: 'secret://shared', ...tls } } };
    await cluster.installWorkload(name, { container: idle(), ...values, certferry });
  }
  await cluster.ready('group=test,app!=crashing', 7);
  const soFarHealthy = 'app in (healthy, deleted, expired, forbidden, misconfigured)';
  expect(await fleet('-l', soFarHealthy, '--wait', '--timeout', '1m')).toMatchObject({ code: 0 });

  await putLeaf('expired', { to: Date.now() + 15_000 });
  const bindings = (await cluster.get('rolebindings')).items.map(({ metadata }) => metadata.name);
  await cluster.kubectl([
    'delete',
    'secret/deleted',
    `rolebinding/${bindings.find((name) => name.includes('forbidden'))}`,
  ]);
  const config = await cluster.get('configmap', 'misconfigured-certferry');
  const [key] = Object.keys(config.data);
  await cluster.apply({ ...config, data: { [key]: config.data[key].replace('source', 'sauce') } });
  // An open watch outlives the right to it, so it takes a new read to find that the right is gone.
  await fleet('-l', 'app=forbidden', '--refresh');
  await expect
    .poll(() => codesOf(fleet('--json')))
    .toEqual({
      healthy: null,
      misspelt: 'ProcessNotFound',
      stranger: 'SignalForbidden',
      crashing: 'ContainerNotRunning',
      deleted: 'SourceMissing',
      expired: 'LeafExpired',
      forbidden: 'SourceForbidden',
      misconfigured: 'ConfigRefused',
    });
  const { code, stdout, stderr } = await fleet('--wait', '--timeout', '2s');
  expect([code, stderr]).toEqual([1, expect.stringContaining('7 of 8 pods are behind: crashing-')]);
  expect(stdout).toMatch(/misspelt\S+ +behind .*ProcessNotFound: .*slep/);
});

it('does not count a restart that certferry asked for as a crash', async () => {
  const { cluster, fleet } = await podScene();
  await cluster.putSecret('db', { password: '1' });
  const settings = { source: 'secret://db', process: 'sleep', signal: 'SIGTERM', splay: '0s' };
  await cluster.installWorkload('app', { container: idle(), certferry: { settings } });
  await cluster.ready('app=app');
  expect(await fleet('--wait', '--timeout', '1m')).toMatchObject({ code: 0 });

  await cluster.putSecret('db', { password: '2' });
  const appState = async () => (await cluster.pods('app=app'))[0].status.containerStatuses[0];
  await expect.poll(appState).toMatchObject({ ready: true, lastState: { terminated: { exitCode: 143 } } });
  const seen = [];
  await expect.poll(async () => seen[seen.push((await codesOf(fleet('--json'))).app) - 1]).toBe(null);
  expect(seen).not.toContain('ContainerCrashed');
});

it('does not let one hostNetwork pod answer for another', async () => {
  const { cluster, fleet } = await podScene();
  await cluster.kubectl(['label', 'namespace', cluster.name, 'pod-security.kubernetes.io/enforce-']);
  await cluster.putConfigMap('source', { a: '1' });
  const settings = { SOURCE: 'file:///source', DIR: '/volume/certs', LISTEN: `:${await freePort()}` };
  const sidecar = {
    name: 'certferry',
    image: required('TEST_IMAGE'),
    imagePullPolicy: 'IfNotPresent',
    env: [
      ...Object.entries(settings).map(([name, value]) => ({ name: `CERTFERRY_${name}`, value })),
      { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ],
    volumeMounts: ['source', 'volume'].map((name) => ({ name, mountPath: `/${name}` })),
  };
  const volumes = [
    { name: 'source', configMap: { name: 'source' } },
    { name: 'volume', emptyDir: {} },
  ];
  const add = (name, placement) =>
    cluster.apply({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name },
      spec: { hostNetwork: true, containers: [sidecar], volumes, ...placement },
    });
  await add('first');
  // This volume is written by hand, so nothing in it shows that the kubelet has updated it.
  expect(await fleet('--wait', '--timeout', '2m', '--allow-unverified')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^first +unverified [^]*warning: first: MountUnconfirmed/m),
  });
  await add('second', { nodeName: (await cluster.get('pod', 'first')).spec.nodeName });
  await expect.poll(() => codesOf(fleet('--json'))).toEqual({ first: null, second: 'WrongPodAnswered' });
});

it('names the one pod that ignores its reload, and passes once it has reloaded', async () => {
  const { cluster, file, fleet } = await podScene();
  const ca = newCa();
  await cluster.putSecret('web-tls', tlsFields(issue({ issuer: ca }), ca));
  for (const name of ['a', 'b', 'deaf']) {
    const container = nodeContainer('peer.mjs', name === 'deaf' ? { DEAF: '1' } : {});
    await cluster.installWorkload(name, {
      container,
      certferry: { bundles: { tls: { source: 'secret://web-tls', ...TOLD } } },
    });
  }
  await cluster.ready('group=test', 3);
  const wait = (...args) => fleet('-l', 'group=test', '--wait', ...args);
  expect(await wait()).toMatchObject({ code: 0 });

  const leaf = issue({ issuer: ca });
  await cluster.putSecret('web-tls', tlsFields(leaf, ca));
  const serves = ['--serves', file('leaf.crt', leaf.cert)];
  expect(await fleet('-l', 'app in (a, b)', '--wait', ...serves)).toMatchObject({ code: 0 });
  const [deaf] = await cluster.pods('app=deaf');
  const { code, stdout, stderr } = await wait(...serves, '--timeout', '5s');
  expect([code, stderr.trim().split('\n').at(-1)]).toEqual([
    1,
    `certferry: 1 of 3 pods are behind: ${deaf.metadata.name}`,
  ]);
  expect(stdout).toMatch(/deaf\S+ +behind +notified .* the container "app": .*:8443 .* presents another certificate/);

  await cluster.exec(deaf, 'app', '/nodejs/bin/node', '-e', "fs.writeFileSync('/tmp/listen', '')");
  expect(await wait(...serves)).toMatchObject({ code: 0 });
});

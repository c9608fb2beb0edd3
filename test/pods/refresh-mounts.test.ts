import { expect, it } from 'vitest';
import { issue, tlsFields } from '../support/certs.ts';
import { RESTRICTED, restartsOf, shellContainer } from '../support/cluster.ts';
import { accessOf, plainPod, workloadOf } from '../support/injector.ts';
import { installInjector } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';
import { MOUNTS_VERSION } from '../support/refresh-mounts.ts';

const REFRESHERS = 'app.kubernetes.io/name=certferry-refresh-mounts';
// By itself, the kubelet syncs a pod a minute or more after it last did.
const HURRIED = { timeout: 25_000, interval: 250 };

it('delivers each change to pods with no Role, by one write each from two replicas, and beside fleet', async () => {
  const scene = await podScene();
  const { cluster, fleet, file } = scene;
  const { home } = await installInjector(scene, '--set=refreshMounts=true,replicas=1,shutdownDelaySeconds=0');
  await home.kubectl(['scale', 'deployment/certferry-refresh-mounts', '--replicas=2']);
  await cluster.putSecret('web-tls', tlsFields(issue()));
  const [{ volumeMounts }] = plainPod().spec.containers;
  const app = { name: 'app', ...shellContainer('exec sleep 1000'), imagePullPolicy: 'IfNotPresent' };
  const spec = {
    containers: [{ ...app, securityContext: RESTRICTED, volumeMounts }],
    terminationGracePeriodSeconds: 1,
  };
  const deployment = workloadOf('Deployment', plainPod({ 'certferry/volume': 'tls' }, spec));
  await cluster.apply({ ...deployment, spec: { ...deployment.spec, replicas: 2 } });
  const [pods, refreshers] = await Promise.all([cluster.ready('app=web', 2), home.ready(REFRESHERS, 2)]);
  expect([pods.map(accessOf), (await cluster.get('roles')).items.map(({ metadata }) => metadata.name)]).toEqual([
    ['mount', 'mount'],
    [`certferry.${home.name}-refresh-mounts`],
  ]);

  const delivered = () => Promise.all(pods.map((pod) => cluster.exec(pod, 'app', 'cat', '/etc/tls/tls.crt')));
  const annotations = async (name) => (await cluster.pods('app=web')).map(({ metadata }) => metadata.annotations[name]);
  async function writes() {
    const metrics = ({ metadata }) =>
      home.kubectl(['get', '--raw', `/api/v1/namespaces/${home.name}/pods/${metadata.name}:9754/proxy/metrics`]);
    const texts = await Promise.all(refreshers.map(metrics));
    return texts.reduce((total, text) => total + Number(/result="written"\} (\d+)/.exec(text)[1]), 0);
  }
  async function rotate() {
    const leaf = issue();
    await cluster.putSecret('web-tls', tlsFields(leaf));
    return leaf.cert;
  }

  const first = await rotate();
  await expect.poll(delivered, HURRIED).toEqual([first, first]);
  expect([await writes(), await annotations('certferry/refreshed-at')]).toEqual([2, [undefined, undefined]]);

  // The application is only `sleep`, so nothing can show that it uses the files.
  const second = await rotate();
  const gate = ['--wait', '--allow-unverified', '--timeout', '25s', '--serves', file('leaf.crt', second)];
  expect(await fleet('-l', 'app=web', ...gate)).toMatchObject({ code: 0 });
  expect(await delivered()).toEqual([second, second]);
  const { resourceVersion } = (await cluster.get('secret', 'web-tls')).metadata;
  await expect.poll(() => annotations(MOUNTS_VERSION)).toEqual([resourceVersion, resourceVersion]);
  const marksOfFleet = await annotations('certferry/refreshed-at');

  const third = await rotate();
  await expect.poll(delivered, HURRIED).toEqual([third, third]);
  expect([await writes(), await annotations('certferry/refreshed-at')]).toEqual([6, marksOfFleet]);
  expect(marksOfFleet).not.toContain(undefined);
  expect((await cluster.pods('app=web')).flatMap(restartsOf)).toEqual([0, 0, 0, 0]);
});

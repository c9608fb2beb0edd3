import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, required, restartsOf, shellContainer } from '../support/cluster.ts';
import { docBlock } from '../support/docs.ts';
import { podScene } from '../support/pod-scene.ts';

const CERTS = '/var/run/certferry/certs';
const source = 'secret://web-tls';

async function withSecret() {
  const place = await podScene();
  const ca = newCa();
  const leaf = issue({ issuer: ca });
  await place.cluster.putSecret('web-tls', tlsFields(leaf, ca));
  const renew = () => place.cluster.putSecret('web-tls', tlsFields(issue({ issuer: ca }), ca));
  return { ...place, leaf, renew };
}

it.each(['native', 'init'])(
  'completes a Job in %s mode, whose other user reads the key through fsGroup',
  async (mode) => {
    const { cluster, leaf } = await withSecret();
    const container = shellContainer(
      `stat -Lc '%u:%g %a' ${CERTS}/tls.key && cat ${CERTS}/tls.key && ! touch ${CERTS}/x 2>/dev/null`,
    );
    await cluster.installWorkload('job', {
      kind: 'Job',
      user: 4321,
      container,
      certferry: { mode, settings: { source } },
    });
    await expect.poll(async () => (await cluster.get('job', 'job')).status.succeeded).toBe(1);
    const [pod] = (await cluster.get('pods', '-l', 'app=job')).items;
    expect(await cluster.logs(pod, 'app')).toBe(`65532:65533 640\n${leaf.key}`);
    expect(pod.status.initContainerStatuses[0].state.terminated.exitCode).toBe(0);
  },
);

it('rotates with an init container and a plain sidecar, and sends no signal for the first files', async () => {
  const { cluster, file, fleet } = await withSecret();
  await cluster.installExample('web', { certferry: { mode: 'classic' } });
  const [web] = await cluster.ready('app=web');
  const leaf = issue();
  await cluster.putSecret('web-tls', tlsFields(leaf));
  expect(await fleet('-l', 'app=web', '--wait', '--serves', file('leaf', leaf.cert))).toMatchObject({ code: 0 });
  expect((await cluster.logs(web, 'certferry')).match(/"msg":"(wrote|notified)/g).slice(0, 2)).toEqual([
    '"msg":"wrote',
    '"msg":"notified',
  ]);
});

it("works from the docs' values for a chart that cannot be edited, and a subPath mount never updates", async () => {
  const { cluster, leaf } = await withSecret();
  await cluster.installExample('web', { replicas: 0 });
  const values = parse(
    docBlock('tasks/use-the-library-chart.md', 'In a chart that you cannot edit').replace(
      'certferry:0.4.0',
      required('TEST_IMAGE'),
    ),
  );
  const volumeMounts = [
    ...values.extraVolumeMounts,
    { name: 'certferry', subPath: 'certs/tls.crt', mountPath: '/tmp/pinned.crt' },
  ];
  const app = {
    name: 'app',
    ...shellContainer('sleep 1000'),
    imagePullPolicy: 'IfNotPresent',
    securityContext: RESTRICTED,
    volumeMounts,
  };
  const spec = {
    serviceAccountName: 'web',
    securityContext: values.podSecurityContext,
    initContainers: values.extraInitContainers,
    volumes: values.extraVolumes,
  };
  await cluster.apply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'app', labels: { app: 'app' } },
    spec: { ...spec, containers: [app], terminationGracePeriodSeconds: 0 },
  });
  const [pod] = await cluster.ready('app=app');
  const next = issue();
  await cluster.putSecret('web-tls', tlsFields(next));
  await expect.poll(() => cluster.exec(pod, 'app', 'cat', `${CERTS}/tls.crt`)).toBe(next.cert);
  expect(await cluster.exec(pod, 'app', 'cat', '/tmp/pinned.crt')).toBe(leaf.cert);
});

const peer = (settings) => ({
  container: nodeContainer('peer.mjs'),
  certferry: { bundles: { tls: { source, process: 'peer', ...settings } } },
});

it('names runAsUser when the application has another user', async () => {
  const { cluster, renew } = await withSecret();
  await cluster.installWorkload('app', { ...peer(), user: 4321 });
  const [pod] = await cluster.ready('app=app');
  await renew();
  await expect.poll(() => cluster.logs(pod, 'certferry')).toMatch(/user 65532 may not signal .* runAsUser/);
  await expect(cluster.exec(pod, 'certferry', 'certferry', 'check')).rejects.toThrow(/fail +tls +signal .* runAsUser/);
});

it('restarts the application once, not for ever, when VERIFY_ADDRESS is wrong', async () => {
  const { cluster, renew } = await withSecret();
  // The sidecar's own port answers, but never with the leaf.
  await cluster.installWorkload('app', peer({ signal: 'SIGTERM', splay: '0s', verifyAddress: '127.0.0.1:9753' }));
  const [pod] = await cluster.ready('app=app');
  const restarts = async () => restartsOf(await cluster.get('pod', pod.metadata.name));
  await renew();
  await expect.poll(restarts).toEqual([0, 1]);
  // A reload would have been repeated at least twice in this time.
  await sleep(25_000);
  const log = await cluster.logs(pod, 'certferry');
  expect([await restarts(), log.match(/notified: SIGTERM/g).length]).toEqual([[0, 1], 1]);
  expect(log).toMatch(/"error".*does not serve the new leaf/);
});

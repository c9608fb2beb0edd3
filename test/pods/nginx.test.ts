import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, required, restartsOf } from '../support/cluster.ts';
import { docBlock } from '../support/docs.ts';
import { awsAccount } from '../support/moto.ts';
import { exampleManifest, installInjector } from '../support/pod-injector.ts';
import { followInCluster, podScene, startClient } from '../support/pod-scene.ts';

const ca = newCa();

/** Rotates three times while a client in another pod makes handshakes. */
async function expectRotations(cluster, first, put) {
  const [web] = await cluster.ready('app=web');
  const client = await startClient(cluster, web, ca);
  const leaves = [first, ...['rsa', 'ec', 'rsa'].map((type) => issue({ issuer: ca, type }))];
  for (const leaf of leaves) {
    if (leaf !== first) await put(leaf);
    await expect.poll(() => client.lines.at(-1)?.serial).toBe(leaf.serial);
  }
  expect(client.lines.filter(({ failure }) => failure)).toEqual([]);
  expect([...new Set(client.lines.map(({ serial }) => serial))]).toEqual(leaves.map(({ serial }) => serial));
  expect(client.lines.at(-1).handshakes).toBeGreaterThan(20);
  expect(restartsOf(await cluster.get('pod', web.metadata.name))).toEqual([0, 0]);
  return web;
}

it('serves three rotations from a Secret with no failed handshake, and can be inspected with no shell', async () => {
  const { cluster } = await podScene();
  const [first, put] = [issue({ issuer: ca }), (leaf) => cluster.putSecret('web-tls', tlsFields(leaf))];
  await put(first);
  await cluster.installExample('web');
  const web = await expectRotations(cluster, first, put);

  expect(await cluster.exec(web, 'certferry', 'certferry', 'status')).toMatch(/leaf +CN=web +CN=root/);
  expect(await cluster.exec(web, 'certferry', 'certferry', 'check')).toMatch(
    /ok .*permissions[^]*ok .*signal[^]*verify/,
  );
  await expect(cluster.exec(web, 'certferry', 'sh', '-c', 'true')).rejects.toThrow(/not found/);
  const token = 'var/run/secrets/kubernetes.io/serviceaccount/token';
  await expect(cluster.exec(web, 'nginx', 'cat', `/${token}`)).rejects.toThrow(/No such file/);
  await expect(cluster.exec(web, 'nginx', 'sh', '-c', `cat /proc/$(pidof certferry)/root/${token}`)).rejects.toThrow(
    /Permission denied/,
  );
});

it('serves three rotations from AWS (emulated) under a declared role, with no failed handshake', async () => {
  const { cluster } = await podScene();
  const endpoint = required('TEST_AWS_ENDPOINT');
  const [own, declared] = [await awsAccount(endpoint), await awsAccount(endpoint)];
  const [first, put] = [issue({ issuer: ca }), (leaf) => declared.put('prod/web', leaf.cert + leaf.key)];
  await put(first);
  await own.put('prod/web', tlsFields(issue()));
  const env = Object.entries({
    ...own.keys,
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
  });
  const settings = { source: '', cert: 'aws-sm://prod/web', roleArn: declared.roleArn, pollInterval: '1s' };
  await cluster.installExample('web', { certferry: { settings, env: env.map(([name, value]) => ({ name, value })) } });
  await expectRotations(cluster, first, put);
});

it('serves rotations from the plain pod spec in the docs', async () => {
  const { cluster } = await podScene();
  const [first, put] = [issue({ issuer: ca }), (leaf) => cluster.putSecret('web-tls', tlsFields(leaf))];
  await put(first);
  // The example chart, with no pods of its own, supplies the nginx.conf.
  await cluster.installExample('web', {
    replicas: 0,
    certferry: { serviceAccount: { create: false }, rbac: { create: false } },
  });
  const manifest = docBlock('tasks/use-the-library-chart.md', 'Without Helm');
  await cluster.apply(
    manifest
      .replace('certferry:0.4.0', required('TEST_IMAGE'))
      .replace('nginx:1.28-alpine', required('TEST_NGINX_IMAGE')),
  );
  await expectRotations(cluster, first, put);
});

it("gains a team's certificate through the ConfigMap, with no restart", async () => {
  const { cluster } = await podScene();
  const search = issue();
  await cluster.putSecret('web-tls', tlsFields(issue()));
  await cluster.putSecret('search-tls', tlsFields(search));
  const install = (bundles) =>
    cluster.installExample('web', { nginx: { certificates: '/var/run/certferry/certs/web' }, certferry: { bundles } });
  await install({ web: {} });
  const [web] = await cluster.ready('app=web');
  await install({ web: {}, search: { source: 'secret://search-tls', verifyAddress: '', required: false } });
  await expect
    .poll(() => cluster.exec(web, 'nginx', 'cat', '/var/run/certferry/certs/search/tls.crt'))
    .toBe(search.cert);
  expect((await cluster.pods('app=web')).map((pod) => [pod.metadata.uid, restartsOf(pod)])).toEqual([
    [web.metadata.uid, [0, 0]],
  ]);
});

it("follows the library chart's page", async () => {
  const place = await podScene();
  const page = await followInCluster(place, 'docs/tasks/use-the-library-chart.md');
  expect(await page.run('Try the example')).toMatch(/leaf +CN=web/);
  await page.run('In your own chart');
  const [web] = await place.cluster.ready('app=web');
  const variables = web.spec.initContainers[0].env.map(({ name }) => name);
  expect([variables.includes('CERTFERRY_CERT'), variables.includes('CERTFERRY_SOURCE')]).toEqual([true, false]);
  // The image under test was built before, and the pod specs have tests of their own.
  expect(page.unused()).toEqual(['Build the image', 'Without Helm', 'In a chart that you cannot edit']);
});

it('tells its own port from that of a second container, which nothing reloads, and keeps the renewal', async () => {
  const scene = await podScene();
  const { cluster } = scene;
  await installInjector(scene);
  await cluster.putSecret('web-tls', tlsFields(issue({ issuer: ca })));
  // nginx has an unusual port, and the other container has the one on which nginx is expected.
  const [deployment, config] = parseAllDocuments(exampleManifest().replaceAll('8443', '9443')).map((one) => one.toJS());
  const readsOnce = `const [cert, key] = ['crt', 'key'].map((end) => fs.readFileSync('/etc/tls/tls.' + end));
    tls.createServer({ cert, key }, (socket) => socket.on('error', () => {}).end()).listen(8443)`;
  deployment.spec.template.spec.terminationGracePeriodSeconds = 0;
  deployment.spec.template.spec.containers.push({
    name: 'admin',
    image: required('TEST_IMAGE'),
    command: ['/nodejs/bin/node', '-e', readsOnce],
    securityContext: RESTRICTED,
    volumeMounts: [{ name: 'tls', mountPath: '/etc/tls', readOnly: true }],
  });
  for (const object of [config, deployment]) await cluster.apply(object);
  const [web] = await cluster.ready('app=web');
  async function summary() {
    const route = `/api/v1/namespaces/${cluster.name}/pods/${web.metadata.name}:9753/proxy/status`;
    const [{ evidence, conditions, swaps }] = JSON.parse(await cluster.kubectl(['get', '--raw', route])).bundles;
    const handshakes = evidence.filter(({ kind }) => kind === 'handshake');
    return [
      ...handshakes.map(({ container, port, result }) => `${container} ${port} ${result}`),
      ...conditions.slice(-2).map(({ reason }) => reason),
      swaps,
    ];
  }
  await expect.poll(summary).toEqual(['admin 8443 new', 'nginx 9443 new', 'LeafServed', 'SetProven', 1]);

  await cluster.putSecret('web-tls', tlsFields(issue({ issuer: ca })));
  await scene.fleet('-l', 'app=web', '--refresh');
  await expect.poll(summary).toEqual(['admin 8443 old', 'nginx 9443 new', 'ListenerNotReloaded', 'SetProven', 2]);
});

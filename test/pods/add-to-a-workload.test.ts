import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { filterManifests } from '../../src/inject/manifests/filter.ts';
import { issue, tlsFields } from '../support/certs.ts';
import { clusterNamespace, restartsOf } from '../support/cluster.ts';
import { IMAGE, deploymentOf, namesOf, webPod } from '../support/injection.ts';
import { accessOf } from '../support/injector.ts';
import { saveExample } from '../support/pod-injector.ts';
import { followInCluster, podScene } from '../support/pod-scene.ts';

const SERVED = `const socket = tls.connect({ host: '127.0.0.1', port: 8443, rejectUnauthorized: false }, () => {
  process.stdout.write(socket.getPeerCertificate().serialNumber);
  socket.destroy();
});`;

it('follows "Add certferry without the injector", first with no Role and then with one', async () => {
  const scene = await podScene();
  const { cluster, fleet, file } = scene;
  const page = await followInCluster(scene, 'docs/tasks/add-to-a-workload.md');
  const served = (pod) => cluster.exec(pod, 'certferry', '/nodejs/bin/node', '-e', SERVED).catch(() => 'nothing');
  const may = (account, ...action) =>
    cluster.kubectl(['auth', 'can-i', ...action, `--as=system:serviceaccount:${cluster.name}:${account}`]).then(
      () => true,
      (error) => (expect(error.message).toMatch(/\nno\b/), false),
    );
  const store = (fields) =>
    cluster.kubectl([
      'patch',
      'secret',
      'web-tls',
      '--patch-file',
      file('patch', JSON.stringify({ stringData: fields })),
    ]);

  saveExample(page);
  await page.run('Inject and apply');
  const [mounting] = await cluster.ready('app=web');
  expect([accessOf(mounting), await may('default', 'get', 'secret/web-tls')]).toEqual(['mount', false]);
  const first = new X509Certificate(readFileSync(page.path('tls.crt')));
  await expect.poll(() => served(mounting)).toBe(first.serialNumber);

  const account = page.take('Give it a Role');
  const withAccount = (text) => text.replace(/^( {6})securityContext:/m, `$1${account}$&`);
  saveExample(page, withAccount);
  await page.run('Give it a Role');
  await expect.poll(async () => (await cluster.pods('app=web')).map(accessOf), { timeout: 60_000 }).toEqual(['watch']);
  const [watching] = await cluster.ready('app=web');
  const next = issue();
  await store(tlsFields(next));
  expect(await fleet('-l', 'app=web', '--wait', '--serves', file('leaf.crt', next.cert))).toMatchObject({ code: 0 });
  await store({ 'tls.crt': issue().cert });
  const reasons = async () => (await cluster.get('events')).items.map(({ reason }) => reason);
  await expect.poll(reasons, { timeout: 60_000 }).toContain('KeyMismatch');
  expect([await cluster.exec(watching, 'nginx', 'cat', '/etc/tls/tls.crt'), await served(watching)]).toEqual([
    next.cert,
    next.serial,
  ]);
  expect(restartsOf(await cluster.get('pod', watching.metadata.name))).toEqual([0, 0]);
  await store(tlsFields(next));

  const rollout = page.take('Grant more than reading');
  saveExample(page, (text) => withAccount(text).replace(/^( +)certferry\/volume/m, `$1${rollout}$&`));
  expect(await may('web', 'patch', 'deployment/web')).toBe(false);
  await page.run('Grant more than reading');
  expect(await may('web', 'patch', 'deployment/web')).toBe(true);

  // That chart's own pod is not restricted and so is never created: the test ends at what Helm stored.
  await page.run('With a Helm chart');
  expect(namesOf((await cluster.get('deployment', 'site')).spec.template.spec.initContainers)).toEqual(['certferry']);
  expect(await may('site', 'watch', 'secret/web-tls')).toBe(true);
  expect(page.unused()).toEqual([]);
}, 300_000);

it.each(['false', 'true'])(
  'leaves what a canary has kept alone in kubectl apply --server-side=%s',
  async (serverSide) => {
    const cluster = await clusterNamespace();
    onTestFinished(() => cluster.remove());
    function apply(release) {
      const pod = webPod({ volume: 'tls', app: 'nginx', canary: 'web' }, { serviceAccountName: 'web' });
      const { spec, ...rest } = deploymentOf(pod, { labels: { release } });
      const input = JSON.stringify({ ...rest, spec: { ...spec, replicas: 0 } });
      const { text } = filterManifests([{ text: input }], { image: IMAGE, grant: false });
      return cluster.kubectl(['apply', `--server-side=${serverSide}`, '-f', '-'], text);
    }
    await apply('a');
    const data = { 'default.json': btoa('kept') };
    await cluster.kubectl(['patch', 'secret', 'certferry-web', '-p', JSON.stringify({ data })]);
    await apply('b');
    expect(await cluster.get('secret', 'certferry-web')).toMatchObject({
      type: 'Opaque',
      data,
      metadata: { labels: { release: 'b' } },
    });
  },
);

import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newKey, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, restartsOf } from '../support/cluster.ts';
import { accessOf, sidecarsOf } from '../support/injector.ts';
import { blocksOf } from '../support/pages.ts';
import { INJECTOR_PODS, followInjectorPage, saveExample } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';

// Sooner than the kubelet would update a new pod's Secret by itself, which takes a minute or more.
const HURRIED = ['--wait', '--timeout', '40s'];
const quickStart = (step) =>
  blocksOf('README.md').find(({ heading, language }) => heading === step && language === 'sh').text;

it('follows "Install the injector" in a restricted namespace, first with no RBAC and then with a Role', async () => {
  const scene = await podScene();
  const { cluster, fleet, file } = scene;
  const page = await followInjectorPage(scene, 'docs/tasks/install-the-injector.md');
  const ownSecret = async () => (await page.home.get('secret', 'certferry-tls')).data['tls.crt'];
  const stored = () => new X509Certificate(readFileSync(page.path('tls.crt')));
  const atOldPath = (pod, name) => cluster.exec(pod, 'nginx', 'cat', `/etc/tls/${name}`);

  const client = { name: 'client', image: nodeContainer('client.mjs').image, securityContext: RESTRICTED };
  const idle = { ...client, command: ['/nodejs/bin/node', '-e', 'setInterval(() => {}, 1e6)'] };
  const metadata = { name: 'client', labels: { app: 'client' } };
  const spec = { containers: [idle], terminationGracePeriodSeconds: 0 };
  await cluster.apply({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
  const servedBy = async ({ status }) => {
    const script = `const s = tls.connect(8443, '${status.podIP}', { rejectUnauthorized: false }, () => {
      process.stdout.write(s.getPeerCertificate().serialNumber); s.destroy(); })`;
    return cluster.exec({ metadata }, 'client', '/nodejs/bin/node', '-e', script);
  };

  /** A key that belongs to no certificate never reaches nginx's path, and the next good pair does. */
  async function expectOnlyGoodPairs(pod) {
    const before = [await atOldPath(pod, 'tls.crt'), await atOldPath(pod, 'tls.key')];
    const leaf = issue();
    const put = async (fields) => {
      const patch = file('patch.json', JSON.stringify({ stringData: fields }));
      await cluster.kubectl(['patch', 'secret', 'web-tls', '--patch-file', patch]);
    };
    await put({ ...tlsFields(leaf), 'tls.key': newKey() });
    await expect
      .poll(() => fleet('-l', 'app=web'), { interval: 1000, timeout: 30_000 })
      .toMatchObject({ stdout: expect.stringMatching(/behind .*KeyMismatch/) });
    expect([await atOldPath(pod, 'tls.crt'), await atOldPath(pod, 'tls.key')]).toEqual(before);
    await put(tlsFields(leaf));
    expect(await fleet('-l', 'app=web', ...HURRIED, '--serves', file('leaf.crt', leaf.cert))).toMatchObject({
      code: 0,
    });
    await expect.poll(() => servedBy(pod)).toBe(leaf.serial);
    expect(restartsOf(await cluster.get('pod', pod.metadata.name))).toEqual([0, 0]);
  }

  await page.run('Install the chart');
  saveExample(page);
  await page.shell(quickStart('Annotate'));
  const [[mounting]] = await Promise.all([cluster.ready('app=web'), cluster.ready('app=client')]);
  const subjects = (await cluster.get('rolebindings')).items.flatMap((binding) => binding.subjects);
  expect([accessOf(mounting), subjects]).toMatchObject(['mount', [{ namespace: page.home.name }]]);
  expect(sidecarsOf((await cluster.get('deployment', 'web')).spec.template)).toEqual([]);
  const first = stored().serialNumber;
  await expect.poll(() => servedBy(mounting)).toBe(first);

  await page.shell(quickStart('Rotate').replace('fleet', 'fleet -l app=web --timeout 40s'));
  expect(stored().serialNumber).not.toBe(first);
  expect(await atOldPath(mounting, 'tls.crt')).toBe(stored().toString());
  await expect.poll(() => servedBy(mounting)).toBe(stored().serialNumber);
  await expectOnlyGoodPairs(mounting);

  await page.run('Give a pod a Role');
  await expect.poll(async () => (await cluster.pods('app=web')).map(accessOf)).toEqual(['watch']);
  await expectOnlyGoodPairs((await cluster.ready('app=web'))[0]);

  const tryCanary = page.take('For a rollout or a canary').trimEnd();
  for (const dryRun of [tryCanary, tryCanary.replace('"certferry/canary":"web"', '"certferry/rollout":"self"')]) {
    const commands = (await page.shell(`${dryRun} 2>&1`)).match(/(?<=, run: ).*/g);
    await page.shell(commands.join('\n'));
    await expect.poll(() => page.shell(`${dryRun} 2>&1`)).not.toContain('Warning');
  }
  expect((await cluster.get('secret', 'certferry-web')).type).toBe('Opaque');

  const certificate = await ownSecret();
  await page.run('Upgrade the injector');
  expect(await ownSecret()).toBe(certificate);
  await page.run("Replace the injector's certificate");
  expect(await ownSecret()).not.toBe(certificate);
  expect((await page.home.ready(INJECTOR_PODS, 2)).flatMap(restartsOf)).toEqual([0, 0, 0, 0]);

  const [listed] = await cluster.pods('app=web');
  await cluster.kubectl(['annotate', 'pod', listed.metadata.name, 'certferry/formats=der']);
  const lines = (await page.run('Remove the injector')).split('\n');
  expect(lines.filter((line) => line.startsWith(`${cluster.name}/`))).toEqual([
    `${cluster.name}/${listed.metadata.name} certferry/app`,
    `${cluster.name}/${listed.metadata.name} certferry/formats`,
  ]);
  const { template } = (await cluster.get('deployment', 'web')).spec;
  const pod = { apiVersion: 'v1', kind: 'Pod', ...template, metadata: { ...template.metadata, name: 'later' } };
  const tryOut = () => cluster.kubectl(['create', '--dry-run=server', '-o', 'json', '-f', '-'], JSON.stringify(pod));
  await expect.poll(async () => sidecarsOf(JSON.parse(await tryOut()))).toEqual([]);
  expect(page.unused()).toEqual([]);
}, 600_000);

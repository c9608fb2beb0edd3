// "Rotating a CA", run from its page. Two namespaces stand for two clusters, unless TEST_SECOND_KUBECONFIG names another.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { required } from '../support/cluster.ts';
import { toData, uniqueName } from '../support/kube.ts';
import { startMesh } from '../support/mesh.ts';
import { readerOf } from '../support/pod-scene.ts';
import { freePort } from '../support/processes.ts';

const SECOND = process.env.TEST_SECOND_KUBECONFIG;
const READ_CAS = "fs.readFileSync('/var/run/certferry/certs/ca.crt', 'utf8')";
const [old, next, third] = ['old', 'new', 'third'].map((name) => newCa(name));

const putLeaf = (cluster, issuer) =>
  cluster.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'kubernetes.io/tls',
    metadata: { name: 'web-tls' },
    data: toData(tlsFields(issue({ issuer }))),
  });
const putRoots = (cluster, ...roots) =>
  cluster.putConfigMap('roots', { 'ca.crt': roots.map(({ cert }) => cert).join('') });

it('rotates a root with no failed handshake, though it is killed, undone and cut off, where a single step fails some', async () => {
  const web = uniqueName('web');
  const selector = `app in (${web}, ${web}-client)`;
  // Without a selector, -A would also see the pods of other tests.
  const adapt = (text) =>
    text
      .replace(/ -A(?! -l)/, '')
      .replaceAll('pki=internal', `'${selector}'`)
      .replace('--reissue', '--pause 1s --reissue');
  const reader = await readerOf('rotate-a-ca', ['eu', 'us'], { adapt, kubeconfigs: { us: SECOND } });
  const { stage, guide, save, clusters } = reader;
  const inEach = (work) => Promise.all(clusters.map(work));
  const rootsIn = () => inEach(async (cluster) => (await cluster.get('configmap/roots')).data['ca.crt']);
  const both = (...roots) => Array(2).fill(roots.map(({ cert }) => cert).join(''));

  await inEach((cluster) => Promise.all([putRoots(cluster, old), putLeaf(cluster, old)]));
  // The test of real servers uses the page's annotations. These pods are the library chart's.
  guide.take('Keep trust apart from the leaves');
  const settings = { cert: 'secret://web-tls', ca: 'configmap://roots', process: 'peer', verifyAddress: 'auto' };
  const hook = 'http.createServer((_, response) => response.end()).listen(8080)';
  await clusters[0].installWorkload(`${web}-client`, {
    container: { image: required('TEST_IMAGE'), command: ['/nodejs/bin/node', '-e', hook] },
    certferry: { settings: { ca: settings.ca, reloadUrl: 'http://127.0.0.1:8080/' } },
  });
  const mesh = await startMesh(SECOND ? clusters.map((cluster) => [cluster]) : [clusters], web, settings);
  const [client] = await clusters[0].ready(`app=${web}-client`);
  await mesh.expectIssuer('old');
  save({ 'old-root.crt': old.cert, 'new-root.crt': next.cert });
  expect(await guide.run('Look for pods that the label missed')).toContain('CN=old');

  const [oldFile, newFile] = [guide.path('old-root.crt'), guide.path('new-root.crt')];
  function start(from, to, env) {
    const pods = ['--context', 'eu', '--context', 'us', '-l', selector];
    const args = [...pods, '--from', from, '--to', to, '--trust', 'configmap://roots', '--pause', '1s'];
    return stage.spawn('rotate-ca', { args, env });
  }
  const saying = async (rotation, text) => {
    await expect.poll(() => rotation.stdout + rotation.stderr, { interval: 10 }).toContain(text);
    return rotation;
  };
  const killAt = async (text) => (await saying(start(oldFile, newFile), text)).stop('SIGKILL');

  await mesh.whileReplacingAPod(() => killAt('us: add the new root'));
  await killAt('us: reissue');
  await mesh.whileReplacingAPod(() => putLeaf(clusters[0], next));

  const config = JSON.parse(readFileSync(stage.env.KUBECONFIG, 'utf8'));
  config.clusters[1].cluster.server = `https://127.0.0.1:${await freePort()}`;
  save({ 'cut-off': JSON.stringify(config) });
  const cutOff = start(oldFile, newFile, { KUBECONFIG: guide.path('cut-off') });
  expect([await cutOff.exited, await rootsIn()]).toEqual([1, both(old, next)]);

  const undo = await saying(start(newFile, oldFile), 'us: reissue');
  await putLeaf(clusters[0], old);
  expect([await undo.exited, await rootsIn()]).toEqual([0, both(old)]);
  await mesh.expectIssuer('old');

  const [eu, us] = ['eu', 'us'].map((name) => issue({ name, issuer: next }));
  save({ 'eu.crt': eu.cert, 'eu.key': eu.key, 'us.crt': us.cert, 'us.key': us.key });
  expect(await mesh.whileReplacingAPod(() => guide.run('Run the command'))).toContain('Done');
  await mesh.expectIssuer('new');
  expect(await clusters[0].exec(client, 'app', '/nodejs/bin/node', '-p', READ_CAS)).toBe(`${next.cert}\n`);
  const inventory = await guide.run('Look for pods that the label missed');
  expect([inventory.includes('CN=new'), inventory.includes('CN=old')]).toEqual([true, false]);

  const back = await saying(start(newFile, oldFile), 'us: reissue');
  await inEach((cluster) => putLeaf(cluster, old));
  await (await saying(back, 'us: remove')).stop('SIGKILL');
  expect([await start(newFile, oldFile).exited, await rootsIn()]).toEqual([0, both(old)]);

  const gates = guide.take('If your objects live in Git').trim().split('\n');
  const commits = [(one) => putRoots(one, old, next), (one) => putLeaf(one, next), (one) => putRoots(one, next)];
  for (const [index, commit] of commits.entries()) {
    await inEach(commit);
    await guide.shell(gates[index]);
  }
  await mesh.expectIssuer('new');
  expect([mesh.failures(), guide.unused()]).toEqual([[], []]);

  await Promise.all([putRoots(clusters[0], third), putLeaf(clusters[0], third)]);
  await expect.poll(() => mesh.failures().length).toBeGreaterThan(0);
});

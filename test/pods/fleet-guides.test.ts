// The guides that use `fleet`, run from their pages. Two namespaces, each with a context, stand for two clusters.
import { expect, it } from 'vitest';
import { HOUR, issue, newCa, tlsFields } from '../support/certs.ts';
import { nodeContainer, required, shellContainer } from '../support/cluster.ts';
import { toData } from '../support/kube.ts';
import { AWS_ISOLATION, awsAccount } from '../support/moto.ts';
import { needs } from '../support/needs.ts';
import { readerOf } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

const idle = () => shellContainer('exec sleep 1000');

const putTls = (cluster, leaf, ca) =>
  cluster.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'kubernetes.io/tls',
    metadata: { name: 'web-tls' },
    data: toData(tlsFields(leaf, ca)),
  });

/** Without a selector, -A would also see the pods of other tests. */
const inOwnNamespaces = (text) => text.replace(/ -A(?! -l)/, '');

it('finds the certificates that expire, as the guide says', async () => {
  const { guide, clusters } = await readerOf('scan-a-cluster', ['eu', 'us'], { adapt: inOwnNamespaces });
  const inDays = (days) => ({ to: Date.now() + days * 24 * HOUR });
  const root = newCa('root', inDays(365));
  const leaves = [issue({ issuer: root, ...inDays(60) }), issue({ name: 'billing', issuer: root, ...inDays(3) })];
  const [, [billing]] = await Promise.all(
    clusters.map(async (cluster, index) => {
      await putTls(cluster, leaves[index], root);
      await cluster.installWorkload('app', {
        container: idle(),
        certferry: { settings: { source: 'secret://web-tls' } },
      });
      return cluster.ready('app=app');
    }),
  );
  expect(await guide.run('List what certferry delivers')).toMatch(
    /^EXPIRES.*\n.*leaf +CN=billing.*\n.*leaf +CN=web.*\n.*ca .* 2 .*\n$/,
  );
  await expect(guide.run('Fail a scheduled job')).rejects.toThrow(/ended with 1:[^]*certferry: 1 certificate ends/);
  // A reader's own shell has no pipefail.
  expect(await guide.shell(`set +o pipefail; ${guide.take('List every pod that holds one')}`)).toBe(
    `CN=billing us ${clusters[1].name} ${billing.metadata.name}\n`,
  );
  // scan.test.ts runs that one.
  expect(guide.unused()).toEqual(['Scan']);

  await putTls(clusters[1], issue({ name: 'billing', issuer: root, ...inDays(90) }), root);
  await expect.poll(() => guide.run('Fail a scheduled job')).toBe('');
});

needs('aws')('with AWS (emulated)', () => {
  it('says "safe to revoke" as the guide does, once the pod has each new credential', async () => {
    const endpoint = required('TEST_AWS_ENDPOINT');
    const account = await awsAccount(endpoint);
    const aws = { ...account.keys, ...AWS_ISOLATION, AWS_ENDPOINT_URL: endpoint, AWS_REGION: 'us-east-1' };
    const { guide, save, clusters } = await readerOf('revoke-a-credential', ['eu'], {});
    const [cluster] = clusters;
    await putTls(cluster, issue());
    await Promise.all([
      cluster.putSecret('db', { password: secretValue() }),
      account.put('prod/kafka', { password: '1' }),
    ]);
    await cluster.putConfigMap('roots', { 'ca.crt': newCa().cert });
    const bundles = {
      tls: { cert: 'secret://web-tls', ca: 'configmap://roots', process: 'peer', verifyAddress: '127.0.0.1:8443' },
      db: { source: 'secret://db', process: 'peer', signal: 'SIGTERM', splay: '0s' },
      kafka: { source: 'aws-sm://prod/kafka', process: 'peer' },
    };
    const env = Object.entries(aws).map(([name, value]) => ({ name, value }));
    await cluster.installWorkload('web', {
      container: nodeContainer('peer.mjs'),
      certferry: { bundles, env, settings: { pollInterval: '1h' } },
    });
    const [pod] = await cluster.ready('app=web');
    const held = (path) =>
      cluster.exec(pod, 'app', '/nodejs/bin/node', '-p', `fs.readFileSync('/var/run/certferry/certs/${path}', 'utf8')`);

    const [leaf, password, apiKey] = [issue(), secretValue(), secretValue()];
    save({ 'new.crt': leaf.cert, 'new.key': leaf.key });
    expect(await guide.run('Store the new one, and wait')).toMatch(new RegExp(`${leaf.serial}[^]*safe to revoke\\n$`));
    await cluster.putSecret('db', { password });
    expect(await guide.shell('certferry fleet --uses secret://db --wait')).toMatch(/ taken /);
    expect(await held('db/password')).toBe(`${password}\n`);
    await account.put('prod/kafka', { password: apiKey });
    const ofAws = `certferry fleet -n ${cluster.name} --uses aws-sm://prod/kafka --wait --allow-unverified`;
    expect(await guide.shell(ofAws)).toMatch(/ unverified /);
    expect(await held('kafka/password')).toBe(`${apiKey}\n`);
    expect(guide.unused()).toEqual([]);
  });
});

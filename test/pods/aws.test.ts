// The examples of docs/tasks/read-from-aws.md in real pods, on the emulator.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { renewedAs } from '../support/aws-mocks.ts';
import { issue } from '../support/certs.ts';
import { required, restartsOf, shellContainer } from '../support/cluster.ts';
import { awsAccount } from '../support/moto.ts';
import { blocksOf } from '../support/pages.ts';
import { followInCluster, podScene } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';
import { PROXY_ADDRESS, startTinyproxy } from '../support/tinyproxy.ts';

const PAGE = 'docs/tasks/read-from-aws.md';
const [SECRET, PROXY] = ['Serve a certificate from a secret', 'Go through a proxy'];
const region = 'eu-west-1';

async function awsPods() {
  const place = await podScene();
  const endpoint = required('TEST_AWS_ENDPOINT');
  const own = await awsAccount(endpoint, { region });
  /** Keys stand in for the identity that EKS would inject. */
  const envFor = (url) =>
    Object.entries({ ...own.keys, AWS_ENDPOINT_URL: url, AWS_REGION: region, AWS_EC2_METADATA_DISABLED: 'true' }).map(
      ([name, value]) => ({ name, value }),
    );
  // Pods reach this machine at the emulator's address.
  return {
    ...place,
    page: await followInCluster(place, PAGE),
    endpoint,
    host: new URL(endpoint).hostname,
    own,
    envFor,
  };
}

/** What nginx presents to a client in its own pod. */
function servedBy(cluster, pod) {
  const client = `const socket = require('tls').connect(8443, '127.0.0.1', { rejectUnauthorized: false }, () => {
    process.stdout.write(socket.getPeerCertificate().serialNumber);
    socket.end();
  })`;
  return cluster.exec(pod, 'certferry', '/nodejs/bin/node', '-e', client);
}

it('runs every example of the page', () => {
  const runnable = blocksOf(PAGE).filter(({ language }) => language !== 'json');
  expect(runnable.map(({ heading }) => heading)).toEqual([SECRET, SECRET, PROXY]);
});

it('serves a certificate from a secret, and says who reads it', async () => {
  const { cluster, page, endpoint, own, envFor } = await awsPods();
  const leaf = issue();
  await own.put('prod/web', leaf.key + leaf.cert);
  const example = parseAllDocuments(readFileSync('docs/examples/web.yaml', 'utf8')).map((one) => one.toJS());
  const { metadata, spec } = example[0].spec.template;
  const [nginx] = spec.containers;
  const withoutTls = (list) => list.filter(({ name }) => name !== 'tls');
  metadata.annotations = parse(page.take(SECRET));
  spec.volumes = withoutTls(spec.volumes);
  Object.assign(nginx, {
    image: required('TEST_NGINX_IMAGE'),
    imagePullPolicy: 'IfNotPresent',
    env: envFor(endpoint),
    volumeMounts: withoutTls(nginx.volumeMounts),
  });
  writeFileSync(page.path('web.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items: example }));
  await page.shell(`certferry inject --image ${required('TEST_IMAGE')} -f web.json | kubectl apply -f -`);

  const [web] = await cluster.ready('app=web');
  await expect.poll(() => servedBy(cluster, web).catch(String)).toBe(leaf.serial);
  expect(await page.run(SECRET)).toMatch(new RegExp(`prod/web is read as arn:aws:sts::${own.id}`));
});

it('brings a renewal in ACM to nginx', async () => {
  const { cluster, stage, fleet, endpoint, host, own, envFor } = await awsPods();
  const acm = await stage.proxy(endpoint, { host });
  const [first, renewed] = [await own.requestCertificate(), await own.requestCertificate()];
  await cluster.installExample('web', { certferry: { settings: { source: first.arn }, env: envFor(acm.url) } });
  const [web] = await cluster.ready('app=web');
  expect(await servedBy(cluster, web)).toBe(first.serial);

  acm.fault = renewedAs(first, renewed);
  const { code, all } = await fleet('-l', 'app=web', '--wait', '--timeout', '2m');
  expect(code, all).toBe(0);
  expect(await servedBy(cluster, web)).toBe(renewed.serial);
  expect(acm.seen('ExportCertificate')).toHaveLength(2);
  expect(restartsOf(await cluster.get('pod', web.metadata.name))).toEqual([0, 0]);
});

it('reads AWS through a proxy under a declared role, while it watches a Secret directly', async () => {
  const { cluster, stage, page, endpoint, host, own, envFor } = await awsPods();
  const declared = await awsAccount(endpoint, { region });
  // On this machine's loopback, so the pod has no way to it but the proxy.
  const aws = await stage.proxy(endpoint, { tls: true });
  const proxy = await startTinyproxy(stage, aws.url, { host });
  async function rotate() {
    const [db, token] = [secretValue(), secretValue()];
    await Promise.all([declared.put('prod/db', db), cluster.putSecret('api', { token })]);
    return db + token;
  }
  await Promise.all([own.put('prod/db', secretValue()), cluster.putConfigMap('proxy-ca', { 'ca.crt': aws.ca })]);
  const first = await rotate();

  const { certferry } = parse(page.take(PROXY).replace('proxy.example.com:3128', proxy.address));
  await cluster.installWorkload('app', {
    container: shellContainer('exec sleep 1000'),
    volumes: [{ name: 'proxy-ca', configMap: { name: 'proxy-ca' } }],
    certferry: {
      ...certferry,
      env: [...certferry.env, ...envFor(aws.url)],
      settings: { source: ['aws-sm://prod/db', 'secret://api'], roleArn: declared.roleArn, pollInterval: '1s' },
    },
  });
  const [app] = await cluster.ready('app=app');
  const files = () => cluster.exec(app, 'app', 'sh', '-c', 'cd /var/run/certferry/certs && cat db token');
  expect(await files()).toBe(first);
  const second = await rotate();
  await expect.poll(files).toBe(second);
  expect(proxy.targets()).toEqual([new URL(aws.url).host]);
  expect(new Set(aws.requests.map(({ from }) => from))).toEqual(new Set([PROXY_ADDRESS]));
  expect(aws.seen('AssumeRole').map(({ form }) => form.RoleArn)).toEqual([declared.roleArn]);
});

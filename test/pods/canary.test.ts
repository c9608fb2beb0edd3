// Six nginx replicas with a canary, under steady handshakes. They reach the API server through a relay that can be cut.
import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { missingPermissionWarnings } from '../../src/inject/webhook/permissions.ts';
import { issue, newCa, newKey, tlsFields } from '../support/certs.ts';
import { RESTRICTED, clusterNamespace, nodeContainer, required } from '../support/cluster.ts';
import { docBlock } from '../support/docs.ts';
import { podScene } from '../support/pod-scene.ts';
import { output, until } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const PAGE = 'tasks/recover-from-a-bad-rotation.md';
const REPLICAS = 6;
const ca = newCa();
const goodPair = () => issue({ issuer: ca });
const refusedPair = () => issue({ issuer: ca, key: newKey('rsa', { modulusLength: 1024 }) });
/** nginx serves it, but the health check is a request to nginx itself that trusts only `ca`. */
const unhealthyPair = () => issue({ issuer: newCa('other') });

const HEALTH_CHECK = `ssl_ciphers DEFAULT:@SECLEVEL=2;
  server {
    listen 8080;
    proxy_ssl_verify on;
    proxy_ssl_name localhost;
    proxy_ssl_session_reuse off;
    proxy_ssl_trusted_certificate /config/ca.crt;
    location / { proxy_pass https://127.0.0.1:8443; }
  }
  server {`;

async function startProbe(cluster) {
  await cluster.kubectl(['create', 'serviceaccount', 'probe']);
  await cluster.kubectl(['create', 'role', 'probe', '--verb=list', '--resource=pods']);
  await cluster.kubectl(['create', 'rolebinding', 'probe', '--role=probe', `--serviceaccount=${cluster.name}:probe`]);
  const { cert: CERT, key: KEY } = issue({ issuer: ca, names: ['relay'] });
  const containers = [
    { name: 'probe', ...nodeContainer('canary-probe.mjs', { CERT, KEY }), securityContext: RESTRICTED },
  ];
  const spec = { serviceAccountName: 'probe', containers, terminationGracePeriodSeconds: 0 };
  await cluster.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'probe', labels: { app: 'probe' } }, spec });
  const [pod] = await cluster.ready('app=probe');
  const ask = (route) =>
    cluster.kubectl(['get', '--raw', `/api/v1/namespaces/${cluster.name}/pods/probe:8080/proxy/${route}`]);
  return { ip: pod.status.podIP, log: cluster.follow(pod, 'probe'), ask };
}

/** The manual's workload with the page's annotations, as `inject` gives it. */
async function manifests(stage, relay) {
  const documents = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const [deployment, config] = documents(readFileSync('docs/examples/web.yaml', 'utf8'));
  const { metadata, spec } = deployment.spec.template;
  Object.assign(deployment.spec, {
    replicas: REPLICAS,
    strategy: { rollingUpdate: { maxSurge: 3, maxUnavailable: 0 } },
  });
  Object.assign(metadata.annotations, parse(docBlock(PAGE, 'Try a change on one pod')), {
    'certferry/trial': '2s',
    'certferry/log-level': 'trace',
  });
  Object.assign(spec.containers[0], {
    image: required('TEST_NGINX_IMAGE'),
    imagePullPolicy: 'IfNotPresent',
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 },
  });
  spec.serviceAccountName = 'web';
  spec.hostAliases = [{ ip: relay, hostnames: ['relay'] }];
  config.data = { 'nginx.conf': config.data['nginx.conf'].replace('server {', HEALTH_CHECK), 'ca.crt': ca.cert };

  const program = stage.spawn('inject', { args: ['--image', required('TEST_IMAGE')] });
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'web' } };
  program.child.stdin.end([account, config, deployment].map((object) => JSON.stringify(object)).join('\n---\n'));
  expect(await program.exited, program.stderr).toBe(0);
  const items = documents(program.stdout);
  const { initContainers, volumes } = items.at(-1).spec.template.spec;
  const sources = [
    { serviceAccountToken: { path: 'token' } },
    { configMap: { name: config.metadata.name, items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
    { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
  ];
  volumes.push({ name: 'relay-account', projected: { sources } });
  for (const { env, volumeMounts } of initContainers) {
    volumeMounts.find(({ mountPath }) => mountPath.endsWith('/serviceaccount')).name = 'relay-account';
    env.push({ name: 'KUBERNETES_SERVICE_HOST', value: 'relay' });
    env.push({ name: 'KUBERNETES_SERVICE_PORT', value: '6443' });
  }
  return { apiVersion: 'v1', kind: 'List', items };
}

it('keeps a bad pair to one of six pods and brings a good one to all, whatever befalls the canary', async ({
  annotate,
}) => {
  const { cluster, stage, fleet } = await podScene();
  const probe = await startProbe(cluster);
  let proven = goodPair();
  await cluster.putSecret('web-tls', tlsFields(proven));
  const objects = await manifests(stage, probe.ip);
  await cluster.apply(objects);

  const showRecords = docBlock(PAGE, 'What the other pods do', 'sh').trim().replaceAll("'", '').split(' ').slice(1);
  const records = async () => JSON.parse((await cluster.kubectl(showRecords)) || '[]');
  const leaseWatch = stage.launch('kubectl', [
    ...['--kubeconfig', cluster.kubeconfig, '-n', cluster.name, ...showRecords.slice(0, -1)],
    ...[`${showRecords.at(-1)}{"\\n"}`, '--watch'],
  ]);
  const newestRecord = () => JSON.parse(leaseWatch.stdout.split('\n').slice(0, -1).at(-1) || '[]').at(-1);
  const servers = ({ serial }) =>
    new Set(probe.log.lines.filter((line) => line.serial === serial).map(({ pod }) => pod));
  const names = (pods) => pods.map(({ metadata }) => metadata.name);
  const remaining = async (some) =>
    (await cluster.pods('app=web')).filter(
      ({ metadata }) => !metadata.deletionTimestamp && names(some).includes(metadata.name),
    );

  /** A rollout may remove a pod while it is read. */
  async function onDisk(pod) {
    try {
      return [await cluster.exec(pod, 'nginx', 'cat', '/etc/tls/tls.crt')];
    } catch (error) {
      if ((await remaining([pod])).length > 0) throw error;
      return [];
    }
  }

  let pods;
  async function allSettled() {
    await expect.poll(async () => (await cluster.pods('app=web')).length).toBe(REPLICAS);
    pods = await cluster.ready('app=web', REPLICAS);
    await expect.poll(() => names(pods).filter((name) => !servers(proven).has(name))).toEqual([]);
    await expect.poll(() => fleet('-l', 'app=web', '--wait')).toMatchObject({ code: 0 });
  }

  /** Stores a pair, and gives `disturb` the canary as soon as there is one. Resolves to the set's record. */
  async function rotate(pair, disturb) {
    const last = newestRecord()?.counter;
    const current = () => newestRecord()?.counter !== last && newestRecord();
    await cluster.putSecret('web-tls', tlsFields(pair));
    const { pod } = await until('a claim', () => current()?.claims?.[0]);
    await disturb?.(pod);
    return until('a verdict', () => current()?.verdict && current(), { timeout: 120_000 });
  }

  /** Of the pods that had proven files and are still there, the canary alone had it, and none has it now. */
  async function expectContained(pair, disturb) {
    const { verdict } = await rotate(pair, disturb);
    expect(verdict.passed).toBe(false);
    const stayed = await remaining(pods);
    expect(names(stayed).filter((name) => servers(pair).has(name) && name !== verdict.pod)).toEqual([]);
    const files = (await Promise.all(stayed.map(onDisk))).flat();
    expect(files).toEqual(files.map(() => proven.cert));
    return verdict;
  }

  async function expectSpread(disturb) {
    proven = goodPair();
    expect((await rotate(proven, disturb)).verdict.passed).toBe(true);
    await allSettled();
  }

  await allSettled();
  const refused = await expectContained(refusedPair());
  const complaints = await Promise.all(pods.map((pod) => cluster.logs(pod, 'nginx')));
  expect(names(pods).filter((_, index) => /key too small/.test(complaints[index]))).toEqual([refused.pod]);

  const unhealthy = unhealthyPair();
  const { pod: canary } = await expectContained(unhealthy);
  expect([...servers(unhealthy)]).toEqual([canary]);
  expect((await fleet('-l', 'app=web')).all).toMatch(new RegExp(`CanaryFailed[^]*in the pod ${canary}`));
  const before = await records();
  await cluster.apply(objects);
  expect(await records()).toEqual(before);

  const storedAt = Date.now();
  await expectSpread();
  const reachedAt = probe.log.lines.findLast(({ serial }) => serial === proven.serial).at;
  await annotate(`with a trial of 2 s, a good pair reached all six in ${reachedAt - storedAt} ms`);

  const killSidecar = (name) => cluster.exec({ metadata: { name } }, 'nginx', 'sh', '-c', 'kill -9 $(pidof certferry)');
  await expectContained(unhealthyPair(), killSidecar);
  await expectSpread(killSidecar);

  /** Until the canary's trial has ended, one way or the other. */
  async function cutOff(name) {
    await probe.ask('cut');
    const status = `/api/v1/namespaces/${cluster.name}/pods/${name}:9753/proxy/status`;
    const conditions = async () => JSON.parse(await cluster.kubectl(['get', '--raw', status])).bundles[0].conditions;
    await expect
      .poll(async () => (await conditions()).find(({ type }) => type === 'Proven').status)
      .not.toBe('Unknown');
    await probe.ask('mend');
  }
  await expectContained(unhealthyPair(), cutOff);
  await expectSpread(cutOff);
  expect(probe.log.lines.filter(({ failure }) => failure)).toEqual([]);

  const remove = (name) => cluster.kubectl(['delete', 'pod', name, '--wait=false']);
  await expectContained(unhealthyPair(), remove);
  await expectSpread(remove);

  await expectContained(unhealthyPair(), () => cluster.kubectl(['rollout', 'restart', 'deployment/web']));
  proven = goodPair();
  await cluster.putSecret('web-tls', tlsFields(proven));
  await cluster.kubectl(['rollout', 'status', 'deployment/web']);
  await allSettled();

  await cluster.kubectl(['scale', 'deployment/web', '--replicas=0']);
  await expect.poll(() => cluster.pods('app=web')).toEqual([]);
  await cluster.kubectl(['scale', 'deployment/web', `--replicas=${REPLICAS}`]);
  await allSettled();
  await expectContained(unhealthyPair());
  await expectSpread();
}, 540_000);

it("has the kept Secret and the rights that it needs after the commands in the injector's warning", async () => {
  const cluster = await clusterNamespace();
  onTestFinished(cluster.remove);
  const needs = [
    { resource: 'leases', name: 'web', verb: 'create' },
    { resource: 'leases', name: 'web', verb: 'patch' },
    { resource: 'secrets', name: 'certferry-web', verb: 'get' },
    { resource: 'secrets', name: 'certferry-web', verb: 'patch' },
  ].map((permission) => ({ permission: { ...permission, namespace: cluster.name }, neededFor: 'certferry/canary' }));
  const warnings = missingPermissionWarnings({ namespace: cluster.name, name: 'web' }, needs);
  const script = warnings.flatMap((warning) => /run: (.*)/.exec(warning)?.[1] ?? []).join('\n');
  await output('sh', ['-ec', script], {
    env: { PATH: process.env.PATH, HOME: scene().path(), KUBECONFIG: cluster.kubeconfig },
  });
  const asWeb = `--as=system:serviceaccount:${cluster.name}:web`;
  for (const verb of ['create', 'patch'])
    await expect.poll(() => cluster.kubectl(['auth', 'can-i', verb, 'leases/web', asWeb])).toMatch(/yes/);
  await expect.poll(() => cluster.kubectl(['annotate', 'secret/certferry-web', 'note=1', asWeb])).toMatch(/annotated/);
});

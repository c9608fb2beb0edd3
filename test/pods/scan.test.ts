// `scan` on a cluster that has no certferry in it, and then on the same cluster with scan's own suggestions applied.
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { writeKubeconfig } from '../support/kube.ts';
import {
  RELOAD_ON_CHANGE,
  cronJob,
  deployment,
  idle,
  mariadb,
  nginx,
  postgres,
  templateOf,
  workload,
} from '../support/plain-workloads.ts';
import { installInjector } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';

function workloadsFor(ownerUid) {
  const subPaths = ['tls.crt', 'tls.key'].map((subPath) => ({ name: 'tls', mountPath: `/tls/${subPath}`, subPath }));
  const variable = { name: 'CERT', valueFrom: { secretKeyRef: { name: 'renewed', key: 'tls.crt' } } };
  const operated = templateOf('operated', 'renewed', nginx());
  const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: 'cache', uid: ownerUid, controller: true };
  const byService = { selector: { app: 'by-service' }, ports: [{ port: 443, targetPort: 8443 }] };
  return [
    deployment('stale', 'renewed', nginx()),
    deployment('current', 'untouched', nginx()),
    deployment('half', 'renewed', nginx(), { replicas: 2 }),
    deployment('reloads', 'renewed', nginx({ before: RELOAD_ON_CHANGE })),
    deployment('by-service', 'renewed', nginx({ ports: undefined })),
    { apiVersion: 'v1', kind: 'Service', metadata: { name: 'by-service' }, spec: byService },
    deployment('sub-path', 'renewed', nginx({ volumeMounts: subPaths })),
    deployment('variable', 'renewed', idle({ volumeMounts: [], env: [variable] })),
    deployment('client', 'client', idle()),
    deployment('hangs', 'renewed', nginx({ before: '(sleep 3; killall -STOP nginx) &' })),
    deployment('no-certificate', 'login', idle()),
    deployment('scaled-down', 'ending', nginx(), { replicas: 0 }),
    workload('StatefulSet', 'postgres', 'renewed', postgres()),
    workload('StatefulSet', 'mariadb', 'renewed', mariadb()),
    {
      apiVersion: 'v1',
      kind: 'Pod',
      ...operated,
      metadata: { ...operated.metadata, name: 'cache-0', ownerReferences: [owner] },
    },
    cronJob('export', 'renewed'),
  ];
}

/** A kubeconfig for a user who may list workloads, and has these further rights. */
async function userWith({ cluster, stage }, name, ...more) {
  const lists = { apiGroups: ['', 'apps', 'batch'], verbs: ['list'] };
  const resources = ['pods', 'services', 'deployments', 'statefulsets', 'daemonsets', 'cronjobs', 'jobs'];
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: { name } };
  await cluster.apply({
    ...role,
    rules: [{ ...lists, resources }, ...more.map((rule) => ({ apiGroups: [''], ...rule }))],
  });
  await cluster.kubectl(['create', 'serviceaccount', name]);
  await cluster.kubectl(['create', 'rolebinding', name, `--role=${name}`, `--serviceaccount=${cluster.name}:${name}`]);
  const token = (await cluster.kubectl(['create', 'token', name])).trim();
  const own = JSON.parse(await cluster.kubectl(['config', 'view', '--minify', '--flatten', '-o', 'json'])).clusters[0]
    .cluster;
  const ca = Buffer.from(own['certificate-authority-data'], 'base64');
  return writeKubeconfig(stage.path(name), { server: own.server, ca, token, namespace: cluster.name });
}

const READS_SECRETS = { resources: ['secrets'], verbs: ['get'] };
const FORWARDS = { resources: ['pods/portforward'], verbs: ['get', 'create'] };

it('finds who serves an old certificate with no right to write, and its suggestions cure them', async () => {
  const scene = await podScene();
  const { cluster, stage } = scene;
  const ca = newCa();
  const renew = (name, options) => cluster.putSecret(name, tlsFields(issue({ issuer: ca, name, ...options }), ca));
  const touchPods = () => cluster.kubectl(['annotate', 'pods', '--all', '--overwrite', `touched=${Date.now()}`]);
  await Promise.all([
    renew('renewed'),
    renew('untouched'),
    renew('client', { usages: ['client'] }),
    renew('ending', { from: Date.now() - 6e8, to: Date.now() + 6e7 }),
    cluster.putSecret('login', { password: 'only-for-this-test' }),
    cluster.putConfigMap('cache', {}),
  ]);
  const items = workloadsFor((await cluster.get('configmap', 'cache')).metadata.uid);
  await cluster.apply({ apiVersion: 'v1', kind: 'List', items });
  const [reader, withoutSecrets, withoutForwarding] = await Promise.all([
    userWith(scene, 'reader', READS_SECRETS, FORWARDS),
    userWith(scene, 'no-secrets', FORWARDS),
    userWith(scene, 'no-forwarding', READS_SECRETS),
  ]);
  await cluster.ready('all=yes,app!=hangs', 13);

  await Promise.all([renew('renewed'), renew('client', { usages: ['client'] })]);
  await touchPods();
  const [replaced] = await cluster.pods('app=half');
  await cluster.kubectl(['delete', 'pod', replaced.metadata.name]);
  await cluster.ready('app=half', 2);

  const scan = (KUBECONFIG, ...args) => stage.once('scan', { args, env: { KUBECONFIG } });
  const rowsAs = async (user) => {
    const { workloads, problems } = JSON.parse((await scan(user, '--json')).stdout);
    expect(problems).toEqual([]);
    return Object.fromEntries(workloads.map((row) => [`${row.kind}/${row.name}`, row]));
  };
  const statesAs = async (user) =>
    Object.fromEntries(
      Object.entries(await rowsAs(user)).map(([name, { state, reason }]) => [name, `${state} ${reason}`]),
    );
  await expect
    .poll(() => statesAs(reader))
    .toEqual({
      'deployment/stale': 'stale OldLeafServed',
      'deployment/current': 'current ServesStoredLeaf',
      'deployment/half': 'stale OldLeafServed',
      'deployment/reloads': 'current ServesStoredLeaf',
      'deployment/by-service': 'stale OldLeafServed',
      'deployment/sub-path': 'stale OldLeafServed',
      'deployment/variable': 'stale NeedsRestart',
      'deployment/client': 'unknown UseNotSeen',
      'deployment/hangs': 'unknown PortNotSeen',
      'deployment/scaled-down': 'expiring RenewalDue',
      'statefulset/postgres': 'stale OldLeafServed',
      'statefulset/mariadb': 'stale OldLeafServed',
      'configmap/cache': 'stale OldLeafServed',
      'cronjob/export': 'unknown NoRunningPod',
    });
  await cluster.kubectl(['delete', 'deployment', 'hangs', '--cascade=foreground']);

  const { code, stdout } = await scan(reader);
  expect(code).toBe(1);
  expect(stdout).toMatch(/deployment\/half +renewed +stale [^]*?1 of 2 pods serves the certificate/);
  expect(stdout).toContain(
    'deployment/stale current, add to its pod template:\n  certferry/volume: tls\n  certferry/app: nginx\n',
  );
  expect(stdout).toMatch(/\n8 stale, 1 expiring, 2 unknown, 2 current\n$/);
  expect(stdout.split('\n').filter((line) => line.length > 120)).toEqual([]);
  expect(await scan(reader, '-l', 'app=current', '--strict')).toMatchObject({ code: 0 });

  const rows = await rowsAs(reader);
  const blind = (await rowsAs(withoutSecrets))['deployment/stale'];
  expect(blind).toMatchObject({ state: 'unknown', message: expect.stringContaining('"get" on secrets') });
  expect(blind.pods[0].serves.notAfter).toBe(rows['deployment/stale'].pods[0].serves.notAfter);
  expect(await rowsAs(withoutForwarding)).toMatchObject({
    'deployment/current': { state: 'unknown', message: expect.stringContaining('pods/portforward') },
    'deployment/sub-path': { state: 'stale', reason: 'NeedsRestart' },
  });

  await cluster.kubectl(['delete', 'pod', 'cache-0']);
  await installInjector(scene);
  const cured = Object.keys(rows).filter((name) => rows[name].state === 'stale' && name !== 'configmap/cache');
  await cluster.kubectl(['create', 'serviceaccount', 'rolls']);
  await cluster.kubectl(['create', 'role', 'rolls', '--verb=get,patch', '--resource=deployments']);
  await cluster.kubectl(['create', 'rolebinding', 'rolls', '--role=rolls', `--serviceaccount=${cluster.name}:rolls`]);
  for (const name of cured) {
    // A restart would otherwise wait for up to a minute.
    const annotations = { ...rows[name].annotations, 'certferry/splay': '0s' };
    const spec = annotations['certferry/rollout'] ? { serviceAccountName: 'rolls' } : {};
    await cluster.kubectl([
      'patch',
      name,
      '-p',
      JSON.stringify({ spec: { template: { metadata: { annotations }, spec } } }),
    ]);
  }
  for (const name of cured) await cluster.kubectl(['rollout', 'status', name, '--timeout=180s']);
  await cluster.ready('all=yes', 12);
  await renew('renewed');
  await touchPods();
  const current = Object.fromEntries(cured.map((name) => [name, expect.stringMatching(/^current /)]));
  await expect.poll(() => statesAs(reader), { interval: 2000 }).toMatchObject(current);
});

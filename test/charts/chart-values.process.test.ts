import { expect, inject, it } from 'vitest';
import { readOptions } from '../../src/config/options.ts';
import { helm, renderChart } from '../support/helm.ts';
import { grantedBy, variablesOf } from '../support/injection.ts';
import { newNamespace, uniqueName, writeKubeconfig } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { scene } from '../support/scene.ts';

const DEFAULT_ACCOUNT = { create: false, name: 'default' };
const ids = ({ pod }) => JSON.stringify(pod).match(/"(runAsUser|runAsGroup|fsGroup)":\d+/g);

async function release() {
  const cluster = inject('cluster');
  const namespace = await newNamespace(cluster);
  const stage = scene();
  const env = {
    HOME: stage.path(),
    KUBECONFIG: writeKubeconfig(stage.path('kubeconfig'), { ...cluster, namespace: namespace.name }),
  };
  const upgrade = (certferry) =>
    helm(['upgrade', '--install', 'web', 'charts/example', '-f', '-'], { env, input: JSON.stringify({ certferry }) });
  const roles = async (name) =>
    (await namespace.call('GET', `/apis/rbac.authorization.k8s.io/v1/namespaces/${name}/roles`)).items;
  return {
    namespace,
    upgrade,
    roles,
    history: async () => JSON.parse(await helm(['history', 'web', '-o', 'json'], { env })),
  };
}

needs('helm', 'etcd')('the library chart', () => {
  it("lets a null unset the example's source", async () => {
    const chart = await renderChart({ settings: { source: null, cert: 'aws-sm://web' } });
    expect(variablesOf(chart.pod.initContainers[0])).not.toHaveProperty('CERTFERRY_SOURCE');
    expect(grantedBy(chart.objects)).toEqual([]);
  });

  it('leaves IDs to the platform, and never makes root of a null', async () => {
    expect(ids(await renderChart({ runAsUser: 'platform' }))).toBeNull();
    const nulls = await renderChart({ runAsUser: null, runAsGroup: null, fsGroup: null });
    expect([ids(nulls), nulls.pod.initContainers[0].securityContext.runAsNonRoot]).toEqual([null, true]);
    expect(ids(await renderChart({ runAsUser: 1000680000, fsGroup: 0 }))).toEqual(
      expect.arrayContaining(['"runAsUser":1000680000', '"fsGroup":0']),
    );
  });

  it.each([
    [{ settings: { publishCa: 'crd/a.b' } }, /publishCa needs certferry.rbac.publishCa=true/],
    [{ bundles: { a: { publishCa: ['crd/a.b'] } } }, /publishCa needs certferry.rbac.publishCa=true/],
    [
      { settings: { publishCa: 'crd/a.b' }, mode: 'init', rbac: { create: false } },
      /only a sidecar keeps a CA published/,
    ],
    [{ settings: { publishCa: 'webhook/a' }, rbac: { publishCa: true } }, /"webhook\/a" is not KIND\/NAME/],
    [{ settings: { selector: 'a=b' } }, /selector needs certferry.rbac.discovery=true/],
    [{ settings: { selector: 'a=b' }, rbac: { discovery: true } }, /Set certferry.settings.source to null/],
    [{ settings: { source: 'secret://*/a' } }, /is not NAME or NAMESPACE\/NAME/],
    [{ settings: { roleArn: null } }, /schema/],
    [{ settings: { source: 'secret://{pod}-tls' } }, /List the pods' names in certferry.pods/],
    [{ settings: { rollout: 'self' }, rbac: { rollout: true } }, /Write rollout as KIND\/NAME/],
    [{ settings: { app: 'Redis' } }, /annotation certferry\/app.*or set reloadCommand or rollout/],
    [{ settings: { app: 'postgres' } }, /postgres is reloaded by its own client/],
    [{ shareProcessNamespace: false }, /a signal needs shared processes.*certferry.shareProcessNamespace=true/],
    [{ shareProcessNamespace: false, settings: { app: null }, bundles: { a: { pidFile: '/a' } } }, /shared processes/],
    [{ serviceAccount: DEFAULT_ACCOUNT }, /"default" would gain it. Set certferry.serviceAccount.name/],
    [{ settings: { dir: 'tls' } }, /settings.dir: "tls" is not the absolute path/],
    [{ bundles: { a: { watchVariables: 'a' } } }, /annotation certferry\/watch-env/],
  ])('refuses %j', (values, message) => expect(renderChart(values)).rejects.toThrow(message));

  it("makes a canary's Lease and Secret once, and leaves what they hold alone in an upgrade", async () => {
    const { namespace, upgrade, roles } = await release();
    const lease = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases/web`;
    const secret = `${namespace.core}/secrets/certferry-web`;
    const values = { settings: { canary: 'web' }, bundles: { a: {}, b: {} } };
    await upgrade(values);
    const [{ rules }] = await roles(namespace.name);
    expect(rules.filter(({ resourceNames }) => resourceNames?.includes('certferry-web'))).toMatchObject([
      { resources: ['secrets'], verbs: ['get', 'patch'] },
    ]);
    const empty = await namespace.call('GET', secret);
    expect([empty.type, empty.data]).toEqual(['Opaque', undefined]);
    const metadata = { annotations: { 'certferry/canary': '{"a":1}' } };
    const data = { 'a.json': btoa('kept') };
    const { metadata: written } = await namespace.call('PATCH', lease, { metadata });
    await namespace.call('PATCH', secret, { data });
    await upgrade({ ...values, port: 9000, rbac: { create: false } });
    expect((await namespace.call('GET', lease)).metadata).toMatchObject({ ...metadata, uid: written.uid });
    expect(await namespace.call('GET', secret)).toMatchObject({ data, metadata: { uid: empty.metadata.uid } });
  });

  it.each([
    ['/etc/tls/', {}, undefined, { mountPath: '/etc/tls', subPath: 'certs' }],
    ['/var/run/certferry-tls', {}, undefined, { mountPath: '/var/run/certferry-tls', subPath: 'certs' }],
    ['/var/run/certferry/tls', {}, '/var/run/certferry/tls', { mountPath: '/var/run/certferry' }],
    [
      '/tmp/tls',
      { volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }] },
      '/tmp/tls',
      { mountPath: '/var/run/certferry' },
    ],
  ])('has the sidecar write where the application finds the dir %s', async (dir, values, written, mount) => {
    const { pod } = await renderChart({ settings: { dir }, ...values });
    expect(variablesOf(pod.initContainers[0]).CERTFERRY_DIR).toBe(written);
    expect(pod.containers[0].volumeMounts.at(-1)).toEqual({ name: 'certferry', readOnly: true, ...mount });
  });

  it('shares no processes and needs no consent, and may use the default account, where nothing calls for either', async () => {
    const settings = { source: 'aws-sm://web', reloadUrl: 'http://127.0.0.1/reload' };
    for (const shareProcessNamespace of [true, false]) {
      const chart = await renderChart({ settings, shareProcessNamespace, serviceAccount: DEFAULT_ACCOUNT });
      expect([chart.pod.shareProcessNamespace, chart.all('RoleBinding')]).toEqual([undefined, []]);
    }
  });

  it('passes on headers as lines, and names the object of each pod', async () => {
    const healthHeaders = ['Accept: text/html, */*', 'Host: web'];
    const { pod, objects } = await renderChart({
      settings: {
        source: 'secret://{pod}-tls',
        ca: 'configmap://roots public',
        healthUrl: 'http://127.0.0.1/',
        healthHeaders,
      },
      pods: ['db-0', 'db-1'],
    });
    const { spec } = readOptions({ ...variablesOf(pod.initContainers[0]), POD_NAME: 'db-1' }, {}).bundles;
    expect(spec.healthHeaders.map((header) => header.join(': '))).toEqual(healthHeaders);
    expect(spec.source).toMatchObject([{ label: 'secret://db-1-tls' }]);
    expect(grantedBy(objects).map((rule) => rule.split('/')[1])).toEqual([
      'events *',
      'configmaps roots',
      'secrets db-0-tls',
      'secrets db-1-tls',
    ]);
  });

  it('names a missing namespace before an upgrade changes anything, and can go on without it', async () => {
    const { namespace, upgrade, roles, history } = await release();
    const [present, absent] = [(await newNamespace(inject('cluster'))).name, uniqueName()];
    const bundles = Object.fromEntries([present, absent].map((team) => [team, { source: `secret://${team}/tls` }]));
    await upgrade({ bundles: {} });
    await expect(upgrade({ bundles })).rejects.toThrow(new RegExp(`do not exist: ${absent}\\. .*missingNamespaces`));
    expect((await history()).map(({ status }) => status)).toEqual(['deployed']);

    const skipping = { bundles, rbac: { missingNamespaces: 'skip' } };
    expect(await upgrade(skipping)).toContain(`the namespace ${absent} does not exist`);
    expect(await roles(present)).toHaveLength(1);
    await namespace.call('POST', '/api/v1/namespaces', { metadata: { name: absent } });
    expect(await upgrade(skipping)).not.toContain('does not exist');
    expect(await roles(absent)).toHaveLength(1);
  });
});

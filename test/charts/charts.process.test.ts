import { expect, inject, it } from 'vitest';
import { readOptions } from '../../src/config/options.ts';
import { recipeBundles } from '../support/docs.ts';
import { renderChart } from '../support/helm.ts';
import { newNamespace } from '../support/kube.ts';
import { needs } from '../support/needs.ts';

const names = (items = []) => items.map(({ name }) => name);
const variablesOf = (container) =>
  Object.fromEntries(container.env.map(({ name, value = '' }) => [name, value.replaceAll('$$', '$')]));
const grants = (chart) =>
  chart
    .all('Role')
    .flatMap(({ metadata, rules }) =>
      rules.map(
        ({ verbs, resources, resourceNames }) => `${metadata.namespace}: ${verbs} ${resources} ${resourceNames ?? '*'}`,
      ),
    );

needs('helm')('the charts', () => {
  it('give a native sidecar with every safeguard by default', async () => {
    const chart = await renderChart();
    const { pod } = chart;
    const [[sidecar], [nginx]] = [pod.initContainers, pod.containers];
    expect(sidecar).toMatchObject({
      restartPolicy: 'Always',
      startupProbe: { periodSeconds: 1, exec: { command: expect.arrayContaining(['9753/readyz']) } },
      ports: [{ name: 'certferry' }],
    });
    expect(sidecar.readinessProbe).toBeUndefined();
    expect(pod).toMatchObject({
      shareProcessNamespace: true,
      automountServiceAccountToken: false,
      securityContext: { fsGroup: 65533 },
    });
    expect(sidecar.securityContext.runAsUser).toBe(nginx.securityContext.runAsUser);
    expect(sidecar.securityContext.runAsGroup).not.toBe(nginx.securityContext.runAsGroup);
    expect(nginx.volumeMounts.filter(({ name }) => name.startsWith('certferry'))).toEqual([
      { name: 'certferry', mountPath: '/var/run/certferry', readOnly: true },
    ]);
    expect(pod.volumes.find(({ name }) => name === 'certferry').emptyDir.medium).toBe('Memory');
    expect(grants(chart)).toEqual(['shop: create,patch events *', 'shop: get,list,watch secrets web-tls']);
  });

  it.each([
    ['native', ['certferry'], ['nginx']],
    ['init', ['certferry-init'], ['nginx']],
    ['classic', ['certferry-init'], ['nginx', 'certferry']],
  ])('give a %s pod that the restricted Pod Security level admits', async (mode, initContainers, containers) => {
    const namespace = await newNamespace(inject('cluster'));
    await namespace.call('PATCH', namespace.core, {
      metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
    });
    await namespace.account([]);
    const create = (spec) =>
      namespace.call('POST', `${namespace.core}/pods?dryRun=All&fieldValidation=Strict`, {
        metadata: { name: 'web' },
        spec,
      });
    const { pod } = await renderChart({ mode });
    await expect.poll(() => create({ ...pod, hostIPC: true }).catch(({ status }) => status)).toBe(403);
    const { spec } = await create(pod);
    expect([names(spec.initContainers), names(spec.containers)]).toEqual([initContainers, containers]);
  });

  it('give no token and no Role to a pod that reads only AWS, and annotate it for IRSA', async () => {
    const irsaRoleArn = 'arn:aws:iam::111122223333:role/pod';
    const chart = await renderChart({
      settings: { source: 'aws-sm://prod/web', app: null },
      serviceAccount: { irsaRoleArn },
    });
    expect([grants(chart), names(chart.pod.volumes), chart.pod.shareProcessNamespace]).toEqual([
      [],
      ['config', 'tmp', 'certferry', 'certferry-force'],
      undefined,
    ]);
    expect(chart.all('ServiceAccount')[0].metadata.annotations).toEqual({ 'eks.amazonaws.com/role-arn': irsaRoleArn });
  });

  it('turn settings into variables that certferry reads back', async () => {
    const reloadCommand = ['echo', '$(HOME) a, "b"'];
    const settings = {
      reloadCommand,
      formats: ['der', 'env'],
      allowExpired: true,
      fileMode: '0440',
      keystorePasswordFrom: 'secret://a#b',
    };
    const { pod } = await renderChart({ settings, port: 9000 });
    expect(pod.initContainers[0].env.find(({ name }) => name === 'CERTFERRY_RELOAD_COMMAND').value).toContain(
      '$$(HOME)',
    );
    expect(readOptions(variablesOf(pod.initContainers[0]), {})).toMatchObject({
      listen: { port: 9000 },
      bundles: { spec: { reloadCommand, formats: ['der', 'env'], allowExpired: true, fileMode: 0o440 } },
    });
  });

  it('derive RBAC from bundles, and keep the pod template as it is when one is added', async () => {
    const bundles = recipeBundles('A certificate per team');
    const kafka = { ...recipeBundles('Java and Kafka').kafka, ca: ['configmap://b?optional', 'Secret://a#ca.crt'] };
    const [before, after] = await Promise.all([
      renderChart({ bundles: {} }),
      renderChart({ bundles: { ...bundles, kafka } }),
    ]);
    expect(after.pod).toEqual(before.pod);
    expect(grants(after).sort()).toEqual([
      'payments: get,list,watch secrets gateway-tls',
      'search: get,list,watch secrets gateway-tls',
      'shop: create,patch events *',
      'shop: get,list,watch configmaps b,web-certferry',
      'shop: get,list,watch secrets a',
    ]);
    const config = after.all('ConfigMap').find(({ metadata }) => metadata.name === 'web-certferry').data['config.yaml'];
    const specs = await readOptions(variablesOf(after.pod.initContainers[0]), {}).bundles.parse(Buffer.from(config));
    expect(names(specs)).toEqual(['kafka', 'payments', 'search']);
  });

  it('grant a rollout only on request, and on that one name', async () => {
    const settings = { rollout: 'deployment/web' };
    await expect(renderChart({ settings })).rejects.toThrow(/needs certferry.rbac.rollout=true/);
    expect(grants(await renderChart({ settings, rbac: { rollout: true } }))).toContain(
      'shop: get,patch deployments web',
    );
  });

  it.each([
    { settings: { rolArn: 'x' } },
    { settings: { roleArn: '' } },
    { settings: { fileMode: 288 } },
    { mode: 'sidecar' },
    { bundles: { '../x': {} } },
  ])('refuse the values %j', (values) => expect(renderChart(values)).rejects.toThrow(/schema/));
});

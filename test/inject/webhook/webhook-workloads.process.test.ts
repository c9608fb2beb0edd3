import { expect, it } from 'vitest';
import { ADOPT, WORKLOADS, accessOf, collectionOf, plainPod, workloadOf } from '../../support/injector.ts';
import { mayRead } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { webhookScene } from '../../support/webhook-scene.ts';

const typo = plainPod({ 'certferry/volume': 'tls', 'certferry/proces': 'nginx' });

needs('kube-apiserver', 'helm')('the webhook, called for workloads', () => {
  it('refuses a typo in each kind, leaves a good one as it is, and refuses annotations on the workload', async () => {
    const { tryOut } = await webhookScene();
    for (const kind of WORKLOADS) {
      expect((await tryOut(workloadOf(kind, typo))).refusal, kind).toMatch(/did you mean certferry\/process\?/);
      const good = await tryOut(workloadOf(kind, plainPod()));
      expect(good, kind).toMatchObject({ object: workloadOf(kind, plainPod()), warnings: [] });
      expect(JSON.stringify(good.object)).not.toMatch(/initContainers|certferry\/injected/);
      const misplaced = { ...workloadOf(kind, plainPod(null)), metadata: { name: 'web', annotations: ADOPT } };
      expect((await tryOut(misplaced)).refusal).toMatch(/is not on the pod. Move it to spec/);
    }
    const wrongVolume = plainPod({ 'certferry/volume': 'web-tls' });
    expect((await tryOut(workloadOf('Deployment', wrongVolume))).refusal).toMatch(/did you mean "tls"/);
  });

  it("refuses a wrong prefix, and a label in an annotation's place", async () => {
    const { tryOut } = await webhookScene();
    const labelled = plainPod({});
    labelled.metadata.labels['certferry/volume'] = 'tls';
    for (const kind of ['Deployment', 'CronJob', 'Pod']) {
      const refusalOf = async (pod) => (await tryOut(kind === 'Pod' ? pod : workloadOf(kind, pod))).refusal;
      expect(await refusalOf(plainPod({ 'certferry.io/volume': 'tls' }))).toMatch(/start with "certferry\/"/);
      expect(await refusalOf(labelled)).toMatch(/Make it an annotation/);
    }
  });

  it('only warns of a wrong prefix that a workload had already, or that a controller copied', async () => {
    const { tryOut, webhook } = await webhookScene();
    const pod = plainPod({ 'certferry.io/volume': 'tls' });
    const warned = [expect.stringMatching(/start with "certferry\/"/)];
    const [oldObject, object] = ['1', '2'].map((hostname) => workloadOf('Deployment', { ...pod, spec: { hostname } }));
    expect(await webhook.review('/validate', object, { operation: 'UPDATE', oldObject })).toMatchObject({
      allowed: true,
      warnings: warned,
    });
    pod.metadata.ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', uid: 'u' }];
    expect(await tryOut(pod)).toMatchObject({ object: { kind: 'Pod' }, warnings: warned });
  });

  it('warns of each missing permission that mount access does not make up for', async () => {
    const { tryOut, namespace } = await webhookScene();
    const annotations = {
      ...ADOPT,
      'certferry/ca': 'configmap://pki/roots',
      'certferry/rollout': 'deployment/web',
      'certferry/publish-ca': 'crd/widgets.example.com',
    };
    await namespace.grant('default', [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['get'] }]);
    const { object, warnings } = await tryOut(workloadOf('Deployment', plainPod(annotations)));
    expect(object).toBeDefined();
    expect(warnings.map((warning) => /\/default may not (.*) \(needed/.exec(warning)?.[1])).toEqual([
      'get, list, watch configmaps pki/roots',
      'get, list, watch, patch customresourcedefinitions widgets.example.com',
      `patch deployments ${namespace.name}/web`,
    ]);
  });

  it('gives the pods a Role that was applied just after their workload', async () => {
    const { tryOut, namespace } = await webhookScene();
    await tryOut(workloadOf('Deployment', plainPod()));
    await namespace.grant('default', [mayRead('secrets', 'web-tls')]);
    expect(accessOf((await tryOut(plainPod())).object)).toBe('watch');
  });

  it('never blocks an update that leaves a wrong template alone', async () => {
    const { create, patch, tryOut, namespace, chart } = await webhookScene();
    const configuration = chart.one('ValidatingWebhookConfiguration');
    const path = `${collectionOf(configuration)}/${configuration.metadata.name}`;
    const { webhooks } = await namespace.call('GET', path);
    const workloads = ['Deployment', 'CronJob'].map((kind) => workloadOf(kind, typo));
    // As for a workload that is older than the injector.
    await namespace.call('PATCH', path, { webhooks: [] });
    for (const workload of workloads) await expect.poll(async () => (await create(workload)).object).toBeDefined();
    await namespace.call('PATCH', path, { webhooks });
    await expect.poll(async () => (await tryOut(workloadOf('Job', typo))).refusal).toBeDefined();

    const [deployment, cronJob] = workloads;
    const scaled = await patch(deployment, { metadata: { labels: { a: 'b' } }, spec: { replicas: 0 } });
    expect(scaled).toMatchObject({ object: { spec: { replicas: 0 } }, warnings: [] });
    expect((await patch(cronJob, { spec: { suspend: true } })).object.spec.suspend).toBe(true);
    const edit = (annotations) => patch(deployment, { spec: { template: { metadata: { annotations } } } });
    expect((await edit({ note: 'x' })).refusal).toMatch(/certferry\/proces"/);
    expect((await edit({ 'certferry/proces': null })).refusal).toBeUndefined();
  });
});

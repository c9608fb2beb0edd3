// An annotation gives a pod's author nothing that they could not write into the pod themselves.
import { expect, it } from 'vitest';
import { SETTINGS } from '../../../src/config/settings.ts';
import { POD_KEYS, annotationOf } from '../../../src/api/annotations.ts';
import { ADOPT, IMAGE, plainPod, sidecarsOf, submit } from '../../support/injector.ts';
import { needs } from '../../support/needs.ts';
import { until } from '../../support/processes.ts';
import { webhookScene } from '../../support/webhook-scene.ts';

const VALUES = ['example.com/other:1', '/var/lib/kubelet', '$(POD_NAME)', '0', 'true', 'secret://kube-system/other'];

needs('kube-apiserver', 'helm')('an annotation', () => {
  it('cannot choose the image, the account or a volume beyond the namespace, whatever it holds', async () => {
    const { tryOut } = await webhookScene();
    const refusalOf = async (name, value) =>
      (await tryOut(plainPod({ ...ADOPT, [`certferry/${name}`]: value }))).refusal;
    for (const name of ['image', 'image-pull-policy', 'service-account', 'security-context'])
      expect(await refusalOf(name, 'x')).toMatch(/unknown annotation/);
    expect(await refusalOf('resources', 'x')).toMatch(/lets no pod choose them/);
    expect(await refusalOf('env', 'NODE_OPTIONS=--inspect')).toMatch(/certferry\/env: .*reference/i);

    const names = [...POD_KEYS, ...Object.keys(SETTINGS), 'injected'].map(annotationOf);
    const pods = [];
    for (const name of names) {
      const answers = await Promise.all(VALUES.map((value) => tryOut(plainPod({ ...ADOPT, [name]: value }))));
      for (const { object, refusal } of answers) {
        if (object) pods.push(object);
        else expect(refusal).toMatch(/denied the request: .*certferry\//);
      }
    }
    expect(pods.length).toBeGreaterThan(30);
    for (const pod of pods) {
      expect(pod.spec.serviceAccountName).toBe('default');
      expect(Object.keys(pod.spec).filter((key) => key.startsWith('host'))).toEqual([]);
      for (const volume of pod.spec.volumes) {
        const fields = volume.downwardAPI?.items.map(({ fieldRef }) => fieldRef.fieldPath);
        if (fields) expect(fields).toEqual(["metadata.annotations['certferry/force']"]);
        else expect(['secret', 'configMap', 'emptyDir', 'projected']).toContain(Object.keys(volume)[1]);
      }
      const [sidecar, ...more] = sidecarsOf(pod);
      if (pod.metadata.annotations['certferry/inject'] === '0') {
        expect(sidecar).toBeUndefined();
        continue;
      }
      expect([sidecar.image, sidecar.command, sidecar.args, more]).toEqual([IMAGE, undefined, ['run'], []]);
      expect(sidecar.securityContext).toMatchObject({ allowPrivilegeEscalation: false, runAsNonRoot: true });
      expect(sidecar.securityContext.capabilities).toEqual({ drop: ['ALL'] });
      for (const { value = '' } of sidecar.env) expect(value.replaceAll('$$', '')).not.toContain('$');
    }
  });

  it('cannot get a root sidecar past Pod Security', async () => {
    const { tryOut, namespace } = await webhookScene();
    const [container] = plainPod().spec.containers;
    const asRoot = plainPod(
      { ...ADOPT, 'certferry/run-as-user': '0' },
      { securityContext: {}, containers: [container] },
    );
    expect(sidecarsOf((await tryOut(asRoot)).object)[0].securityContext.runAsUser).toBe(0);
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await namespace.call('PATCH', namespace.core, { metadata: { labels } });
    await expect.poll(async () => (await tryOut(asRoot)).refusal).toMatch(/PodSecurity.*"certferry".*runAsUser=0/);
  });

  it("cannot borrow the injector's rights, which cover no team's Secret and no Role", async () => {
    const { account, namespace, home, chart } = await webhookScene();
    const may = async (verb, resource, more) => {
      const spec = { resourceAttributes: { verb, resource, ...more } };
      const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
      return (await submit(account, 'POST', path, { spec })).object.status.allowed;
    };
    const hooks = ['mutatingwebhookconfigurations', { group: 'admissionregistration.k8s.io' }];
    const own = { ...hooks[1], name: chart.one('MutatingWebhookConfiguration').metadata.name };
    await until('its own Secret', () => may('watch', 'secrets', { namespace: home.name, name: 'certferry-tls' }));
    await until('its own webhook', () => may('patch', hooks[0], own));
    const inTeam = { namespace: namespace.name };
    const answers = await Promise.all([
      may('get', 'secrets', { ...inTeam, name: 'certferry-tls' }),
      may('list', 'secrets', { namespace: home.name }),
      may('create', 'roles', { ...inTeam, group: 'rbac.authorization.k8s.io' }),
      may('patch', 'pods', inTeam),
      may('patch', hooks[0], { ...hooks[1], name: 'other' }),
      may('create', ...hooks),
    ]);
    expect(answers).toEqual(Array(6).fill(false));
  });
});

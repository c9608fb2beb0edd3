// What managed clusters and GitOps tools do to the charts.
import { once } from 'node:events';
import fs from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, inject, it } from 'vitest';
import { ROOT } from '../support/build.ts';
import { helm } from '../support/helm.ts';
import { collectionOf, plainPod, renderInjector, submit } from '../support/injector.ts';
import { newNamespace, writeKubeconfig } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { scene } from '../support/scene.ts';

const podOf = (chart) => chart.one('Deployment').spec.template.spec;

/** A release of the injector with no pods behind it, so that each pod which it is asked about is refused. */
async function injectorRelease() {
  const [stage, cluster] = [scene(), inject('cluster')];
  const [home, shop, other] = await Promise.all([1, 2, 3].map(() => newNamespace(cluster)));
  await Promise.all([home, shop, other].map((namespace) => namespace.account([], 'default')));
  const env = {
    HOME: stage.path(),
    KUBECONFIG: writeKubeconfig(stage.path('kubeconfig'), { ...cluster, namespace: home.name }),
  };
  stage.after(() => helm(['uninstall', 'certferry'], { env }));
  const upgrade = (namespaces) =>
    helm(
      [
        'upgrade',
        '--install',
        'certferry',
        'charts/injector',
        `--set=namespaces={${namespaces.map(({ name }) => name)}}`,
      ],
      {
        env,
      },
    );
  async function asks({ name }, pod = plainPod()) {
    const { refusal = '' } = await submit(cluster, 'POST', `${collectionOf(pod, name)}?dryRun=All`, pod);
    return refusal.includes('pods.injector.certferry');
  }
  /** As AKS does to each webhook. */
  async function rewriteSelectors() {
    for (const kind of ['mutating', 'validating']) {
      const path = `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations/certferry.${home.name}`;
      const object = await home.call('GET', path);
      for (const { namespaceSelector } of object.webhooks)
        (namespaceSelector.matchExpressions ??= []).push({ key: 'control-plane', operator: 'DoesNotExist' });
      await home.call('PUT', `${path}?fieldManager=admissionsenforcer`, object);
    }
  }
  return { home, shop, other, upgrade, asks, rewriteSelectors };
}

needs('helm', 'etcd')('the charts', () => {
  it('upgrade, and take another namespace, after another field manager has changed the selectors', async () => {
    const { home, shop, other, upgrade, asks, rewriteSelectors } = await injectorRelease();
    await upgrade([shop]);
    await expect.poll(() => asks(shop)).toBe(true);
    expect([await asks(other), await asks(home)]).toEqual([false, false]);

    await rewriteSelectors();
    await upgrade([shop, other]);
    await expect.poll(() => asks(other)).toBe(true);
    expect(await asks(shop, plainPod({ 'certferry/volume': 'tls', 'certferry/inject': 'false' }))).toBe(false);

    // The API server could not call the injector just now, so it must have the series that the alert reads.
    const chart = await renderInjector({ certferry: { alerts: { enabled: true } } });
    const [, name, labels] = /(apiserver_\w+)\{(.*?)\}/.exec(
      chart.all('PrometheusRule')[1].spec.groups[0].rules[0].expr,
    );
    const { server, ca, token } = inject('cluster');
    const [reply] = await once(
      get(`${server}/metrics`, { ca, headers: { authorization: `Bearer ${token}` } }),
      'response',
    );
    const series = (await text(reply)).split('\n').filter((line) => line.startsWith(`${name}{`));
    expect(series.filter((line) => labels.split(',').every((label) => line.includes(label)))).toHaveLength(1);
  });

  it.each(['injector', 'example'])('give %s from a copy without links, as Flux takes it from Git', async (name) => {
    const stage = scene();
    const filter = (path) => !fs.lstatSync(path).isSymbolicLink();
    fs.cpSync(join(ROOT, 'charts'), stage.path('charts'), { recursive: true, filter });
    const run = (...args) => helm([...args, stage.path('charts', name)], { env: { HOME: stage.path() } });
    await run('dependency', 'build', '--skip-refresh');
    expect(await run('template', 'web')).toContain('CERTFERRY_SOURCE');
  });

  it("keep AKS's enforcer off the webhooks, and give the injector a priority", async () => {
    const chart = await renderInjector();
    for (const { metadata } of chart.objects.filter(({ webhooks }) => webhooks))
      expect(metadata.annotations).toEqual({ 'admissions.enforcer/disabled': 'true' });
    expect(podOf(chart).priorityClassName).toBe(chart.one('PriorityClass').metadata.name);
    const own = await renderInjector({ priorityClassName: 'critical' });
    expect([podOf(own).priorityClassName, own.all('PriorityClass')]).toEqual(['critical', []]);
  });

  it("put the injector on the node's network, on ports that nothing else there has", async () => {
    await expect(renderInjector({ hostNetwork: true })).rejects.toThrow(/10250 is the kubelet's. Set port/);
    await expect(renderInjector({ port: 9754 })).rejects.toThrow(/port, healthPort and certferry.port must differ/);
    const chart = await renderInjector({ hostNetwork: true, port: 10260, healthPort: 10261, allowResources: true });
    expect(podOf(chart)).toMatchObject({ hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' });
    expect(podOf(chart).containers[0].args).toEqual(
      expect.arrayContaining(['--listen=:10260', '--health-listen=:10261', '--allow-resources']),
    );
    // A new pod cannot start beside the old one on its node.
    expect(chart.one('Deployment').spec.strategy.rollingUpdate).toEqual({ maxUnavailable: 1, maxSurge: 0 });
  });
});

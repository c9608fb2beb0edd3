import { X509Certificate, createPrivateKey } from 'node:crypto';
import { expect, it } from 'vitest';
import { renderInjector } from '../support/injector.ts';
import { needs } from '../support/needs.ts';

const podOf = (chart) => chart.one('Deployment').spec.template.spec;
const settingsOf = (chart) =>
  Object.fromEntries(podOf(chart).initContainers[0].env.map(({ name, value }) => [name, value]));

needs('helm')("the injector's chart", () => {
  it('makes a certificate for its Service, and leaves each caBundle to its own sidecar', async () => {
    const chart = await renderInjector();
    const { data } = chart.one('Secret');
    const [leaf, ca] = [data['tls.crt'], data['ca.crt']].map((pem) => new X509Certificate(atob(pem)));
    expect(leaf.checkHost(`${chart.one('Service').metadata.name}.injector.svc`)).toBe('certferry.injector.svc');
    expect([leaf.verify(ca.publicKey), leaf.checkPrivateKey(createPrivateKey(atob(data['tls.key'])))]).toEqual([
      true,
      true,
    ]);
    const configurations = chart.objects.filter(({ webhooks }) => webhooks);
    expect(JSON.stringify(configurations)).not.toContain('caBundle');
    expect(settingsOf(chart).CERTFERRY_PUBLISH_CA.split(',').sort()).toEqual(
      configurations.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`).sort(),
    );
    expect(chart.one('Deployment').spec.replicas).toBe(2);
    expect(chart.one('PodDisruptionBudget').spec.selector).toEqual(chart.one('Deployment').spec.selector);
    for (const { matchConditions } of configurations.flatMap(({ webhooks }) => webhooks))
      expect(matchConditions[0].expression).toBe('request.namespace != "injector"');
    expect(podOf(chart).containers[0].args.join(' ')).not.toContain('resources');
  });

  it('takes a Secret, an image and resources from its values', async () => {
    const certferry = { image: { repository: 'example.com/c', tag: '7' }, resources: { limits: { memory: '1Gi' } } };
    const chart = await renderInjector({ tls: { secretName: 'mine' }, certferry, nodeSelector: { pool: 'system' } });
    expect(chart.all('Secret')).toEqual([]);
    expect(settingsOf(chart).CERTFERRY_SOURCE).toBe('secret://mine');
    expect(chart.one('Role').rules).toMatchObject([{ resources: ['events'] }, { resourceNames: ['mine'] }]);
    const { containers, nodeSelector } = podOf(chart);
    expect([containers[0].image, nodeSelector]).toEqual(['example.com/c:7', { pool: 'system' }]);
    expect(containers[0].args.join(' ')).toMatch(/--image=example.com\/c:7 .*--resources={"limits":{"memory":"1Gi"}/);
  });

  it('grants the rights of refreshMounts only on request, in the served namespaces, and not to the webhook', async () => {
    const listsSecrets = (rule) => rule.resources.includes('secrets') && !rule.resourceNames;
    const grants = async (values) => {
      const { objects } = await renderInjector(values);
      const roles = objects.filter(({ rules }) => rules?.some(listsSecrets)).map(({ metadata }) => metadata.name);
      return objects
        .filter(({ roleRef }) => roles.includes(roleRef?.name))
        .map(({ metadata, subjects }) => `${metadata.namespace ?? 'cluster'}: ${subjects.map(({ name }) => name)}`);
    };
    expect(await grants({})).toEqual([]);
    expect(await grants({ refreshMounts: true })).toEqual(['cluster: certferry-refresh-mounts']);
    expect(await grants({ refreshMounts: true, namespaces: ['shop', 'search'] })).toEqual([
      'shop: certferry-refresh-mounts',
      'search: certferry-refresh-mounts',
    ]);
  });

  it('stops waiting for the API server before the API server stops waiting for it', async () => {
    expect(podOf(await renderInjector({ timeoutSeconds: 1 })).containers[0].args).toContain('--api-timeout=400ms');
  });

  it('shares no name with a release in another namespace', async () => {
    const charts = await Promise.all(
      ['a', 'b'].map((namespace) => renderInjector({ refreshMounts: true }, { namespace })),
    );
    const names = charts.flatMap(({ objects }) =>
      objects.map(({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`),
    );
    expect(new Set(names).size).toBe(names.length);
  });

  it('leaves its own IDs to OpenShift', async () => {
    const ids = /"(runAsUser|runAsGroup|fsGroup)"/;
    expect(JSON.stringify(podOf(await renderInjector()))).toMatch(ids);
    const onOpenShift = await renderInjector({}, { args: ['--api-versions', 'security.openshift.io/v1'] });
    expect(JSON.stringify(podOf(onOpenShift))).not.toMatch(ids);
  });

  it.each([
    [{ image: { repository: 'x' } }, /image/],
    [{ namespaces: 'shop' }, /namespaces/],
    [{ namespaces: ['shop,search'] }, /namespaces/],
    [{ namespaces: ['injector'] }, /namespace of its own/],
    [{ port: 443 }, /port/],
    [{ certferry: { mode: 'init' } }, /annotation certferry\/mode/],
    [{ certferry: { settings: { source: 'secret://web-tls' } } }, /set tls.secretName/],
    [{ certferry: { bundles: { web: { source: 'secret://web-tls' } } } }, /certferry.bundles/],
  ])('refuses %j', async (values, message) => {
    const error = await renderInjector(values).catch((failure) => failure);
    expect(error.message.split('ended with')[1]).toMatch(message);
  });
});

import { describe, expect, it } from 'vitest';
import { SETTINGS, flagOf, publicSettings, variableOf } from '../../src/config/settings.ts';
import { injectPod } from '../../src/inject/inject-pod.ts';
import { IMAGE, injected, namesOf, permissionsIn, webPod } from '../support/injection.ts';

const source = 'secret://web-tls';
const container = (name, more) => ({ name, image: name, ...more });
const proxy = container('istio-proxy', { restartPolicy: 'Always' });

describe('annotations', () => {
  it.each([undefined, {}, { 'other/source': source }, { 'certferry/rolled-at': 'x', 'certferry/refreshed-at': 'x' }])(
    '%j ask for nothing',
    async (annotations) => {
      expect(injectPod({ ...webPod({}), metadata: { annotations } }, { image: IMAGE })).toBeUndefined();
    },
  );

  it('exist for every setting', async () => {
    const apart = ['roleArn', 'listen'];
    for (const key of Object.keys(publicSettings(SETTINGS)).filter((name) => !apart.includes(name))) {
      const { variables } = await injected(
        webPod({ [flagOf(key).slice(2)]: '', [key === 'ca' ? 'cert' : 'ca']: source }),
      );
      expect(variables).toHaveProperty(variableOf(key));
    }
  });

  it.each([
    [{ proces: 'nginx' }, /unknown annotation "certferry\/proces"; did you mean certferry\/process\?/],
    [{ source, image: 'mine' }, /unknown annotation "certferry\/image"/],
    [{ source, roleArn: 'x' }, /did you mean certferry\/role-arn/],
    [{ process: 'nginx' }, /nothing to fetch; set certferry\/volume, certferry\/source/],
    [{ source, 'poll-interval': 'soon' }, /^certferry\/poll-interval: "soon" is not a duration/],
    [{ source: `${source}?optinal` }, /^certferry\/source: unknown option .* did you mean "optional"/],
    [{ source, 'role-arn': '' }, /^certferry\/role-arn: it is empty/],
    [{ source, 'run-as-user': 101 }, /must be text; put the value in quotes/],
    [{ source, 'run-as-user': 'nginx' }, /not a user ID/],
    [
      { source, 'watch-variables': 'secret://a b' },
      /^certferry\/watch-variables: injection sets this itself; write certferry\/watch-env$/,
    ],
    [{ source, mode: 'sidecar' }, /use one of native, init, classic/],
    [{ source, containers: 'ngnix' }, /no container "ngnix"; did you mean "nginx"/],
    [{ source, 'mount-path': 'certs' }, /absolute path/],
    [{ source, 'mount-path': '/etc/tls/' }, /already mounts a volume at "\/etc\/tls"/],
    [{ source, listen: '127.0.0.1:9753' }, /the kubelet must reach this port/],
    [{ source, 'pid-file': '/run/nginx.pid' }, /in none of the pod's volumes/],
    [{ source, mode: 'init', 'publish-ca': 'crd/a.example.com' }, /only a sidecar keeps a CA published/],
    [{ bundles: 'a: { sorce: x }' }, /^certferry\/bundles: .*did you mean "source"/],
    [{ source: 'secret://pki/root', access: 'mount' }, /cannot mount secret:\/\/pki\/root from another namespace/],
    [{ selector: 'a=b', access: 'mount' }, /Use watch/],
  ])('%j are refused', (annotations, message) =>
    expect(injected(webPod(annotations))).rejects.toMatchObject({
      code: 'settings',
      message: expect.stringMatching(message),
    }),
  );

  it.each([
    [{ securityContext: { runAsUser: '101' } }, 'runAsUser must be a number, without quotes'],
    [{ containers: [container('app', { securityContext: { runAsGroup: '5' } })] }, 'runAsGroup must be a number'],
    [{ containers: [container('app', { ports: [{ containerPort: '9753' }] })] }, 'containerPort must be a number'],
    [{ securityContext: { supplementalGroups: ['5'] } }, 'a list of numbers'],
    [{ shareProcessNamespace: 'false' }, 'shareProcessNamespace must be true or false'],
  ])('are refused on the spec %j', (spec, message) =>
    expect(injected(webPod({ source }, spec))).rejects.toThrow(message),
  );

  it('may be typed with capitals and stray spaces in their values', async () => {
    const clean = await injected(webPod({ volume: 'tls', mode: 'init', access: 'mount' }));
    expect((await injected(webPod({ volume: ' tls\r\n', mode: 'Init ', access: 'MOUNT' }))).spec).toEqual(clean.spec);
  });

  it('keep $(NAME) as text', async () => {
    const { sidecar } = await injected(webPod({ source, 'reload-command': 'echo $(POD_NAME) $$' }));
    expect(sidecar.env).toContainEqual({ name: 'CERTFERRY_RELOAD_COMMAND', value: 'echo $$(POD_NAME) $$$$' });
  });

  it.each([
    'aws-ssm:///prod/web?path=/tls',
    'aws-sm://prod/web?raw&failover=eu-west-1',
    'arn:aws:acm:us-east-1:111122223333:certificate/12345678-1234-1234-1234-123456789012',
  ])('take the source %s, with no token and no rule', async (reference) => {
    const { variables, rules, spec } = await injected(webPod({ source: reference }));
    expect([variables.CERTFERRY_SOURCE, rules, namesOf(spec.volumes)]).toEqual([
      reference,
      [],
      ['tls', 'certferry', 'certferry-force'],
    ]);
  });
});

describe('a pod that was injected', () => {
  it('stays as it is after another webhook has added and reordered containers', async () => {
    const { pod, rules } = await injected(webPod({ volume: 'tls', process: 'nginx' }));
    pod.spec.initContainers.unshift(proxy);
    pod.spec.containers.unshift(container('logs', { securityContext: { runAsUser: 2000 } }));
    expect(injectPod(pod, { image: IMAGE, namespace: 'shop', defaultAccess: 'mount' })).toEqual({
      pod,
      rules,
      warnings: [],
    });
  });

  it('is refused if its annotations have changed since', async () => {
    const { pod } = await injected(webPod({ source }));
    pod.metadata.annotations['certferry/process'] = 'nginx';
    await expect(injected(pod)).rejects.toThrow(/Change the original manifest/);
  });

  it('passes no record to a pod that copies its annotations', async () => {
    const { pod, spec } = await injected(webPod({ source }));
    expect((await injected({ ...webPod({}), metadata: pod.metadata })).spec).toEqual(spec);
  });
});

describe('the sidecar', () => {
  it("goes after a mesh's native proxy and before the application's init containers", async () => {
    const initContainers = [container('istio-init'), proxy, container('migrate')];
    const { spec } = await injected(webPod({ source }, { initContainers }));
    expect(spec.initContainers.map(({ name, volumeMounts }) => [name, Boolean(volumeMounts)])).toEqual([
      ['istio-init', false],
      ['istio-proxy', false],
      ['certferry', true],
      ['migrate', true],
    ]);
  });

  it('takes other names and another port where its own are in use', async () => {
    const containers = [container('certferry', { ports: [{ name: 'certferry', containerPort: 9753 }] })];
    const { sidecar, spec, record, variables } = await injected(
      webPod({ source }, { containers, volumes: [{ name: 'certferry', emptyDir: {} }] }),
    );
    expect(record).toMatchObject({ container: 'certferry-2', port: 9754 });
    expect(sidecar).toMatchObject({
      ports: [{ name: 'certferry-2', containerPort: 9754 }],
      startupProbe: { exec: { command: ['/usr/local/bin/certferry', 'probe', '9754/readyz'] } },
      livenessProbe: { httpGet: { port: 'certferry-2' } },
    });
    expect([variables.CERTFERRY_LISTEN, namesOf(spec.volumes)]).toEqual([
      ':9754',
      ['certferry', 'certferry-2', 'certferry-token', 'certferry-force'],
    ]);
  });

  it('has a token of its own where the application has none', async () => {
    const { spec, sidecar, app } = await injected(webPod({ source }, { automountServiceAccountToken: false }));
    expect(spec.automountServiceAccountToken).toBe(false);
    expect([namesOf(sidecar.volumeMounts), namesOf(app.volumeMounts)]).toEqual([
      ['certferry', 'certferry-token', 'certferry-force'],
      ['tls', 'certferry'],
    ]);
  });

  it("has the identity that EKS's webhook gave the application before it, and none of its other variables", async () => {
    const folder = '/var/run/secrets/eks.amazonaws.com/serviceaccount';
    const env = [
      { name: 'AWS_ROLE_ARN', value: 'arn:aws:iam::111122223333:role/pod' },
      { name: 'AWS_WEB_IDENTITY_TOKEN_FILE', value: `${folder}/token` },
    ];
    const mount = { name: 'aws-iam-token', mountPath: folder, readOnly: true };
    const containers = [container('app', { env: [...env, { name: 'PASSWORD', value: 'x' }], volumeMounts: [mount] })];
    const { sidecar } = await injected(webPod({ source: 'aws-sm://web' }, { containers }));
    expect(sidecar.env.filter(({ name }) => !/^(CERTFERRY|POD)_/.test(name))).toEqual(env);
    expect(sidecar.volumeMounts).toContainEqual(mount);
    expect((await injected(webPod({ source }, { containers }))).variables).not.toHaveProperty('AWS_ROLE_ARN');
  });

  it('is never a classic one in a pod that must complete', () =>
    expect(injected(webPod({ source, mode: 'classic' }, { restartPolicy: 'Never' }))).rejects.toThrow(
      /never complete/,
    ));
});

describe('its user', () => {
  const signalled = (annotations, securityContext) =>
    injected(webPod({ source, process: 'nginx', ...annotations }, { securityContext, containers: [container('app')] }));

  it("is the application's, with a group of its own that the pod joins, and fsGroup is left alone", async () => {
    const { sidecar, spec, warnings } = await signalled({ 'run-as-user': '101' }, { supplementalGroups: [5] });
    expect(sidecar.securityContext).toMatchObject({ runAsUser: 101, runAsGroup: 65532, runAsNonRoot: true });
    expect([spec.securityContext, spec.shareProcessNamespace, warnings]).toEqual([
      { supplementalGroups: [5, 65532] },
      true,
      [],
    ]);
    expect((await signalled({}, { runAsUser: 7, fsGroup: 9 })).spec.securityContext).toEqual({
      runAsUser: 7,
      fsGroup: 9,
    });
  });

  it('is root with only CAP_KILL if that is unknown, and an error under runAsNonRoot', async () => {
    const { sidecar, warnings } = await signalled({}, {});
    expect(sidecar.securityContext).toMatchObject({ runAsUser: 0, capabilities: { drop: ['ALL'], add: ['KILL'] } });
    expect(warnings).toEqual([expect.stringMatching(/root with only CAP_KILL.*certferry\/run-as-user/)]);
    await expect(signalled({}, { runAsNonRoot: true })).rejects.toThrow(/^certferry\/run-as-user: .*runAsNonRoot/);
  });

  it('is left to the platform on request', async () => {
    const { spec } = await signalled({ 'run-as-user': 'platform' }, { runAsNonRoot: true });
    expect(JSON.stringify(spec)).not.toMatch(/runAsUser|runAsGroup|fsGroup|supplementalGroups/);
  });
});

describe('its rules', () => {
  it('are wide unless they read named objects in its own namespace', async () => {
    const { rules } = await injected(
      webPod({
        source: `${source}, secret://shop/more`,
        'expect-issuer': 'public configmap://pki/roots',
        'publish-ca': 'crd/a.example.com',
        rollout: 'deployment/web',
        events: 'true',
      }),
    );
    const permissions = (wide) =>
      permissionsIn(
        rules.filter((rule) => rule.wide === wide),
        'shop',
      );
    expect(permissions(false)).toEqual([
      'shop: get,list,watch /secrets more',
      'shop: get,list,watch /secrets web-tls',
      'shop: create,patch /events *',
    ]);
    expect(permissions(true)).toEqual([
      'pki: get,list,watch /configmaps roots',
      'cluster: get,list,watch,patch apiextensions.k8s.io/customresourcedefinitions a.example.com',
      'shop: get,patch apps/deployments web',
    ]);
  });

  it.each([
    [{ source }, { wide: false, optional: true }],
    [{ source, events: 'false' }, undefined],
    [{ source: 'aws-sm://web' }, undefined],
    [{ source: 'aws-sm://web', events: 'true' }, { wide: true }],
  ])('for %j have as the rule for Events %j', async (annotations, expected) => {
    const rule = (await injected(webPod(annotations))).rules.find(({ resources }) => resources.includes('events'));
    expect(rule && { wide: rule.wide, optional: rule.optional }).toEqual(expected);
  });

  it('are none with mount access, where the sidecar alone mounts the sources', async () => {
    const { rules, sidecar, app, spec, variables, record } = await injected(
      webPod({ volume: 'tls', ca: 'configmap://roots?match=*.crt&optional', access: 'mount' }),
    );
    expect([rules, record.access, namesOf(app.volumeMounts)]).toEqual([[], 'mount', ['certferry']]);
    expect(variables).toMatchObject({
      CERTFERRY_SOURCE: 'file:///var/run/certferry-sources/secret/web-tls',
      CERTFERRY_CA: 'file:///var/run/certferry-sources/configmap/roots?match=*.crt&optional',
    });
    const volumeAt = (path) => {
      const { name } = sidecar.volumeMounts.find(({ mountPath }) => mountPath.endsWith(path));
      return spec.volumes.find((volume) => volume.name === name);
    };
    const fieldPath = "metadata.annotations['certferry/refreshed-at']";
    const mark = { downwardAPI: { items: [{ path: '@certferry/refreshed-at', fieldRef: { fieldPath } }] } };
    expect(volumeAt('secret/web-tls').projected).toEqual({
      defaultMode: 0o444,
      sources: [{ secret: { name: 'web-tls' } }, mark],
    });
    expect(volumeAt('configmap/roots').projected.sources).toEqual([
      { configMap: { name: 'roots', optional: true } },
      mark,
    ]);
  });
});

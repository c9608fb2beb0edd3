import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { parseBundles } from '../../src/config/file.ts';
import { gather } from '../../src/config/environment.ts';
import { filterManifests } from '../../src/inject/manifests/filter.ts';
import { IMAGE, annotate, deploymentOf, grantedBy, injected, permissionsIn } from '../support/injection.ts';
import { blocksOf } from '../support/pages.ts';
import { leaksIn, secretValue } from '../support/secrets.ts';

const CLUSTER = { workload: { kind: 'deployment', name: 'web' }, minorVersion: 35 };
const ROLL = { rollout: 'self' };
const SIGNAL = { process: 'app', signal: 'SIGTERM', splay: '5s' };
const [WATCH, ENV] = [{ 'watch-env': 'true' }, { env: 'DB_PASSWORD=aws-sm://prod/db#password' }];

const fromKey = (name, secret, key, more) => ({ name, valueFrom: { secretKeyRef: { name: secret, key, ...more } } });
const container = (name, more) => ({ name, image: 'app', ...more });
const user = (name = 'app') => container(name, { envFrom: [{ secretRef: { name: 'db' } }] });
const podOf = (annotations, spec) => ({
  metadata: { annotations: annotate(annotations) },
  spec: {
    serviceAccountName: 'web',
    securityContext: { runAsUser: 1000, runAsNonRoot: true },
    containers: [user()],
    ...spec,
  },
});
const inject = (annotations, spec, options) => injected(podOf(annotations, spec), { ...CLUSTER, ...options });
/** The Secrets and ConfigMaps that the kubelet mounts into the sidecar, apart from those beside its token. */
const mounted = ({ spec, sidecar }) =>
  spec.volumes
    .filter(({ name }) => name !== 'certferry-token' && sidecar.volumeMounts.some((mount) => mount.name === name))
    .flatMap((volume) => volume.projected?.sources ?? volume)
    .filter(({ secret, configMap }) => secret ?? configMap);

describe('certferry/watch-env', () => {
  const app = container('app', {
    envFrom: [{ secretRef: { name: 'db' }, prefix: 'DB_' }, { configMapRef: { name: 'flags', optional: true } }],
    env: [{ name: 'DB_HOST', value: 'db' }, fromKey('TOKEN', 'api', 'token', { optional: true })],
  });

  it("finds its own sources, and leaves the application's containers as they are", async () => {
    const migrate = container('migrate', { env: [fromKey('ADMIN', 'admin', 'password')] });
    const spec = { containers: [app], initContainers: [migrate] };
    const result = await inject({ ...WATCH, ...ROLL }, spec);
    expect(result.variables.CERTFERRY_WATCH_VARIABLES.split('\n')).toEqual([
      'secret://db except HOST',
      'configmap://flags?optional except DB_HOST',
      'secret://api?optional#token',
      'secret://admin#password',
    ]);
    expect([result.app, result.spec.initContainers.at(-1), result.warnings]).toEqual([app, migrate, []]);
    expect(permissionsIn(result.rules, 'shop').sort()).toEqual([
      'shop: create,patch /events *',
      'shop: get,list,watch /configmaps flags',
      'shop: get,list,watch /secrets admin',
      'shop: get,list,watch /secrets api',
      'shop: get,list,watch /secrets db',
      'shop: get,patch apps/deployments web',
    ]);
    expect(mounted(result).map(({ secret, configMap }) => secret ?? configMap)).toMatchObject([
      { secretName: 'db', optional: true },
      { name: 'flags', optional: true },
      { secretName: 'api', items: [{ key: 'token', path: 'token' }] },
      { secretName: 'admin', items: [{ key: 'password', path: 'password' }] },
    ]);
  });

  it('still watches an overridden key that another variable expands', async () => {
    const env = [{ name: 'URL', value: '$(URL)?ssl=true' }];
    const { variables } = await inject({ ...WATCH, ...ROLL }, { containers: [{ ...user(), env }] });
    expect(variables.CERTFERRY_WATCH_VARIABLES).toBe('secret://db');
  });

  it('needs no permission with mount access and a restart signal', async () => {
    const result = await inject({ ...WATCH, ...SIGNAL, access: 'mount' }, { containers: [app] });
    expect([result.rules, result.sidecar.securityContext.runAsUser]).toEqual([[], 1000]);
    expect(mounted(result).map(({ secret, configMap }) => (secret ?? configMap).optional)).toEqual([
      undefined,
      true,
      true,
    ]);
    expect(result.variables.CERTFERRY_WATCH_VARIABLES).not.toMatch(/(secret|configmap):/);
  });
});

describe('certferry/env', () => {
  const fileKeyRef = { volumeName: 'certferry', path: 'certs/variables.env', key: 'DB_PASSWORD' };

  it('gives the variables to the chosen containers alone, ahead of their own, and mounts nothing', async () => {
    const url = { name: 'URL', value: 'postgres://shop:$(DB_PASSWORD)@db' };
    const containers = [container('app', { env: [url] }), container('logs')];
    const { spec, warnings } = await inject({ ...ENV, ...ROLL, containers: 'app' }, { containers });
    const env = [{ name: 'DB_PASSWORD', valueFrom: { fileKeyRef } }, url];
    expect([spec.containers, warnings]).toEqual([[container('app', { env }), container('logs')], []]);
  });

  it("keeps its file from the containers that get the pod's other files", async () => {
    const files = { source: 'secret://tls', 'expect-names': 'web', formats: 'der', rename: 'tls.crt=a' };
    const { app } = await inject({ ...ENV, ...ROLL, ...files });
    expect(app.volumeMounts.map(({ subPath }) => subPath)).toEqual(['certs/default']);
    expect(app.env[0].valueFrom.fileKeyRef.path).toBe('certs/variables/variables.env');
  });

  it('reads lines as people type them, also with mount access', async () => {
    const env = '\uFEFF# the database\r\n A = Secret://db#a \r\n\r\n#C=secret://old#c\r\nB=secret://b?optional#b\r\n';
    const result = await inject({ env, ...SIGNAL, access: 'mount' });
    expect(result.app.env.map(({ name, valueFrom }) => [name, valueFrom.fileKeyRef.optional])).toEqual([
      ['A', undefined],
      ['B', true],
    ]);
    expect([result.rules, mounted(result).map(({ secret }) => secret.name)]).toEqual([[], ['db', 'b']]);
  });

  it('reads a Secret of each pod', async () => {
    const { rules } = await inject({ env: 'A=secret://db-{pod}#a', ...SIGNAL }, {}, { podName: 'web-0' });
    expect(permissionsIn(rules, 'shop')).toEqual([
      'shop: get,list,watch /secrets db-web-0',
      'shop: create,patch /events *',
    ]);
  });

  it('serves a Job, which nothing restarts', async () => {
    const { app } = await inject({ ...ENV, mode: 'init' }, { restartPolicy: 'Never' });
    expect(app.env).toEqual([{ name: 'DB_PASSWORD', valueFrom: { fileKeyRef } }]);
  });

  it('names the way that works on a cluster without fileKeyRef', async () => {
    const on = (minorVersion) => inject({ ...ENV, ...ROLL }, {}, { minorVersion });
    await expect(on(33)).rejects.toThrow(/this cluster is 1\.33.*formats: env.*shell/);
    for (const version of [34, undefined])
      expect((await on(version)).warnings).toEqual([expect.stringMatching(/1\.35.*formats: env.*shell/)]);
  });
});

describe("beside the pod's files", () => {
  const nginx = { ...user(), ports: [{ containerPort: 443 }], volumeMounts: [{ name: 'tls', mountPath: '/etc/tls' }] };
  async function bundlesOf(annotations) {
    const volumes = [{ name: 'tls', secret: { secretName: 'web-tls' } }];
    const { variables: environment } = await inject(
      { volume: 'tls', ...annotations },
      { containers: [nginx], volumes },
    );
    const context = { dir: '/certs', defaults: gather(environment, {}), environment };
    return Object.fromEntries(parseBundles(environment.CERTFERRY_BUNDLES, context).map((one) => [one.name, one]));
  }

  it("leaves a known server's reload and verification to its certificate, as the page shows", async () => {
    const { text } = blocksOf('docs/tasks/rotate-a-password.md').find((block) => block.text.includes('certferry/app'));
    const { tls, variables } = await bundlesOf(parse(text.replaceAll('certferry/', '')));
    expect([tls.process, tls.verifyAddress, tls.rollout]).toEqual([
      expect.stringContaining('nginx'),
      'auto',
      undefined,
    ]);
    expect([variables.process, variables.verifyAddress]).toEqual([undefined, []]);
    expect(variables.rollout).toEqual(CLUSTER.workload);
  });

  it.each([ROLL, { bundles: 'variables: { rollout: self }' }])(
    'spares the old pods the signal that is for the files, with %j',
    async (rollout) => {
      const { tls, variables } = await bundlesOf({ ...WATCH, ...SIGNAL, ...rollout });
      expect([tls.process, variables.process]).toEqual(['app', undefined]);
    },
  );
});

it.each([
  ['a comment after a reference', { env: 'A=secret://db#a # the password', ...ROLL }, {}, /variable A: .*comment/],
  [
    'files in the bundle of the variables',
    { ...WATCH, ...ROLL, bundles: 'variables: { source: "secret://tls" }' },
    {},
    /^certferry\/bundles: .*another name/,
  ],
  [
    'a source that no bundle would get',
    { ...WATCH, source: 'secret://tls', bundles: 'variables: { rollout: self }' },
    {},
    /^certferry\/source: .*a bundle of its own/,
  ],
  ['a format with no files', { ...ENV, ...ROLL, formats: 'env' }, {}, /^certferry\/formats: .*only variables/],
  [
    'fields expected of no files',
    { ...ENV, ...ROLL, 'expect-fields': 'a' },
    {},
    /^certferry\/expect-fields: .*only var/,
  ],
  [
    'a canary for a variable of each pod',
    { env: 'A=secret://db-{pod}#a', ...SIGNAL, canary: 'web', trial: '5s', 'health-url': 'http://127.0.0.1/' },
    {},
    /no pod can try a set for the others/,
  ],
  ['a bad name', { env: 'DB PASSWORD=secret://db#a', ...ROLL }, {}, /"DB PASSWORD" cannot name a variable/],
  ['a name given twice', { env: 'A=secret://db#a\nA=secret://db#b', ...ROLL }, {}, /variable A is given twice/],
  ['a value in place of a reference', { env: `A=${secretValue()}`, ...ROLL }, {}, /variable A: this is not a ref/],
  ['a value alone', { env: secretValue(), ...ROLL }, {}, /entry 1 as NAME=REFERENCE/],
  ['two variables on a line', { env: 'A=secret://db#a B=secret://db#b', ...ROLL }, {}, /variable A: .*line of its own/],
  [
    'a name that the container sets',
    { ...ENV, ...ROLL },
    { containers: [container('app', { env: [{ name: 'DB_PASSWORD', value: 'x' }] })] },
    /"app" already sets the variable DB_PASSWORD/,
  ],
  ['no notifier', ENV, {}, /^certferry\/env: only a restart/],
  ['a reload signal', { ...WATCH, process: 'app' }, {}, /^certferry\/watch-env: only a restart/],
  ['a hook', { ...WATCH, 'reload-url': 'http://127.0.0.1/' }, {}, /only a restart/],
  ['no sidecar', { ...WATCH, ...ROLL, mode: 'init' }, {}, /only a sidecar/],
  ['nothing to watch', { ...WATCH, ...ROLL }, { containers: [container('app')] }, /nothing to watch/],
  ['a trial by signal', { ...WATCH, ...SIGNAL, trial: '5s', 'health-url': 'http://127.0.0.1/' }, {}, /cannot take/],
  ['one signal for two containers', { ...WATCH, ...SIGNAL }, { containers: [user(), user('b')] }, /"app", "b" both/],
  [
    'a signal for an init container',
    { ...WATCH, ...SIGNAL },
    { containers: [container('app')], initContainers: [user('render')] },
    /only init containers/,
  ],
  ['a signal that would end the pod', { ...WATCH, ...SIGNAL }, { restartPolicy: 'OnFailure' }, /end it for good/],
  ["the sidecar's own setting", { variables: 'A=secret://db#a', ...ROLL }, {}, /write certferry\/env/],
  ['that setting in a bundle', { bundles: 'a: { variables: "A=secret://db#a" }', ...ROLL }, {}, /write certferry\/env/],
])('refuses %s', async (_, annotations, spec, message) => {
  const error = await inject(annotations, spec).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(leaksIn(error.message)).toEqual([]);
});

describe('a rollout for a change in AWS', () => {
  const AWS = { source: 'aws-sm://prod/db', rollout: 'deployment/web' };
  const unfed = async (...given) => (await inject(...given)).warnings.filter((text) => /does not feed/.test(text));

  it.each([user(), container('app', { env: [fromKey('DB_PASSWORD', 'db', 'password')] })])(
    'warns that certferry does not feed the variables of %j',
    async (app) => expect(await unfed(AWS, { containers: [app] })).toEqual([expect.stringMatching(/Secret "db"/)]),
  );

  it("is no cause for that where the Secret is watched, or is the pod's identity", async () => {
    const identity = container('app', { env: [fromKey('AWS_ACCESS_KEY_ID', 'keys', 'id')] });
    expect([await unfed({ ...AWS, ...WATCH }), await unfed(AWS, { containers: [identity] })]).toEqual([[], []]);
  });
});

describe('rollout: self', () => {
  async function filtered(object) {
    const { text } = filterManifests([{ text: JSON.stringify(object) }], { image: IMAGE, grant: true });
    return parseAllDocuments(text).map((document) => document.toJS());
  }

  it.each([
    ['apps/v1', 'StatefulSet', 'apps/statefulsets'],
    ['argoproj.io/v1alpha1', 'Rollout', 'argoproj.io/rollouts'],
  ])('is granted on the %s %s alone, also inside bundles', async (apiVersion, kind, resource) => {
    const pod = podOf({ bundles: 'a: { source: "secret://db", rollout: Self }' });
    const objects = await filtered({ ...deploymentOf(pod), apiVersion, kind });
    expect(grantedBy(objects)).toEqual([
      'shop: create,patch /events *',
      'shop: get,list,watch /secrets db',
      `shop: get,patch ${resource} web`,
    ]);
  });

  it('is refused for a pod that nothing would replace', () =>
    expect(filtered({ apiVersion: 'v1', kind: 'Pod', ...podOf({ ...WATCH, ...ROLL }) })).rejects.toThrow(
      /"self" needs/,
    ));
});

it("gives the page's file its path", async () => {
  const annotations = parse(blocksOf('docs/tasks/rotate-a-password.md')[0].text);
  const { app } = await injected({ ...podOf({}), metadata: { annotations } }, CLUSTER);
  expect(app.volumeMounts).toMatchObject([{ mountPath: '/etc/db', subPath: 'certs' }]);
});

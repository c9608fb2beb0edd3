import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { filterManifests } from '../../../src/inject/manifests/filter.ts';
import { objectsIn } from '../../support/helm.ts';
import { IMAGE, annotate, deploymentOf, grantedBy, namesOf, webPod } from '../../support/injection.ts';

async function filter(input, options) {
  const text = typeof input === 'string' ? input : stringify(input);
  const result = filterManifests([{ text }], { image: IMAGE, grant: false, ...options });
  return { ...result, objects: objectsIn(result.text) };
}

const pod = webPod({ volume: 'tls', process: 'nginx' }, { serviceAccountName: 'web' });
const web = stringify(deploymentOf(pod));
const kinds = (objects) => objects.map(({ kind }) => kind);

it.each([
  ['v1', 'Pod', pod, (object) => object],
  ...['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'].map((kind) => [
    'apps/v1',
    kind,
    { spec: { template: pod } },
    ({ spec }) => spec.template,
  ]),
  ['batch/v1', 'Job', { spec: { template: pod } }, ({ spec }) => spec.template],
  [
    'batch/v1',
    'CronJob',
    { spec: { jobTemplate: { spec: { template: pod } } } },
    ({ spec }) => spec.jobTemplate.spec.template,
  ],
])('injects a %s %s, after its Role and binding, and only once', async (apiVersion, kind, body, templateOf) => {
  const { objects, text, warnings } = await filter({
    apiVersion,
    kind,
    ...body,
    metadata: { name: 'web', ...body.metadata },
  });
  expect([kinds(objects), warnings]).toEqual([['Role', 'RoleBinding', kind], []]);
  expect(namesOf(templateOf(objects[2]).spec.initContainers)).toEqual(['certferry']);
  expect(objects[1]).toMatchObject({ roleRef: { name: objects[0].metadata.name }, subjects: [{ name: 'web' }] });
  expect(await filter(text)).toMatchObject({ text, warnings: [] });
});

it('passes other documents through byte for byte, with CRLF, empty documents and comments', async () => {
  const before = '# top\r\n---\r\n---\r\nkind: ConfigMap # why\r\ndata: { a: no, mode: 0440, a: twice }\r\n';
  const after = '--- # last\r\nkind: Secret\r\nstringData:\r\n  a: |\r\n    ---\r\n    text\r\n...\r\n';
  const { text } = await filter(`${before}---\r\n# Source: web.yaml\r\n${web.replaceAll('\n', '\r\n')}${after}`);
  expect(text).toBe(before + (await filter(`# Source: web.yaml\n${web}`)).text + after);
  expect(text.match(/^# Source: web.yaml$/gm)).toHaveLength(3);
});

it('injects the items of a List in JSON, and keeps a large number', async () => {
  const items = [{ kind: 'Quota', most: 'BIG' }, deploymentOf(pod)];
  const { objects, text } = await filter(
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, '\t').replace('"BIG"', '9223372036854775807'),
  );
  expect([kinds(objects), kinds(objects[2].items)]).toEqual([
    ['Role', 'RoleBinding', 'List'],
    ['Quota', 'Deployment'],
  ]);
  expect(text).toContain('most: 9223372036854775807\n');
  expect((await filter(text)).text).toBe(text);
});

it('changes only the pod where an alias shares its annotations or mounts', async () => {
  const { objects } = await filter(`
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, annotations: &shared { certferry/source: 'secret://a', certferry/containers: a, certferry/access: watch } }
spec:
  template:
    metadata: { annotations: *shared }
    spec: { serviceAccountName: web, containers: [&a { name: a, volumeMounts: [] }, { <<: *a, name: b }] }`);
  expect(objects[2].metadata.annotations).not.toHaveProperty('certferry/injected');
  expect(objects[2].spec.template.spec.containers.map(({ volumeMounts }) => volumeMounts.length)).toEqual([1, 0]);
});

describe('Roles', () => {
  const wide = deploymentOf(
    webPod(
      { selector: 'a=b', namespaces: '*', ca: 'configmap://pki/roots secret://own', rollout: 'deployment/web' },
      { serviceAccountName: 'web' },
    ),
  );

  it('read only named objects of the namespace, and what is wider is named', async () => {
    const { objects, warnings } = await filter(wide, { namespace: 'shop' });
    expect(grantedBy(objects)).toEqual(['shop: create,patch /events *', 'shop: get,list,watch /secrets own']);
    expect(warnings).toEqual([
      expect.stringMatching(/^Deployment "web": not granted: .* configmaps roots in the namespace pki.*--grant/),
      expect.stringMatching(/all secrets in the cluster, needed for certferry\/selector/),
      expect.stringMatching(/get, patch on deployments web, needed for certferry\/rollout/),
    ]);
  });

  it("are wider with --grant, which needs the workload's namespace", async () => {
    const { objects, warnings } = await filter(wide, { namespace: 'shop', grant: true });
    expect([grantedBy(objects), warnings]).toEqual([
      [
        'cluster: list,watch /secrets *',
        'pki: get,list,watch /configmaps roots',
        'shop: create,patch /events *',
        'shop: get,list,watch /secrets own',
        'shop: get,patch apps/deployments web',
      ],
      [],
    ]);
    expect(objects.find(({ kind }) => kind === 'ClusterRoleBinding')).toMatchObject({
      metadata: { name: 'certferry-deployment-web.shop' },
      subjects: [{ name: 'web', namespace: 'shop' }],
    });
    await expect(filter(wide, { grant: true })).rejects.toThrow(/Give it with --namespace/);
  });

  it.each([{}, { serviceAccountName: 'default' }, { serviceAccount: 'default' }])(
    'are not bound to the default account of a pod with %j, which gets mount access',
    async (spec) => {
      const { objects, warnings } = await filter(deploymentOf(webPod({ volume: 'tls' }, spec)));
      expect([kinds(objects), warnings]).toEqual([['Deployment'], []]);
      expect(objects[0].spec.template.metadata.annotations['certferry/injected']).toContain('"access":"mount"');
    },
  );

  it.each([
    { canary: 'web', trial: '10s', 'health-url': 'http://127.0.0.1/' },
    { ca: 'configmap://pki/roots' },
    { events: 'true' },
  ])(
    'that %j needs are refused to the default account, and given to the account that the refusal asks for',
    async (more) => {
      const withSpec = (spec) => deploymentOf(webPod({ volume: 'tls', ...more }, spec), { namespace: 'shop' });
      await expect(filter(withSpec({}), { grant: true })).rejects.toThrow(/"default" would gain.*serviceAccountName/);
      const { objects } = await filter(withSpec({ serviceAccountName: 'web' }), { grant: true });
      expect(new Set(objects.flatMap(({ subjects }) => namesOf(subjects)))).toEqual(new Set(['web']));
    },
  );

  it('come with an empty Lease and Secret for a canary, once, and never allow creating a Secret', async () => {
    const canary = webPod({ volume: 'tls', app: 'nginx', canary: 'web' }, { serviceAccountName: 'web' });
    const items = ['a', 'b'].map((name) => deploymentOf(canary, { name, namespace: 'shop' }));
    const { objects, warnings } = await filter({ kind: 'List', items });
    expect([objects.filter(({ kind }) => !/Role|List/.test(kind)), warnings]).toEqual([
      [
        { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'web', namespace: 'shop' } },
        { apiVersion: 'v1', kind: 'Secret', type: 'Opaque', metadata: { name: 'certferry-web', namespace: 'shop' } },
      ],
      [],
    ]);
    expect([...new Set(grantedBy(objects))]).toEqual([
      'shop: create,patch /events *',
      'shop: get,list,watch /secrets web-tls',
      'shop: get,list,watch,patch,create coordination.k8s.io/leases web',
      'shop: get,patch /secrets certferry-web',
    ]);
  });

  it('are not made for Events alone, nor is their lack a warning', async () => {
    const pod = webPod({ source: 'secret://pki/tls' }, { serviceAccountName: 'web' });
    const { objects, warnings } = await filter(deploymentOf(pod), { namespace: 'shop' });
    expect([kinds(objects), warnings]).toEqual([
      ['Deployment'],
      [expect.stringMatching(/not granted: .* secrets tls/)],
    ]);
  });

  it('are bound to the default account if the pod asks for watch access', async () => {
    const { objects, warnings } = await filter(deploymentOf(webPod({ volume: 'tls', access: 'watch' })));
    expect([objects[1].subjects, warnings]).toEqual([[{ kind: 'ServiceAccount', name: 'default' }], []]);
  });

  it("take the workload's namespace and labels, and come before it as a Helm hook", async () => {
    const metadata = { namespace: 'shop', labels: { team: 'a' }, annotations: { 'helm.sh/hook': 'pre-install' } };
    const { objects } = await filter(deploymentOf(pod, metadata), { namespace: 'other' });
    expect(objects[0].metadata).toEqual({
      ...metadata,
      name: 'certferry-deployment-web',
      annotations: { ...metadata.annotations, 'helm.sh/hook-weight': '-1' },
    });
  });

  it('differ between pods that share a generateName and read different Secrets', async () => {
    const generated = (name) => ({
      ...webPod({}, { serviceAccountName: 'web' }),
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { generateName: 'web-', annotations: annotate({ source: `secret://${name}` }) },
    });
    const { objects } = await filter({ kind: 'List', items: ['a', 'b', 'a'].map(generated) });
    expect(new Set(objects.filter(({ kind }) => kind === 'Role').map(({ metadata }) => metadata.name)).size).toBe(2);
  });
});

it.each([
  [
    'an annotation has another prefix',
    web.replace('certferry/process', 'certferry.io/process'),
    /start with "certferry\/"/,
  ],
  [
    'an annotation is among the labels',
    deploymentOf({ ...pod, metadata: { labels: pod.metadata.annotations } }),
    /Make it an annotation/,
  ],
  ['every annotation has another prefix', web.replaceAll('certferry/', 'certferry.io/'), /start with "certferry\/"/],
  [
    'the workload has an annotation with another prefix',
    deploymentOf(webPod({}), { annotations: { 'certferry.io/volume': 'tls' } }),
    /belong in spec.template.metadata.annotations/,
  ],
  [
    'the kind is not known',
    { ...deploymentOf(pod), apiVersion: 'apps.kruise.io/v1alpha1', kind: 'CloneSet' },
    /CloneSet "web": inject does not know/,
  ],
])('refuses when %s', (_, input, message) => expect(filter(input)).rejects.toThrow(message));

it('passes a lookalike through if the pod turns injection off, and warns that nothing was injected', async () => {
  const text = web.replace('certferry/volume: tls', 'certferry/inject: "false"').replace('y/process', 'y.io/owner');
  expect(await filter(text)).toMatchObject({ text, warnings: [expect.stringMatching(/nothing was injected/)] });
});

it('says that an input of only comments holds no manifests', async () =>
  expect((await filter('# Nothing.\n')).warnings).toEqual(['the input holds no manifests']));

describe('a workload that is rewritten', () => {
  const commented = `# Owned by the shop team.

apiVersion: apps/v1 # not v1beta1
kind: Deployment
metadata: { name: web, labels: { app: web } } # short
spec:
  # Two for each zone.
  replicas: 4

  template:
    metadata:
      annotations:
        # Keeps the certificate current.
        certferry/volume: 'tls'
    spec:
      serviceAccountName: web
      initContainers:
        # Runs before nginx.
        - name: migrate # quick
          image: shop/migrate:1.10
      containers:
        - name: nginx
          stdin: no # a YAML 1.1 boolean
          command:
            - sh # the shell
            - -c
            - | # the script
              # no comment of YAML's
              exec nginx
          volumeMounts:
            - name: tls # the pair
              mountPath: /etc/tls
      volumes:
        - name: tls
          secret: # from cert-manager
            secretName: web-tls
            # Group only.
            defaultMode: 0440
        - name: conf
          configMap: { name: conf, defaultMode: 0440 }
# The end.
`;
  const commentsIn = (text) => text.match(/#.*/g).sort();

  it('keeps every comment once, beside what it is about, and the spelling of its values', async () => {
    const { text } = await filter(commented);
    expect(commentsIn(text)).toEqual(commentsIn(commented));
    expect(text).toContain(commented.slice(0, commented.indexOf('    spec:\n')));
    expect(text).toContain(
      commented.slice(commented.indexOf('        # Runs'), commented.indexOf('          volumeMounts')),
    );
    expect(text).toContain('configMap: { name: conf, defaultMode: 0440 }\n');
  });

  it('keeps a comment on a merge that is written out', async () => {
    const { text } = await filter(`${web}extra:\n  # Shared.\n  <<: { a: 1 } # Why.\n  b: 2\n`);
    expect(commentsIn(text)).toEqual(['# Shared.', '# Why.']);
  });
});

it('warns that a workload which has certferry keeps its image', async () => {
  const { text } = await filter(web);
  expect(await filter(text, { image: 'certferry:2' })).toMatchObject({
    text,
    warnings: [expect.stringMatching(/keeps its image/)],
  });
});

const laughs = Array.from(
  { length: 12 },
  (_, level) => `a${level + 1}: &a${level + 1} [${Array(9).fill(`*a${level}`)}]`,
);

it.each([
  ['a tab', 'data:\n\tpassword: hunter2', /^document 2 \(line 2\): not valid YAML at line 4: indent with spaces/],
  ['an open quote', 'password: "hunter2', /a quote is not closed/],
  ['an alias', 'password: *hunter2', /quote a value that starts with "\*"/],
  ['a tag', 'password: !hunter2', /quote a value that starts with "!"/],
  ['a Markdown fence', `\`\`\`yaml\n${web}\`\`\``, /at line 3: it is a Markdown fence/],
  ['a comment in JSON', '{\n  // hunter2\n  "kind": "Secret",\n  "data": {}\n}', /at line 4: JSON and YAML have no/],
  ['text', 'hunter2', /not a Kubernetes object/],
  ['aliases without end', `a0: &a0 hunter2\n${laughs.join('\n')}`, /aliases make it too large/],
  ['an alias inside itself', 'a: &a [*a]', /aliases make it too large/],
  ['deep nesting', `a: ${'['.repeat(100_000)}`, /too deeply/],
  ['a typo', web.replace('/process', '/proces'), /^document 2 \(line 2\), Deployment "web": unknown annotation/],
  [
    'annotations on the workload',
    stringify(deploymentOf(webPod({}), pod.metadata)),
    /Move it to spec.template.metadata.annotations/,
  ],
  ['a pod with no containers', stringify(deploymentOf({ metadata: pod.metadata })), /has no containers/],
])('refuses %s, and quotes no value', async (_, document, message) => {
  const error = await filter(`kind: ConfigMap\n---\n${document}\n`).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'settings', message: expect.stringMatching(message) });
  expect(error.message).not.toContain('hunter2');
});

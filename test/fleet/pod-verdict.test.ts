// The verdict on pods as injection shapes them. The sidecar's status is made up, and is settled unless a test says not.
import { describe, expect, it } from 'vitest';
import { OWN_ANNOTATIONS } from '../../src/api/annotations.ts';
import { VARIABLES_FILE, WATCHED_FILE } from '../../src/config/variables.ts';
import { queryFrom } from '../../src/fleet/fleet-query.ts';
import { toPod } from '../../src/fleet/judge/listed-pod.ts';
import { judge } from '../../src/fleet/judge/pod-verdict.ts';
import { annotate, injected } from '../support/injection.ts';

const [BEFORE, CHANGE, AFTER, LATER] = ['01', '02', '03', '04'].map((hour) => `2030-01-01T${hour}:00:00Z`);
const RESTART = { process: 'app', signal: 'SIGTERM', splay: '5s' };
const WATCH = { 'watch-env': 'true', ...RESTART };
const FROM_DB = { envFrom: [{ secretRef: { name: 'db' } }] };
const mounting = (...names) => ({ volumeMounts: names.map((name) => ({ name, mountPath: `/${name}` })) });
const MOUNTS_DB = mounting('db');
const VOLUMES = [
  { name: 'db', secret: { secretName: 'db' } },
  { name: 'roots', configMap: { name: 'roots' } },
  { name: 'scratch', emptyDir: {} },
];
const container = (name, more) => ({ name, image: 'app', ...more });
const onPort = (containerPort) => ({ ...MOUNTS_DB, ports: [{ containerPort }] });

async function inject(annotations, spec) {
  const common = { serviceAccountName: 'web', shareProcessNamespace: true, securityContext: { runAsUser: 1000 } };
  const pod = {
    metadata: { annotations: annotate({ access: 'watch', ...annotations }) },
    spec: { ...common, volumes: VOLUMES, ...spec },
  };
  return (await injected(pod, { workload: { kind: 'deployment', name: 'web' }, minorVersion: 35 })).pod;
}

const bundleOf = (files, { reference = 'secret://db', ...more } = {}) => ({
  ...{ name: 'default', required: true, stage: 'notified', taken: true, settled: true, error: null, writtenAt: CHANGE },
  ...{ conditions: [], certificates: [], notifications: [], evidence: [], files: [files].flat() },
  sources: [{ reference, version: '2', appliedVersion: '2' }],
  inventory: {
    files: [files].flat().map((name) => ({ name, fingerprints: [], changedAt: CHANGE })),
    cas: [],
    leaves: [],
  },
  ...more,
});

/** Only the `restarted` containers are newer than the change. */
async function verdictOn({ metadata, spec }, bundles, options = {}) {
  const { restarted = [], problems, version, object = { version: '2' }, createdAt = BEFORE, ...flags } = options;
  const statuses = (specs = [], ends) =>
    specs.map(({ name, restartPolicy }) => {
      const startedAt = restarted.includes(name) ? AFTER : BEFORE;
      const state = ends && !restartPolicy ? { terminated: { exitCode: 0, startedAt } } : { running: { startedAt } };
      return { name, state };
    });
  const containerStatuses = statuses(spec.containers);
  const status = { phase: 'Running', containerStatuses, initContainerStatuses: statuses(spec.initContainers, true) };
  const pod = toPod({ metadata: { ...metadata, namespace: 'shop', creationTimestamp: createdAt }, spec, status });
  const refresh = { requestedAt: LATER, touch: { marks: [LATER] } };
  const seen = {
    pod,
    listedAt: Date.parse(LATER),
    contextNamespace: 'shop',
    replies: pod.sidecars.map((sidecar) => ({ sidecar, refresh, status: { version, bundles, problems } })),
    presentObjects: new Map([['secret://shop/db', object]]),
  };
  return judge(seen, await queryFrom({ uses: ['secret://db'], timeout: '0s', ...flags }));
}

/** The pod's answer, and why it is behind if it is. */
async function outcome(...args) {
  const { answer, behind } = await verdictOn(...args);
  return behind ? `${answer} ${behind.reason}: ${behind.message}` : answer;
}

describe('evidence for one consumer', () => {
  const fact = (kind, result, files, more) => ({ kind, result, files, detail: `${kind} is ${result}`, ...more });
  const [LEAF, CAS, ALL] = [['tls.crt'], ['ca.crt'], ['tls.crt', 'ca.crt']];

  it.each([
    ['nothing', [], /^unverified UseUnproven: nothing shows that the container "app" uses the new tls.crt, ca.crt\./],
    ['a signal', [fact('signal', 'unknown', ALL)], /^unverified .*\. Signal is unknown$/],
    ['a handshake alone', [fact('handshake', 'new', LEAF)], /^unverified .* uses the new ca.crt\./],
    ['a handshake and a list of CAs', [fact('handshake', 'new', LEAF), fact('ca-list', 'new', CAS)], /^yes$/],
    ['a confirmed reload', [fact('reload', 'new', ALL)], /^yes$/],
    ['a hook', [fact('hook', 'new', ALL)], /^yes$/],
    ['a command', [fact('command', 'new', ALL)], /^yes$/],
    ['a reload that leaves out the CAs', [fact('reload', 'new', LEAF), fact('reload', 'old', CAS)], /^no .*"app"/],
    ['a hook, and an old leaf on the wire', [fact('hook', 'new', ALL), fact('handshake', 'old', LEAF)], /^no /],
    ['a reload, and old CAs on the wire', [fact('reload', 'new', ALL), fact('ca-list', 'old', CAS)], /^no /],
    [
      'a reload, while a port is being asked',
      [fact('reload', 'new', ALL), fact('handshake', 'pending', LEAF)],
      /^unknown/,
    ],
    [
      'one of two listeners',
      [fact('ca-list', 'new', CAS), fact('handshake', 'new', LEAF), fact('handshake', 'unknown', LEAF)],
      /^unverified .* uses the new tls.crt\./,
    ],
  ])('%s', async (_, evidence, expected) => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', MOUNTS_DB)] });
    const bundles = [bundleOf(ALL, { evidence })];
    const strictly = await outcome(pod, bundles);
    expect(strictly).toMatch(expected);
    expect(await outcome(pod, bundles, { uses: [], wait: true })).toBe(strictly);

    const allowing = await verdictOn(pod, bundles, { allowUnverified: true });
    expect(allowing.behind === undefined).toBe(/^(yes|unverified)/.test(strictly));
    expect(allowing.warnings.some(({ message }) => message.includes('"app"'))).toBe(strictly.startsWith('unverified'));
  });

  it('takes a restart over a reload that left a file out, but not over what is on the wire', async () => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', MOUNTS_DB)] });
    const after = (kind) =>
      outcome(pod, [bundleOf(CAS, { evidence: [fact(kind, 'old', CAS)] })], { restarted: ['app'] });
    expect([await after('reload'), await after('ca-list')]).toEqual(['yes', expect.stringMatching(/^no /)]);
  });

  it('knows that a file which is mounted by subPath stays old through a reload', async () => {
    const volumeMounts = [{ name: 'db', mountPath: '/etc/ca.crt', subPath: 'ca.crt' }];
    const pod = await inject({ volume: 'db', rollout: 'self' }, { containers: [container('app', { volumeMounts })] });
    const reloaded = [bundleOf(ALL, { evidence: [fact('hook', 'new', ALL)] })];
    expect(await outcome(pod, reloaded, { allowUnverified: true })).toMatch(/^no .*"app" mounts ca.crt by subPath/);
    expect(await outcome(pod, reloaded, { restarted: ['app'] })).toBe('yes');

    const onlyLeafChanged = bundleOf(ALL);
    onlyLeafChanged.inventory.files[1].changedAt = '2029-01-01T00:00:00Z';
    expect(await outcome(pod, [onlyLeafChanged])).toBe('yes');
  });

  it.each([
    ['cat /db/ca.crt /config/partner.crt >/tmp/ca.pem; exec server', [fact('reload', 'new', ALL)], 'ca.crt'],
    ['set -e\n/bin/cp -L "/db"/* /tmp && exec server', [fact('hook', 'new', ALL)], 'tls.crt, ca.crt'],
    ['export CA=$(cat /db/ca.crt); exec server', [fact('hook', 'new', ALL)], 'ca.crt'],
    // A reload renews no copy, so the listener reads the original and something else the copy.
    [
      'cat /db/tls.crt >/tmp/client.pem; exec server',
      [fact('reload', 'new', ALL), fact('handshake', 'new', LEAF)],
      'tls.crt',
    ],
    ['cp /db/tls.crt /tmp; exec server', [fact('command', 'new', ALL), fact('handshake', 'new', LEAF)], undefined],
    ['cp /config/a /dbx/a; exec server --cert /db/tls.crt', [fact('reload', 'new', ALL)], undefined],
    ['cat >/tmp/conf <<END\ncert /db/tls.crt\nEND\nexec server', [fact('reload', 'new', ALL)], undefined],
  ])('takes no reload for a file that the start script copies: %j', async (script, evidence, copied) => {
    const app = container('app', { ...MOUNTS_DB, command: ['sh', '-c'], args: [script] });
    const [pod, bundles] = [await inject({ volume: 'db' }, { containers: [app] }), [bundleOf(ALL, { evidence })]];
    expect(await outcome(pod, bundles)).toMatch(copied ? `uses the new ${copied}. Its command makes a copy` : /^yes$/);
    expect(await outcome(pod, bundles, { restarted: ['app'] })).toBe('yes');
  });

  it.each([
    ['prometheus', '/db', { SSL_CERT_FILE: '/db/ca.crt' }, true],
    ['prometheus', '/db', { SSL_CERT_DIR: '/usr/share/roots:/db/' }, true],
    ['prometheus', '/etc/ssl/certs/', {}, true],
    ['caddy', '/etc/pki/tls/certs', {}, true],
    [
      'traefik',
      '/db',
      { TRAEFIK_PROVIDERS_FILE: 'true', TRAEFIK_SERVERSTRANSPORT_ROOTCAS: '/etc/public.crt,/db/ca.crt' },
      true,
    ],
    ['traefik', '/db', { args: ['--providers.file.directory=/conf', '--serversTransport.rootCAs=/db/ca.crt'] }, true],
    ['traefik', '/db', { args: ['--providers.file.directory=/conf'] }, false],
    ['traefik', '/db', { TRAEFIK_PROVIDERS_FILE_DIRECTORY: '/conf' }, false],
    // Its static config is then in a file, and may name any CAs.
    ['traefik', '/db', {}, true],
    ['traefik', '/db', { args: ['--configFile=/conf/traefik.yml', '--providers.file.directory=/conf'] }, true],
    ['prometheus', '/etc/ssl', {}, false],
    ['prometheus', '/db', { SSL_CERT_FILE: '/etc/public.crt' }, false],
    // It trusts only what its config names.
    ['nginx', '/etc/ssl/certs', {}, false],
  ])(
    'knows whether %s, with the volume at %s and %j, keeps CAs as system roots',
    async (app, mountPath, { args, ...set }, keeps) => {
      const env = Object.entries(set).map(([name, value]) => ({ name, value }));
      const containers = [container(app, { args, env, volumeMounts: [{ name: 'db', mountPath }] })];
      const pod = await inject({ volume: 'db', app }, { containers });
      const bundle = bundleOf(ALL, {
        evidence: [fact('reload', 'new', ALL)],
        certificates: [{ kind: 'ca', fingerprint: 'A' }],
      });
      bundle.inventory.files.find(({ name }) => name === 'ca.crt').fingerprints = ['A'];
      expect(await outcome(pod, [bundle])).toMatch(
        keeps ? /^unverified .*new ca.crt\. .*only once.*Restart it/ : /^yes$/,
      );
      expect(await outcome(pod, [bundle], { restarted: [app] })).toBe('yes');
    },
  );

  it("asks for no evidence about the pod's annotations, which the gate itself changes", async () => {
    const annotations = { path: 'about/annotations', fieldRef: { fieldPath: 'metadata.annotations' } };
    const sources = [
      { secret: { name: 'db', items: [{ key: 'password', path: 'about/password' }] } },
      { downwardAPI: { items: [annotations] } },
    ];
    const spec = { containers: [container('app', MOUNTS_DB)], volumes: [{ name: 'db', projected: { sources } }] };
    const pod = await inject({ volume: 'db' }, spec);
    const answerWith = (evidence) => {
      const reference = 'file:///var/run/certferry-sources/volume/db';
      const bundle = bundleOf(['password', 'annotations'], { reference, evidence });
      bundle.sources[0].refreshedAt = LATER;
      return outcome(pod, [bundle]);
    };
    const leftOut = fact('reload', 'old', ['annotations']);
    expect(await answerWith([leftOut, fact('reload', 'new', ['password'])])).toBe('yes');
    expect(await answerWith([leftOut])).toMatch(/^unverified .*the new password\./);
  });

  it('asks for evidence that a file which has gone is no longer used', async () => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', MOUNTS_DB)] });
    const after = (files) => {
      const bundle = bundleOf(LEAF, { evidence: [fact('hook', 'new', files)] });
      bundle.inventory.noFileRemovedSince = CHANGE;
      return outcome(pod, [bundle]);
    };
    expect([await after(LEAF), await after([...LEAF, '.'])]).toEqual([expect.stringMatching(/list of files/), 'yes']);
  });

  describe('beside a second container', () => {
    const two = (second) =>
      inject({ volume: 'db', process: 'app' }, { containers: [container('app', onPort(443)), second] });
    const ask = async (pod, ...evidence) => outcome(await pod, [bundleOf(LEAF, { evidence })]);
    const served = (more, result = 'new') => fact('handshake', result, LEAF, more);
    const first = served({ port: 443 });

    it('lets a listener or a reload speak for its own container alone', async () => {
      const pod = two(container('other', onPort(26379)));
      expect(await ask(pod, first, fact('reload', 'new', LEAF))).toMatch(/^unverified .* the container "other"/);
      expect(await ask(pod, first, served({ port: 26379 }))).toBe('yes');
      expect(await ask(pod, first, served({ port: 26379, detail: 'port 26379 is old' }, 'old'))).toBe(
        'no OldValueInUse: the container "other": port 26379 is old',
      );
    });

    it('gives an undeclared port to a container only if its process or its user shows that', async () => {
      const pod = two(container('other', MOUNTS_DB));
      expect(await ask(pod, first, served({ port: 9000, uid: 1000 }))).toMatch(/If port 9000 is its own, declare/);
      expect(await ask(pod, first, served({ port: 9000, container: 'other' }))).toBe('yes');
      expect(await ask(pod, first, served({ port: 9000 }, 'old'))).toMatch(/^no /);
      const apart = await pod;
      apart.spec.containers[1].securityContext = { runAsUser: 2000 };
      expect(await ask(apart, first, served({ port: 9000, uid: 2000 }))).toBe('yes');
    });

    it('asks nothing of one that mounts only another volume', async () => {
      const containers = [container('app', onPort(443)), container('other', mounting('roots'))];
      const pod = await inject({ volume: 'db,roots' }, { containers });
      const roots = bundleOf(CAS, { name: 'roots', reference: 'configmap://roots' });
      const bundles = [bundleOf(LEAF, { name: 'db', evidence: [first] }), roots];
      expect(await outcome(pod, bundles)).toBe('yes');
      expect(await outcome(pod, bundles, { uses: [] })).toMatch(
        /bundle roots: nothing shows that the container "other"/,
      );
    });
  });

  it('counts an init container that may have left a copy, which only the wire or a new pod clears', async () => {
    const withInit = (volumes) =>
      inject(
        { volume: 'db' },
        {
          initContainers: [container('copy', mounting(...volumes))],
          containers: [container('app', mounting('db', 'scratch'))],
        },
      );
    const [copying, waiting] = [await withInit(['db', 'scratch']), await withInit(['db'])];
    const by = (kind) => [bundleOf(LEAF, { evidence: [fact(kind, 'new', LEAF)] })];
    expect(await outcome(waiting, by('reload'))).toBe('yes');
    expect(await outcome(copying, by('reload'), { restarted: ['app'] })).toMatch(/"copy" may have left it a copy/);
    expect(await outcome(copying, by('handshake'))).toBe('yes');
    expect(await outcome(copying, [bundleOf(LEAF)], { restarted: ['app', 'copy'] })).toBe('yes');
  });
});

describe('variables', () => {
  it.each([
    ['watched', WATCH, FROM_DB, WATCHED_FILE],
    ['fed', { env: 'PASSWORD=secret://db#password', ...RESTART }, {}, VARIABLES_FILE],
  ])('that are %s are old until their container restarts, whatever is allowed', async (_, annotations, gets, file) => {
    const pod = await inject(annotations, { containers: [container('app', gets)] });
    const bundles = [bundleOf(file, { evidence: [{ kind: 'hook', result: 'new', files: [file], detail: '' }] })];
    expect(await outcome(pod, bundles, { allowUnverified: true })).toMatch(/^no OldValueInUse: the container "app"/);
    expect(await outcome(pod, bundles, { restarted: ['app'] })).toBe('yes');
  });

  it('need a restart only of the containers that have them', async () => {
    const containers = [container('app', FROM_DB), container('proxy', MOUNTS_DB)];
    const volumes = [{ name: 'db', secret: { secretName: 'web-tls' } }];
    const pod = await inject({ ...WATCH, volume: 'db' }, { containers, volumes });
    const bundles = [bundleOf(WATCHED_FILE), bundleOf('tls.crt', { name: 'db', reference: 'secret://web-tls' })];
    expect(await outcome(pod, bundles, { restarted: ['proxy'] })).toMatch(/^no .* the container "app"/);
    expect(await outcome(pod, bundles, { restarted: ['app'] })).toBe('yes');
  });

  it("are not held against a reload companion, which has copies of its server's", async () => {
    const files = { source: 'secret://web-tls', 'reload-in': 'app', 'reload-command': 'reload' };
    const pod = await inject({ ...WATCH, ...files, containers: 'app' }, { containers: [container('app', FROM_DB)] });
    expect(await outcome(pod, [bundleOf(WATCHED_FILE)], { restarted: ['app'] })).toBe('yes');
  });

  it('are not watched just because an annotation says so', async () => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', { ...FROM_DB, ...MOUNTS_DB })] });
    pod.metadata.annotations['certferry/watch-env'] = 'true';
    expect(await outcome(pod, [bundleOf('password')])).toMatch(/UsedDirectly/);
  });

  it('of a container that was added for debugging are found', async () => {
    const pod = await inject(WATCH, { containers: [container('app', FROM_DB)] });
    const ask = () => outcome(pod, [bundleOf(WATCHED_FILE)], { restarted: ['app'] });
    expect(await ask()).toBe('yes');
    pod.spec.ephemeralContainers = [container('debug', FROM_DB)];
    expect(await ask()).toMatch(/UsedDirectly: the container "debug"/);
  });
});

describe('a mounted Secret that was deleted and made again', () => {
  it.each([
    ['the old value is still mounted', { changedAt: BEFORE }, {}, /^no MountStale: .*Replace the pod/],
    ['a restarted sidecar has read the old value anew', { writtenAt: BEFORE }, {}, /^no MountStale/],
    ['the new value has arrived', {}, {}, /^yes$/],
    ['the new value has arrived, and is immutable', {}, { isImmutable: true }, /^yes$/],
    [
      'a newer pod may have got an immutable one from the cache',
      { createdAt: AFTER },
      { isImmutable: true },
      /^unverified/,
    ],
  ])('%s', async (_, { changedAt = AFTER, writtenAt = AFTER, createdAt }, more, expected) => {
    const pod = await inject({ volume: 'db', access: 'mount' }, { containers: [container('app', MOUNTS_DB)] });
    const bundle = bundleOf('password', { writtenAt });
    bundle.sources = [{ reference: 'file:///var/run/certferry-sources/secret/db', refreshedAt: LATER, changedAt }];
    const object = { version: '2', createdAt: CHANGE, ...more };
    expect(await outcome(pod, [bundle], { restarted: ['app'], object, createdAt })).toMatch(expected);
  });
});

it.each([
  ['0.3.0', { evidence: undefined }, [], /^unknown SidecarTooOld: its sidecar has version 0\.3\.0/],
  ['0.3.0', { evidence: undefined }, ['app'], /^yes$/],
  [undefined, { conditions: undefined, inventory: undefined }, ['app'], /^unknown SidecarTooOld: .* version 0\.1/],
])(
  'a sidecar of version %s that reports %o is behind if the question needs more',
  async (version, lacks, restarted, expected) => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', MOUNTS_DB)] });
    expect(await outcome(pod, [bundleOf('a', lacks)], { version, restarted, allowUnverified: true })).toMatch(expected);
  },
);

it.each([
  ['aws-sm://db', 'aws-sm://db?stage=AWSCURRENT', undefined],
  ['aws-sm://db', 'aws-sm://db?stage=AWSPREVIOUS', 'OtherSourceVersion'],
  ['aws-sm://db?stage=AWSPENDING', 'aws-sm://db?stage=AWSPENDING', undefined],
  ['aws-ssm:///db', 'aws-ssm:///db?version=3', 'OtherSourceVersion'],
  ['aws-ssm:///db', 'aws-ssm:///db:live', 'OtherSourceVersion'],
  ['aws-ssm:///db:live', 'aws-ssm:///db:live', undefined],
  ['aws-sm://db', 'aws-ssm:///aws/reference/secretsmanager/db', undefined],
])('--uses %s, of a pod that has just read %s: %s', async (wanted, reference, reason) => {
  const pod = await inject({ source: reference }, { containers: [container('app')] });
  const ask = (settled) =>
    verdictOn(pod, [bundleOf('value', { reference, settled })], { uses: [wanted], restarted: ['app'] });
  expect((await ask(false)).behind).toBeDefined();
  expect((await ask(true)).behind?.reason).toBe(reason);
});

it("passes one team's bundle while another team is over quota", async () => {
  const pod = await inject({ source: 'secret://db' }, { containers: [container('app')] });
  const problems = [{ reason: 'DiscoveryLimitReached', message: 'other_large is skipped' }];
  const bundles = [bundleOf('a', { name: 'shop_db' })];
  const ask = (flags) => outcome(pod, bundles, { problems, uses: [], restarted: ['app'], ...flags });
  expect([await ask({ bundle: 'shop_db' }), await ask({ uses: ['secret://db'] })]).toEqual(['yes', 'yes']);
  expect(await ask({})).toMatch(/DiscoveryLimitReached/);
  expect(await ask({ bundle: 'other_large' })).toMatch(/DiscoveryLimitReached/);
});

it('takes none of the annotations that certferry writes for a request to inject', () => {
  const podWith = (name) =>
    toPod({ metadata: { annotations: { [name]: 'a' } }, spec: { containers: [container('app')] } });
  expect(OWN_ANNOTATIONS.filter((name) => podWith(name).lacksSidecar)).toEqual([]);
  expect(podWith('certferry/volume').lacksSidecar).toBe('never-injected');
});

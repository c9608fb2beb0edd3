// Pods that work with a mounted Secret, judged by a model of the kubelet.
import { X509Certificate, createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { workloadOf } from '../../src/config/workload.ts';
import { injectPod } from '../../src/inject/inject-pod.ts';
import { writeKeystore } from '../../src/pki/pkcs12-write.ts';
import { issue } from '../support/certs.ts';
import { IMAGE, annotate, injected, namesOf } from '../support/injection.ts';
import { listingOf, postgresAccepts, runPod } from '../support/kubelet-model.ts';
import { SHAPES, WORLD, item, projected, reader, secret, shape } from '../support/pod-shapes.ts';

const withAnnotations = (pod, more) => ({
  ...pod,
  metadata: { annotations: { ...pod.metadata.annotations, ...annotate(more) } },
});
const listings = (seen) => Object.entries(seen).map(([name, container]) => [name, listingOf(container)]);
const workload = workloadOf({ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' } });
const run = async (pod, options) => runPod((await injected(pod, { workload, ...options })).pod, WORLD);

async function expectNoChange(pod, options) {
  const plain = await runPod(pod, WORLD);
  expect(listings(await run(pod, options))).toEqual(listings(plain));
}

const tls = (more, spec) => shape({ tls: secret('pair', more) }, spec);

describe.each(['watch', 'mount'])(
  'with %s access, each container finds and may read the same files',
  (defaultAccess) => {
    it.each(Object.entries(SHAPES))('of %s', (_, pod) => expectNoChange(pod, { defaultAccess }));

    it('of a csi volume', () =>
      expectNoChange(shape({ tls: { csi: { driver: 'csi.example.com' } } }), { defaultAccess }));
  },
);

it('keeps a key in the format that it is stored in, unless that is asked otherwise', async () => {
  const pod = shape({ tls: secret('sec1') });
  const keyIn = async (one) => (await run(one)).app.files['/m/tls/tls.key'].text;
  expect(await keyIn(pod)).toBe(WORLD.secrets.sec1['tls.key']);
  expect(await keyIn(withAnnotations(pod, { 'key-format': 'pkcs8' }))).toMatch(/^-----BEGIN PRIVATE KEY/);
});

it('keeps a keystore and its password, and never lets everybody read the key that it held', async () => {
  const leaf = issue();
  const pkcs8 = createPrivateKey(leaf.key).export({ type: 'pkcs8', format: 'der' });
  const store = await writeKeystore(pkcs8, [new X509Certificate(leaf.cert)], 'open sesame');
  const world = { ...WORLD, secrets: { store: { 'keystore.p12': store, password: 'open sesame' } } };
  const annotations = { cert: 'secret://store#keystore.p12', 'passphrase-from': 'secret://store#password' };
  const containers = [1000, 2000].map((runAsUser) => reader(`app-${runAsUser}`, { runAsUser }, ['tls']));
  const seen = await runPod((await injected(shape({ tls: secret('store') }, { annotations, containers }))).pod, world);
  for (const container of Object.values(seen)) {
    const names = ['keystore.p12', 'password', 'tls.crt', 'tls.key'];
    expect(listingOf(container, '/m')).toEqual(names.map((name) => `/m/tls/${name} readable`));
    expect(container.files['/m/tls/tls.key'].mode).toBe(0o640);
  }
});

describe("PostgreSQL's key", () => {
  const database = (securityContext, { image = 'postgres-drops-999', others = [], annotations } = {}) =>
    tls(
      { defaultMode: 0o600 },
      {
        annotations,
        securityContext: { fsGroup: 999, ...securityContext },
        containers: [reader('postgres', {}, ['tls'], { image }), ...others],
      },
    );
  const exporter = reader('metrics', { runAsUser: 1001 }, ['tls']);

  it.each([
    ['under runAsUser', database({ runAsUser: 999 })],
    ['under runAsUser, as a known server', database({ runAsUser: 999 }, { annotations: { app: 'postgres' } })],
    ['in an image that drops to its user', database({})],
    ['there, as a known server', database({}, { annotations: { app: 'postgres' } })],
    ['there, with the user named', database({}, { annotations: { 'run-as-user': '999' } })],
    ['there, with root named', database({}, { annotations: { 'run-as-user': '0' } })],
    ['beside another user', database({ runAsUser: 999 }, { others: [exporter], annotations: { app: 'postgres' } })],
    ['on OpenShift', database({ runAsUser: 1000650000 }, { annotations: { 'run-as-user': 'platform' } })],
  ])('is accepted %s', async (_, pod) => {
    for (const seen of [await runPod(pod, WORLD), await run(pod)])
      expect(postgresAccepts(seen.postgres, '/m/tls/tls.key')).toBe(true);
    await expectNoChange(pod);
  });

  it.each([{ configMap: { name: 'roots' } }, secret('full', { items: [item('ca.crt')] })])(
    'is made its own beside the volume %j, as it is alone',
    async (roots) => {
      const containers = [reader('postgres', { runAsUser: 999 }, ['tls', 'roots'])];
      const seen = await run(shape({ tls: secret('pair'), roots }, { containers, annotations: { app: 'postgres' } }));
      expect([
        postgresAccepts(seen.postgres, '/m/tls/tls.key'),
        seen.postgres.files['/m/roots/ca.crt'].readable,
      ]).toEqual([true, true]);
    },
  );

  it('is never given a mode that it refuses, by advice or by an annotation', async () => {
    const pod = database(
      { runAsNonRoot: true, runAsUser: 999 },
      { others: [exporter], annotations: { app: 'postgres' } },
    );
    const { message } = await injected(pod).catch((error) => error);
    expect([message.includes('a volume of its own'), message.includes('file-mode')]).toEqual([true, false]);
    await expect(injected(withAnnotations(pod, { 'file-mode': '0640' }))).rejects.toThrow(
      /^certferry\/file-mode: PostgreSQL/,
    );
    pod.spec.volumes.push({ name: 'own', ...secret('pair') });
    pod.spec.containers[1] = reader('metrics', { runAsUser: 1001 }, ['own']);
    expect(postgresAccepts((await run(pod)).postgres, '/m/tls/tls.key')).toBe(true);
  });

  it('needs its user named under runAsNonRoot', async () => {
    const pod = database({ runAsNonRoot: true }, { image: 'postgres-user-999' });
    await expect(injected(pod)).rejects.toThrow(/PostgreSQL refuses .* Set certferry\/run-as-user/);
    const seen = await run(withAnnotations(pod, { 'run-as-user': '999' }));
    expect(postgresAccepts(seen.postgres, '/m/tls/tls.key')).toBe(true);
  });

  it('needs one user for its readers under runAsNonRoot', async () => {
    const pod = database({ runAsNonRoot: true, runAsUser: 999 }, { others: [exporter] });
    await expect(injected(pod)).rejects.toThrow(/Give the containers that mount it one runAsUser/);
    pod.spec.containers[1] = reader('metrics', {}, ['tls']);
    expect(postgresAccepts((await run(pod)).postgres, '/m/tls/tls.key')).toBe(true);
  });

  it("is its own alone, though another user's container has a volume that is not private", async () => {
    const pod = shape(
      { tls: secret('pair', { defaultMode: 0o600 }), roots: { configMap: { name: 'roots' } } },
      {
        securityContext: { fsGroup: 999, runAsNonRoot: true },
        containers: [
          reader('postgres', { runAsUser: 999 }, ['tls'], { image: 'postgres' }),
          reader('metrics', { runAsUser: 1001 }, ['roots']),
        ],
      },
    );
    expect(postgresAccepts((await run(pod)).postgres, '/m/tls/tls.key')).toBe(true);
    await expectNoChange(pod);
  });

  it.each(['postgis/postgis:17', 'timescale/timescaledb', 'example.com:5000/pgvector@sha256:0'])(
    'is known by the image %s',
    (image) => expect(injected(database({ runAsNonRoot: true }, { image }))).rejects.toThrow(/PostgreSQL refuses/),
  );

  it.each(['example.com/postgres-operator:1', 'shop:2-postgresql', 'postgres/shop'])(
    'is not taken to be that of the image %s',
    async (image) => {
      const pod = database({ runAsNonRoot: true }, { image });
      expect((await injected(pod)).warnings).toEqual([expect.stringContaining('now belong to the user 65532')]);
    },
  );

  it.each([{}, { runAsUser: 0 }])(
    "is for root alone under %j with an owner's mode, and the warning's advice works",
    async (ids) => {
      const pod = database(ids, { annotations: { 'file-mode': '0600' } });
      expect((await injected(pod)).warnings).toContainEqual(
        expect.stringMatching(/drops to another user.*certferry\/run-as-user/),
      );
      const seen = await run(withAnnotations(pod, { 'run-as-user': '999' }));
      expect(postgresAccepts(seen.postgres, '/m/tls/tls.key')).toBe(true);
    },
  );
});

describe('certferry/app takes nothing away', () => {
  const server = (mounts) => reader('postgres', { runAsUser: 999 }, mounts);

  it.each([
    [
      "from another user's volume",
      { tls: secret('pair', { defaultMode: 0o600 }), other: secret('full') },
      {
        securityContext: { fsGroup: 999 },
        containers: [server(['tls']), reader('metrics', { runAsUser: 1 }, ['other'])],
      },
    ],
    [
      'from an init container that copies the key',
      { tls: secret('pair') },
      { initContainers: [reader('copy', { runAsUser: 1 }, ['tls'])], containers: [server(['tls'])] },
    ],
  ])('%s', (_, volumes, spec) => expectNoChange(shape(volumes, { ...spec, annotations: { app: 'postgres' } })));

  it.each(['haproxy', 'mongodb'])("from %s, whose Secret has cert-manager's tls-combined.pem", async (app) => {
    const { pair } = WORLD.secrets;
    const combined = `${pair['tls.key']}${pair['tls.crt']}`;
    const world = { ...WORLD, secrets: { pair: { ...pair, 'tls-combined.pem': combined } } };
    const { pod } = await injected(tls({}, { annotations: { app, 'verify-address': ':8443' } }));
    expect((await runPod(pod, world)).app.files['/m/tls/tls-combined.pem'].text).toBe(combined);
  });
});

describe('a refusal names what works', () => {
  const oneFile = (name) =>
    reader(name, { runAsUser: 1000 }, [{ name: 'tls', mountPath: '/m/key', subPath: 'tls.key' }]);
  const copying = { initContainers: [reader('copy', {}, ['tls'])], containers: [reader('app', {}, [])] };
  const mixed = shape(
    {
      tls: secret('full', {
        items: [item('password', 'password', 0o444), item('tls.key', 'tls.key', 0o400), item('tls.crt')],
      }),
    },
    {
      securityContext: { fsGroup: 5 },
      containers: [1, 2].map((id) => reader(`app-${id}`, { runAsUser: id }, ['tls'])),
    },
  );

  it.each([
    ['only an init container', tls({}, copying), /only an init container/, { rollout: 'self' }],
    ['that in a Job', tls({}, { ...copying, restartPolicy: 'Never' }), /only an init container/, { mode: 'init' }],
    [
      'one file',
      tls({}, { containers: [oneFile('app')], annotations: { process: 'app' } }),
      /never changes/,
      { rollout: 'self' },
    ],
    [
      'one file in a container that the signal does not end',
      tls(
        {},
        {
          shareProcessNamespace: true,
          containers: [oneFile('app'), oneFile('other')],
          annotations: { process: 'app', signal: 'TERM' },
        },
      ),
      /"other" mounts one file/,
      { rollout: 'self' },
    ],
    ['items of several modes', mixed, /different modes/, { 'file-mode': '0444' }],
  ])('%s', async (_, pod, cause, fix) => {
    const { message } = await injected(pod, { workload: fix.rollout && workload }).then(
      () => ({}),
      (error) => error,
    );
    const [[name, value]] = Object.entries(fix);
    expect(message).toMatch(cause);
    expect(message).toMatch(new RegExp(`[Ss]et certferry/${name}: "?${value}`));
    await expectNoChange(withAnnotations(pod, fix));
  });

  it('a container that could not read the key, and would', async () => {
    const containers = [
      reader('app', { runAsUser: 1 }, ['tls']),
      reader('logs', { runAsUser: 2, runAsGroup: 2 }, ['tls']),
      reader('agent', { runAsUser: 3, runAsGroup: 0 }, ['tls']),
    ];
    await expectNoChange(tls({ defaultMode: 0o640 }, { containers }));
    const pod = tls({ defaultMode: 0o640 }, { containers, annotations: { process: 'app' } });
    await expect(injected(pod)).rejects.toThrow(/"logs" mounts it, .*certferry\/file-mode: "0640"/);
    const seen = await run(withAnnotations(pod, { 'file-mode': '0640' }));
    expect(Object.values(seen).map(({ files }) => files['/m/tls/tls.key'].readable)).toEqual([true, true, true]);
  });

  it('a private file that the only container could not read', async () => {
    const items = [item('tls.crt'), item('tls.key'), item('password', 'password', 0o400)];
    await expect(injected(shape({ tls: secret('full', { items }) }))).rejects.toThrow(
      /"app" mounts it, .*a volume without them/,
    );
    await expectNoChange(shape({ tls: secret('full', { items: items.slice(0, 2) }) }));
  });

  it.each(['native', 'init'])(
    'a token, which would expire while the files stay as they are, in %s mode',
    async (mode) => {
      const [pair, token] = [{ secret: { name: 'pair' } }, { serviceAccountToken: { path: 'token' } }];
      const annotations = { volume: 'tls', mode };
      await expect(injected(shape({ tls: projected([pair, token]) }, { annotations }))).rejects.toThrow(
        /token would expire.*a volume of its own/,
      );
      await expectNoChange(shape({ tls: projected([pair]), token: projected([token]) }, { annotations }));
    },
  );

  it("the pod's annotations, whose changes would restart the application", async () => {
    const pair = { secret: { name: 'pair' } };
    const about = { downwardAPI: { items: [{ path: 'all', fieldRef: { fieldPath: 'metadata.annotations' } }] } };
    const annotations = { volume: 'tls', process: 'app', signal: 'SIGTERM' };
    await expect(injected(shape({ tls: projected([pair, about]) }, { annotations }))).rejects.toThrow(
      /a volume of its own/,
    );
    await expectNoChange(shape({ tls: projected([pair]), about: projected([about]) }, { annotations }));
  });

  it('files in several folders', async () => {
    const items = [item('ca.crt', 'ca/ca.crt'), item('password', 'db/password')];
    const pod = shape({ tls: secret('full', { items }) });
    await expect(injected(pod)).rejects.toThrow(/several folders.*Use a volume for each/);
    const mounts = ['ca', 'db'].map((name) => ({ name, mountPath: `/m/tls/${name}` }));
    const split = shape(
      { ca: secret('full', { items: [item('ca.crt')] }), db: secret('full', { items: [item('password')] }) },
      { containers: [reader('app', { runAsUser: 1000 }, mounts)] },
    );
    expect(listings(await run(split))).toEqual(listings(await runPod(pod, WORLD)));
  });

  it.each([
    ['a socket', { csi: { driver: 'csi.spiffe.io' } }, ['tls', 'odd']],
    ['an emptyDir', { emptyDir: {} }, ['tls', 'odd']],
    ['a volume that nothing mounts', secret('other'), ['tls']],
  ])('%s', async (_, odd, mounts) => {
    const pod = shape({ tls: secret('pair'), odd }, { containers: [reader('app', {}, mounts)] });
    await expect(injected(withAnnotations(pod, { volume: 'tls,odd' }))).rejects.toThrow(
      /"odd".*Leave it out of this annotation/,
    );
    await expectNoChange(withAnnotations(pod, { volume: 'tls' }));
  });
});

it.each(['/etc/tls', '/opt/tls', '/var/run/tls', '/usr/share/tls', '/etc/certferry/tls'])(
  'hides nothing with certferry/dir: %s, from the application or from the sidecar',
  async (dir) => {
    const pod = shape({}, { annotations: { source: 'secret://pair', dir } });
    const before = listingOf((await runPod(pod, WORLD)).app);
    expect(listingOf((await run(pod)).app)).toEqual(
      [...before, `${dir}/tls.crt readable`, `${dir}/tls.key readable`].sort(),
    );
  },
);

it('takes a certferry/dir in a system folder where no files would appear in it', async () => {
  await expectNoChange(tls({}, { annotations: { dir: '/etc/ssl/web', bundles: 'tls: { splay: 1s }' } }));
  const annotations = { dir: '/etc/web', env: 'PASSWORD=secret://full#password', rollout: 'self' };
  expect((await injected(shape({}, { annotations }), { workload })).app.volumeMounts).toEqual([]);
});

describe('a pod that was injected', () => {
  it.each([
    ['secretName', secret('pair'), secret('other')],
    ['items', secret('full', { items: [item('ca.crt')] }), secret('full', { items: [item('ca.crt', 'root.pem')] })],
    [
      'projection',
      ...['a', 'b'].map((path) =>
        projected([{ downwardAPI: { items: [{ path, fieldRef: { fieldPath: 'metadata.name' } }] } }]),
      ),
    ],
  ])('is refused once its %s has changed', async (_, before, after) => {
    for (const defaultAccess of ['watch', 'mount']) {
      const { pod } = await injected(shape({ tls: before }), { defaultAccess });
      expect((await injected(pod)).pod).toEqual(pod);
      pod.spec.volumes[0] = { name: 'tls', ...after };
      await expect(injected(pod)).rejects.toThrow(/"tls": it has changed since .* Change the original manifest/);
    }
  });

  it("gives a later webhook's container the checked files, or warns if it could not read them", async () => {
    const later = async (more) => {
      const { pod } = await injected(tls(more, { securityContext: { fsGroup: 5 } }));
      pod.spec.containers.push(reader('agent', { runAsUser: 1337 }, ['tls']));
      const { spec, warnings } = await injected(pod);
      expect(listingOf((await runPod({ spec }, WORLD)).agent, '/m')).toEqual([
        '/m/tls/tls.crt readable',
        '/m/tls/tls.key readable',
      ]);
      return [namesOf(spec.containers[1].volumeMounts), warnings];
    };
    expect(await later({})).toEqual([['certferry'], []]);
    expect(await later({ defaultMode: 0o400 })).toEqual([
      ['tls'],
      [expect.stringMatching(/"agent" came after certferry.*unchecked/)],
    ]);
  });

  const released = JSON.parse(readFileSync(new URL('../fixtures/injected-de9e2e3.json', import.meta.url), 'utf8'));
  it.each(released)(
    'by de9e2e3 as $pod.metadata.name stays as it is, and still needs its rules',
    async ({ pod, rules }) => {
      expect(Object.keys(JSON.parse(pod.metadata.annotations['certferry/injected']))).toEqual([
        'access',
        'mode',
        'container',
        'port',
        'digest',
      ]);
      expect(injectPod(pod, { image: IMAGE, namespace: 'shop', defaultAccess: 'watch' })).toEqual({
        pod,
        rules: rules.length > 0 ? expect.arrayContaining(rules) : [],
        warnings: [],
      });
    },
  );
});

it.each([0o600, 0o640])("makes a csi volume's key no more readable than the driver's mode %o", async (csiKeyMode) => {
  const containers = [reader('app', {}, ['tls']), reader('other', { runAsUser: 2000 }, ['tls'])];
  const pod = shape({ tls: { csi: { driver: 'csi.example.com' } } }, { containers });
  const world = { ...WORLD, csiKeyMode };
  const { pod: adopted, warnings } = await injected(pod);
  expect(listings(await runPod(adopted, world))).toEqual(listings(await runPod(pod, world)));
  expect(warnings.join()).not.toContain('0644');
});

it('keeps each adopted Secret mounted in a container, where tools such as Reloader look for it', async () => {
  const { sidecar } = await injected(shape({ tls: secret('pair'), roots: { configMap: { name: 'roots' } } }));
  expect(sidecar.volumeMounts.filter(({ readOnly }) => readOnly).map(({ name }) => name)).toEqual(
    expect.arrayContaining(['tls', 'roots']),
  );
});

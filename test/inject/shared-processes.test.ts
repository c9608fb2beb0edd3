// A signal must cost the pod nothing. Each refusal names a way on, and each test follows it.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { injectWorkload } from '../../src/inject/manifests/inject-workload.ts';
import { IMAGE, annotate, containersIn, injected } from '../support/injection.ts';
import { reachOf, runPod } from '../support/kubelet-model.ts';
import { WORLD, item, reader, secret, shape } from '../support/pod-shapes.ts';

const KEY = WORLD.secrets.pair['tls.key'];
const workload = { kind: 'deployment', name: 'web' };
const nginx = (securityContext = { runAsUser: 101 }, more) => reader('nginx', securityContext, ['tls'], more);
const podOf = (containers, spec) =>
  shape({ tls: secret('pair') }, { containers, ...spec, annotations: { app: 'nginx', ...spec?.annotations } });
const annotated = (pod, more) => ({
  ...pod,
  metadata: { annotations: { ...pod.metadata.annotations, ...annotate(more) } },
});

/** The refusal names a notifier that needs no signal and the pod's consent, and both are accepted. */
async function expectRefusal(pod, cause) {
  const { message } = await injected(pod).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).toMatch(/"certferry\/rollout: self".*shareProcessNamespace: true/);
  const rolled = await injected(annotated(pod, { rollout: 'self' }), { workload });
  expect(rolled.spec.shareProcessNamespace).toBe(pod.spec.shareProcessNamespace);
  await injected({ ...pod, spec: { ...pod.spec, shareProcessNamespace: true } });
}

it('refuses a pod that says shareProcessNamespace: false', () =>
  expectRefusal(podOf([nginx()], { shareProcessNamespace: false }), /the pod has shareProcessNamespace: false/));

describe('two containers', () => {
  const logs = (securityContext, more) => reader('logs', securityContext, [], more);
  const CONFINED_ROOT = { runAsUser: 0, capabilities: { drop: ['ALL'] } };

  it.each([
    ["share the pod's runAsUser", podOf([nginx({}), logs({})], { securityContext: { runAsUser: 101 } })],
    ['leave their users to their images', podOf([nginx({}), logs({})])],
    ['have one that may be any user', podOf([nginx(), logs({ runAsNonRoot: true })])],
    ['have a root that can change its user', podOf([nginx(), logs({ runAsUser: 0 })])],
    [
      'include a native sidecar',
      podOf([nginx()], { initContainers: [logs({ runAsUser: 101 }, { restartPolicy: 'Always' })] }),
    ],
  ])('that %s are refused', (_, pod) =>
    expectRefusal(pod, /"nginx" and "logs" may run as one user.*a runAsUser of its own/),
  );

  it.each([
    ['users of their own', podOf([nginx(), logs({ runAsUser: 102 })])],
    ['a root that cannot change its user', podOf([nginx(), logs(CONFINED_ROOT)])],
    ['an init container of the same user', podOf([nginx()], { initContainers: [logs({ runAsUser: 101 })] })],
    [
      'a user that only the annotation names',
      podOf([nginx({ runAsNonRoot: true }, { image: 'user-101' }), logs({ runAsUser: 102 })], {
        annotations: { 'run-as-user': '101' },
      }),
    ],
  ])('with %s are adopted, and the key stays out of reach', async (_, pod) => {
    const { pod: adopted } = await injected(pod);
    const { logs: reach } = await reachOf(adopted, WORLD);
    expect([adopted.spec.shareProcessNamespace, reach.containers, reach.texts.has(KEY)]).toEqual([true, [], false]);
  });

  it('with users of their own give the sidecar that of the server, which its image shows', async () => {
    const containers = [
      reader('neighbour', { runAsUser: 1001 }, ['tls']),
      reader('server', { runAsUser: 1000 }, ['tls'], { image: 'nginx' }),
    ];
    const { sidecar } = await injected(podOf(containers, { securityContext: { runAsNonRoot: true } }));
    expect(sidecar.securityContext.runAsUser).toBe(1000);
  });

  it("are one where the other is a mesh's proxy", async () => {
    expect((await injected(podOf([nginx({}), reader('istio-proxy', {}, [])]))).spec.shareProcessNamespace).toBe(true);
  });

  it('are refused also if a later webhook adds the second, unless the pod shared its processes itself', async () => {
    const later = async (spec) => {
      const { pod } = await injected(podOf([nginx()], spec));
      pod.spec.containers.push(logs({ runAsUser: 101 }));
      return injected(pod);
    };
    await expect(later()).rejects.toThrow('may run as one user');
    expect((await later({ shareProcessNamespace: true })).warnings).toEqual([]);
  });

  it('that both get the files bring a warning that one is not reloaded, unless the pod is rolled', async () => {
    const pod = podOf([nginx(), reader('node', { runAsUser: 102 }, ['tls'])]);
    expect((await injected(pod)).warnings).toEqual([expect.stringMatching(/^nothing reloads the container "node"/)]);
    expect((await injected(annotated(pod, { rollout: 'self' }), { workload })).warnings).toEqual([]);
  });
});

describe('process 1', () => {
  const shell = (script) => ({ exec: { command: ['sh', '-c', script] } });

  it.each([
    { lifecycle: { preStop: shell('sleep 5; kill -QUIT 1') } },
    { lifecycle: { preStop: { exec: { command: ['/bin/kill', '-s', 'TERM', '1'] } } } },
    { lifecycle: { preStop: shell('kill 1 && sleep 3') } },
    { lifecycle: { postStart: shell('echo started > /proc/1/fd/1') } },
    { lifecycle: { preStop: shell('PID=1; kill -s QUIT "$PID"') } },
    { livenessProbe: shell('kill -0 1') },
    { readinessProbe: shell('ps -o comm= -p 1 | grep nginx') },
    { env: [{ name: 'ACCESS_LOG', value: '/proc/1/fd/1' }] },
    { command: ['/init'] },
    { env: [{ name: 'S6_KEEP_ENV', value: '1' }] },
    { image: 'lscr.io/linuxserver/nginx:1.28' },
  ])('is needed by %j', (more) => expectRefusal(podOf([nginx(undefined, more)]), /process 1 would no longer be/));

  it.each([
    'nginx -s quit; sleep 1',
    'kill -QUIT $(cat /run/nginx.pid)',
    'kill -1 $pid',
    'tries=1; kill $pid',
    'kill -TERM 10',
    'kill $pid 1>/dev/null',
    'cat /proc/self/status /proc/12/status',
  ])('is not needed by %s', async (script) => {
    const { spec } = await injected(podOf([nginx(undefined, { lifecycle: { preStop: shell(script) } })]));
    expect(spec.shareProcessNamespace).toBe(true);
  });
});

it('reloads PostgreSQL with no shared processes, and refuses to signal it', async () => {
  const pod = (annotations) =>
    shape({ tls: secret('pair') }, { annotations, containers: [reader('db', { runAsUser: 999 }, ['tls'])] });
  for (const annotations of [{ process: 'postgres' }, { app: 'postgres', signal: 'SIGHUP' }])
    await expect(injected(pod(annotations))).rejects.toThrow(/unclean stop\. Set "certferry\/app: postgres"/);
  expect((await injected(pod({ app: 'postgres' }))).spec).not.toHaveProperty('shareProcessNamespace');
});

it("matches no name among the node's processes", async () => {
  const containers = [reader('app', { runAsUser: 101 }, ['tls', 'run'])];
  const pod = (annotations) =>
    shape({ tls: secret('pair'), run: { emptyDir: {} } }, { annotations, containers, hostPID: true });
  await expect(injected(pod({ process: 'app' }))).rejects.toThrow(/with hostPID.*Set certferry\/pid-file/);
  expect((await injected(pod({ 'pid-file': '/m/run/pid' }))).spec).not.toHaveProperty('shareProcessNamespace');
});

it.each([
  [{ restartPolicy: 'Never' }, {}],
  [{ restartPolicy: 'OnFailure' }, {}],
  [{}, { restartPolicy: 'OnFailure' }],
])('refuses a restart signal for a container with %j in a pod with %j', async (own, spec) => {
  const pod = (more) => podOf([nginx(undefined, more)], { ...spec, annotations: { signal: 'SIGQUIT' } });
  await expect(injected(pod(own))).rejects.toThrow(/could end it for good\. Give it the restartPolicy Always/);
  expect((await injected(pod({ restartPolicy: 'Always' }))).warnings).toEqual([]);
});

describe('an official image that starts as root', () => {
  const fromSource = (image, annotations, spec) =>
    shape(
      {},
      {
        annotations: { source: 'secret://pair', ...annotations },
        containers: [reader('db', {}, [], { image })],
        ...spec,
      },
    );
  const readsKey = async (pod) =>
    (await runPod((await injected(pod)).pod, WORLD)).db.files['/var/run/certferry/certs/tls.key'].readable;

  // The model's image drops to the user in its name.
  it.each(['mysql', 'mariadb', 'mongo', 'redis', 'postgres'])(
    'and drops its groups, as %s does, needs its user named',
    async (name) => {
      const image = `${name}:drops-999`;
      await expect(injected(fromSource(image))).rejects.toThrow(/^certferry\/run-as-user: .*drops its groups.*"999"/);
      expect(await readsKey(fromSource(image, { 'run-as-user': '999' }))).toBe(true);
      expect(await readsKey(fromSource(image, {}, { securityContext: { fsGroup: 999 } }))).toBe(true);
      expect(await readsKey(fromSource(image, {}, { securityContext: { runAsUser: 999 } }))).toBe(true);
    },
  );

  it('is known under another name by certferry/app', () =>
    expect(injected(fromSource('example.com/cache', { app: 'redis' }))).rejects.toThrow('drops its groups'));

  it.each([
    ['nginx', 'nginx:1.29'],
    ['httpd', 'public.ecr.aws/docker/library/httpd'],
  ])(
    'and stays root, as %s does, gets a sidecar that may signal it, and no advice to undo that',
    async (app, image) => {
      const { sidecar, warnings } = await injected(fromSource(image, { app }));
      expect([sidecar.securityContext.runAsUser, warnings]).toEqual([0, []]);
      await expect(injected(fromSource(image, { app, 'run-as-user': '101' }))).rejects.toThrow(
        /stays root.*Remove this/,
      );
    },
  );
});

it('makes no Role that would open the keys which `items` leave out', async () => {
  const rolesWith = (spec) => {
    const volumes = { tls: secret('full', { items: [item('tls.crt'), item('tls.key')] }) };
    const { metadata, ...pod } = shape(volumes, { serviceAccountName: 'web', ...spec });
    const object = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web', ...metadata }, ...pod };
    return injectWorkload(object, { image: IMAGE, namespace: 'shop' }, () => {}).roles.map(({ kind }) => kind);
  };
  expect([rolesWith({}), rolesWith({ automountServiceAccountToken: false })]).toEqual([[], ['Role', 'RoleBinding']]);
});

it('lets no container of any pod, and no other pod, read a key or look into a container that it could not before', async () => {
  const oneOf = fc.constantFrom;
  const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
  const ids = oneOf(0, 101, 102, 103);
  const container = fc.record({
    image: oneOf('root', 'user-101', 'user-102', 'drops-101'),
    securityContext: fc.oneof(
      fc.record({ runAsUser: ids }, { noNullPrototype: true }),
      some({ runAsUser: ids, runAsGroup: ids, capabilities: oneOf({ drop: ['ALL'] }) }),
    ),
    mounts: fc.boolean(),
  });
  const pods = fc
    .record({
      containers: fc.array(container, { minLength: 1, maxLength: 3 }),
      isNative: fc.boolean(),
      annotations: some({ process: oneOf('c0'), mode: oneOf('native', 'classic') }),
      mode: oneOf(0o644, 0o640),
      spec: some({
        securityContext: some({ runAsUser: ids, fsGroup: ids }),
        serviceAccountName: oneOf('web'),
        automountServiceAccountToken: fc.boolean(),
      }),
    })
    .map(({ containers, isNative, annotations, mode, spec }) => {
      const all = containers.map(({ image, securityContext, mounts }, index) =>
        reader(`c${index}`, securityContext, mounts || index === 0 ? ['tls'] : [], { image }),
      );
      const initContainers = isNative ? all.splice(2).map((one) => ({ ...one, restartPolicy: 'Always' })) : [];
      const { metadata, ...pod } = shape(
        { tls: secret('pair', { defaultMode: mode }) },
        { ...spec, annotations, containers: all, initContainers },
      );
      return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web', ...metadata }, ...pod };
    });

  let sharedBySeveral = 0;
  const holds = fc.asyncProperty(pods, async (pod) => {
    let result;
    try {
      result = injectWorkload(pod, { image: IMAGE, namespace: 'shop' }, () => {});
    } catch (error) {
      return void expect(error.message).toMatch(/may run as one user|may read the private files/);
    }
    const accounts = result.roles.flatMap(({ subjects = [] }) => subjects.map(({ name }) => name));
    expect(accounts).not.toContain('default');
    const granted = result.roles.flatMap(({ rules = [] }) => rules.flatMap(({ resourceNames = [] }) => resourceNames));
    const [before, after] = [await reachOf(pod, WORLD), await reachOf(result.workload, WORLD, granted)];
    if (result.workload.spec.shareProcessNamespace && Object.keys(before).length > 1) sharedBySeveral++;
    // The application's user, which the sidecar takes, comes to own a private key that it mounts.
    const sidecar = containersIn(result.workload.spec).find(({ name }) => name === 'certferry');
    const owners = Object.entries(await runPod(pod, WORLD))
      .filter(([, { uid, files }]) => files['/m/tls/tls.key'] && uid === sidecar.securityContext.runAsUser)
      .map(([name]) => name);
    for (const [name, { containers, texts }] of Object.entries(after)) {
      expect(containers, `what ${name} can look into`).toEqual([]);
      if (!before[name].texts.has(KEY) && !owners.includes(name))
        expect(texts.has(KEY), `${name} reads the key`).toBe(false);
    }
  });
  await fc.assert(holds, { seed: 30, numRuns: Number(process.env.TEST_ADOPTION_RUNS ?? 600) });
  expect(sharedBySeveral).toBeGreaterThan(10);
});

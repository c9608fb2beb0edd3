import { describe, expect, it } from 'vitest';
import { injectPod } from '../../src/inject/inject-pod.ts';
import { injectWorkload } from '../../src/inject/manifests/inject-workload.ts';
import { IMAGE, deploymentOf, grantedBy, injected, namesOf, variablesOf, webPod } from '../support/injection.ts';

const MOUNTS = [{ name: 'tls', mountPath: '/etc/tls' }];
const server = (more) => ({ name: 'main', image: 'example.com/server:1', volumeMounts: MOUNTS, ...more });
const portsOf = (...ports) => ({
  ports: ports.map((port) =>
    Array.isArray(port) ? { name: port[0], containerPort: port[1] } : { containerPort: port },
  ),
});
const podWith = (annotations, containers, spec) => webPod({ volume: 'tls', ...annotations }, { containers, ...spec });

describe('the address to verify', () => {
  const addressOf = async (...pod) => (await injected(podWith(...pod))).variables.CERTFERRY_VERIFY_ADDRESS;

  it.each([{ app: 'nginx' }, { process: 'main' }, { 'reload-url': 'http://127.0.0.1/' }, {}])(
    'is auto with %j, whatever ports are declared',
    async (annotations) => {
      for (const ports of [[], [80], [443, 8443]])
        expect(await addressOf(annotations, [server(portsOf(...ports))])).toBe('auto');
    },
  );

  it('is unset where no bundle can have a leaf, and stays as it is given', async () => {
    expect((await injected(webPod({ ca: 'configmap://roots' }))).variables).not.toHaveProperty(
      'CERTFERRY_VERIFY_ADDRESS',
    );
    expect(await addressOf({ 'verify-address': ':1,:2' }, [server()])).toBe(':1,:2');
  });

  it.each([
    [{}, [80, 443], '127.0.0.1:80,127.0.0.1:443'],
    [{ 'verify-address': 'Auto' }, [443], '127.0.0.1:443'],
    [{ app: 'etcd' }, [], '127.0.0.1:2379'],
    [{}, [], 'off'],
  ])("is never auto on the node's network: %j with the ports %j", async (annotations, ports, expected) => {
    const { variables } = await injected(podWith(annotations, [server(portsOf(...ports))], { hostNetwork: true }));
    expect(variables.CERTFERRY_VERIFY_ADDRESS).toBe(expected);
    expect(variables.CERTFERRY_DECLARED_PORTS).toBe(expected === 'off' ? undefined : 'true');
  });

  it('is off in init mode', async () =>
    expect(await addressOf({ app: 'nginx', mode: 'init' }, [server()])).toBe('off'));

  it('is off where only an init container has the files, as a rollout is what such a pod needs', async () => {
    const podFor = (more) =>
      podWith({ app: 'postgres', ...more }, [{ name: 'db', image: 'postgres' }], { initContainers: [server()] });
    await expect(injected(podFor())).rejects.toThrow('only an init container mounts it');
    const { variables } = await injected(podFor({ rollout: 'statefulset/db' }));
    expect(variables).toMatchObject({ CERTFERRY_VERIFY_ADDRESS: 'off', CERTFERRY_FILE_MODE: '0644' });
  });

  it('is only a default among several volumes, so that one with no leaf is not held to it', async () => {
    const volumes = ['tls', 'login'].map((name) => ({ name, secret: { secretName: name } }));
    const volumeMounts = [...MOUNTS, { name: 'login', mountPath: '/login' }];
    const { variables } = await injected(
      podWith({ app: 'nginx', volume: 'tls,login' }, [server({ volumeMounts })], { volumes }),
    );
    expect(variables.CERTFERRY_VERIFY_ADDRESS).toBe('auto');
    expect(variables.CERTFERRY_BUNDLES).not.toContain('verifyAddress');
  });
});

it("gives PostgreSQL a key that is its own alone, or root's if its user is not known", async () => {
  const modeWith = async (securityContext, more) => {
    const { variables, sidecar } = await injected(
      podWith({ app: 'postgres', ...more }, [server()], { securityContext }),
    );
    return [sidecar.securityContext.runAsUser, variables.CERTFERRY_FILE_MODE];
  };
  expect(await modeWith({ runAsUser: 999, fsGroup: 999 })).toEqual([999, '0600']);
  expect(await modeWith({}, { 'run-as-user': '70' })).toEqual([70, '0600']);
  expect(await modeWith({ fsGroup: 999 })).toEqual([0, '0640']);
  await expect(modeWith({})).rejects.toThrow(/drops to its own user.*Set certferry\/run-as-user/);
});

it('refuses HAProxy without -W, unless it is restarted', async () => {
  const inject = (command, more) => injected(podWith({ app: 'haproxy', ...more }, [server({ command })]));
  await expect(inject(['haproxy', '-f', '/cfg'])).rejects.toThrow(/^certferry\/app: .*Add -W/);
  await inject(['haproxy', '-W', '-f', '/cfg']);
  await inject(['haproxy', '-f', '/cfg'], { signal: 'SIGTERM' });
});

it.each(['mysql', 'redis', 'haproxy'])(
  'takes the fields of %s that a chart left with no value as unset',
  async (app) => {
    const blanks = { env: null, envFrom: null, args: null, command: null, ports: null, securityContext: null };
    const sidecarOf = async (container) => (await injected(podWith({ app }, [container]))).sidecar;
    expect(await sidecarOf(server(blanks))).toEqual(await sidecarOf(server()));
  },
);

describe('the companion', () => {
  const companionIn = ({ initContainers, containers }) =>
    [...initContainers, ...containers].find(({ name }) => name === 'certferry-reload');

  it("has the server's image, variables, mounts and user, and nothing by which the server is reached", async () => {
    const shared = {
      envFrom: [{ secretRef: { name: 'login' } }],
      securityContext: { runAsUser: 999 },
      workingDir: '/data',
    };
    const own = { ...portsOf(6379), args: ['x'], readinessProbe: { tcpSocket: { port: 6379 } }, lifecycle: {} };
    const pod = podWith(
      { app: 'redis', rename: 'tls.key=redis.key' },
      [server({ ...shared, ...own, env: [{ name: 'A', value: 'b' }] })],
      {
        initContainers: [{ name: 'prepare', image: 'x' }],
      },
    );
    const { spec, app, pod: once } = await injected(pod);
    const companion = companionIn(spec);
    expect(namesOf(spec.initContainers)).toEqual(['certferry', 'prepare', 'certferry-reload']);
    expect(companion).toMatchObject({ ...shared, image: app.image, restartPolicy: 'Always' });
    expect(Object.keys(own).filter((key) => key in companion)).toEqual([]);
    expect(companion.volumeMounts.slice(0, -2)).toEqual(app.volumeMounts);
    expect(variablesOf(companion)).toMatchObject({ A: 'b', RELOAD_PORT: '6379', RELOAD_KEY: '/etc/tls/redis.key' });
    expect(spec.shareProcessNamespace).toBeUndefined();
    expect(injectPod(once, { image: IMAGE, defaultAccess: 'watch' }).pod).toEqual(once);
  });

  const portOf = async (annotations, ...containers) =>
    variablesOf(companionIn((await injected(podWith(annotations, containers))).spec)).RELOAD_PORT;

  it.each([
    [{ app: 'postgres' }, {}, '5432'],
    [{ app: 'mysql', 'verify-address': 'off' }, portsOf(3306, 33060), '3306'],
    [{ app: 'redis' }, portsOf(7000, ['metrics', 9121]), '7000'],
    [{ app: 'redis' }, portsOf(6379, ['tls', 6380]), '6380'],
    [{ app: 'redis' }, { args: ['--port', '0', '--tls-port', '6380'] }, '6380'],
    [{ app: 'redis', 'verify-address': ':7000,:7001' }, portsOf(6379), '7000'],
  ])('finds the server of %j with %j at the port %s', async (annotations, more, port) =>
    expect(await portOf(annotations, server(more))).toBe(port),
  );

  it("takes the server's port and not its exporter's, and does not guess", async () => {
    const exporter = server({ name: 'metrics', image: 'example.com/redis-exporter', ...portsOf(9121) });
    expect(await portOf({ app: 'redis' }, exporter, server({ image: 'bitnami/redis:7', ...portsOf(7000) }))).toBe(
      '7000',
    );
    await expect(portOf({ app: 'redis' }, exporter, server(portsOf(7000)))).rejects.toThrow('which container');
    await expect(portOf({ app: 'redis' }, server(portsOf(7000, 7001)))).rejects.toThrow(/"main" do not say.*"tls"/);
  });

  it("alone mounts the present value of the server's password", async () => {
    const env = [{ name: 'REDIS_PASSWORD', valueFrom: { secretKeyRef: { name: 'login', key: 'password' } } }];
    const { spec, app, sidecar } = await injected(podWith({ app: 'redis' }, [server({ env })]));
    const { name, projected } = spec.volumes.find((volume) => volume.projected?.sources[0].secret?.name === 'login');
    const pathIn = ({ volumeMounts }) => volumeMounts.find((mount) => mount.name === name)?.mountPath;
    expect(projected.sources[0].secret.items).toMatchObject([{ key: 'password' }]);
    expect([companionIn(spec), app, sidecar].map(pathIn)).toEqual([
      variablesOf(companionIn(spec)).RELOAD_SECRETS,
      undefined,
      undefined,
    ]);
    expect(pathIn(companionIn(spec))).toBeDefined();
  });

  it.each([
    { args: ['--requirepass', '$(CACHE_AUTH)'] },
    { command: ['sh', '-c', 'exec redis-server --requirepass "$CACHE_AUTH"'] },
  ])('finds the password that %j names', async (more) => {
    const valueFrom = { secretKeyRef: { name: 'login', key: 'password' } };
    const { spec } = await injected(
      podWith({ app: 'redis' }, [server({ ...more, env: [{ name: 'CACHE_AUTH', valueFrom }] })]),
    );
    expect(companionIn(spec).env).toContainEqual({ name: 'REDISCLI_AUTH', valueFrom });
    expect(namesOf(spec.volumes)).toContain('certferry-reload-secrets');
  });

  it('is warned of where the root password is random', async () => {
    const warningsWith = async (name) =>
      (await injected(podWith({ app: 'mariadb' }, [server({ env: [{ name, value: 'x' }] })]))).warnings;
    expect(await warningsWith('MARIADB_RANDOM_ROOT_PASSWORD')).toEqual([
      expect.stringMatching(/"main", .*nothing can reload/),
    ]);
    expect(await warningsWith('MARIADB_MASTER_ROOT_PASSWORD')).toEqual([]);
  });

  it("keeps the pod's QoS class", async () => {
    const resourcesWith = async (resources) =>
      companionIn((await injected(podWith({ app: 'mysql' }, [server({ resources })]))).spec).resources;
    expect(await resourcesWith(undefined)).toBeUndefined();
    const { requests, limits } = await resourcesWith({ limits: { cpu: '1', memory: '1Gi' } });
    expect([requests, Object.keys(limits).sort()]).toEqual([limits, ['cpu', 'memory']]);
  });

  it('is a plain container beside a classic sidecar, and absent in init mode', async () => {
    const specIn = async (mode) => (await injected(podWith({ app: 'mysql', mode }, [server()]))).spec;
    expect(namesOf((await specIn('classic')).containers)).toEqual(['main', 'certferry-reload', 'certferry']);
    expect(companionIn(await specIn('init'))).toBeUndefined();
  });

  it.each([
    [{ 'reload-in': 'mian', 'reload-command': 'x' }, 'did you mean "main"'],
    [{ 'reload-in': 'main' }, 'Set certferry/reload-command'],
    [{ 'reload-command': 'x', 'reload-pipes': '/x' }, 'injection sets this itself'],
  ])('refuses %j', (annotations, message) =>
    expect(injected(podWith(annotations, [server()]))).rejects.toThrow(message),
  );

  it("is named in a warning for a command that certferry's image cannot run", async () => {
    const warningsOf = async (command) => (await injected(podWith({ 'reload-command': command }, [server()]))).warnings;
    expect(await warningsOf('redis-cli -a hunter2')).toEqual([
      expect.stringMatching(/no "redis-cli"\. .* certferry\/reload-in/),
    ]);
    expect(await warningsOf('/nodejs/bin/node -e 0')).toEqual([]);
  });
});

describe('{pod}', () => {
  const template = (more) =>
    webPod({ source: 'secret://{pod}-tls', ca: 'configmap://roots', ...more }, { serviceAccountName: 'db' });
  async function filtered(object, grant) {
    const warnings = [];
    const { roles } = injectWorkload(object, { image: IMAGE, namespace: 'shop', grant }, (text) => warnings.push(text));
    return {
      names: grantedBy(roles)
        .filter((line) => !line.includes('/events'))
        .map((line) => line.split(' ').at(-1)),
      warnings,
    };
  }

  it("gives a StatefulSet a Role for its replicas' Secrets only with --grant, since each could read the others'", async () => {
    const set = { ...deploymentOf(template(), { name: 'db' }), kind: 'StatefulSet' };
    Object.assign(set.spec, { replicas: 2, ordinals: { start: 3 } });
    const scaling = expect.stringMatching(/Inject again before you scale up/);
    expect(await filtered(set)).toEqual({
      names: ['roots'],
      warnings: [scaling, expect.stringMatching(/^not granted: .*each replica read the others'.*--grant/)],
    });
    expect(await filtered(set, true)).toEqual({ names: ['roots', 'db-3-tls', 'db-4-tls'], warnings: [scaling] });
  });

  it('grants no Secret where the names are not known', async () => {
    expect(await filtered(deploymentOf(template()))).toEqual({
      names: ['roots'],
      warnings: [expect.stringMatching(/no Role can be made for secrets \{pod\}-tls/)],
    });
    await expect(filtered(deploymentOf(template({ access: 'mount' })))).rejects.toThrow('cannot mount {pod}');
  });

  it('is still refused with a canary once the name is known', () =>
    expect(injected(template({ canary: 'db', app: 'postgres' }), { podName: 'db-0' })).rejects.toThrow(/with \{pod\}/));
});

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
  const addressOf = async (app, ...containers) =>
    (await injected(podWith({ app }, containers))).variables.CERTFERRY_VERIFY_ADDRESS;

  it.each([
    ['nginx', [9000], 9000],
    ['nginx', [8443, ['web-tls', 9000]], 9000],
    ['nginx', [80, 443], 443],
    ['nginx', [['https', 8080]], 8080],
    ['nats', [6222, 4222, 8222], 4222],
    ['postgres', [], 5432],
  ])('of %s with the ports %j is %i', async (app, ports, port) =>
    expect(await addressOf(app, server(portsOf(...ports)))).toBe(`127.0.0.1:${port}`),
  );

  it.each([[[]], [[80]], [[8080]], [[1883]], [[['metrics', 9121]]], [[443, 8443]], [[9000, 9001]]])(
    'is asked for with the ports %j',
    (ports) =>
      expect(addressOf('nginx', server(portsOf(...ports)))).rejects.toThrow(
        /"main" do not say.*certferry\/verify-address/,
      ),
  );

  it('is not asked for in init mode', async () => {
    const { variables } = await injected(podWith({ app: 'nginx', mode: 'init' }, [server()]));
    expect(variables.CERTFERRY_VERIFY_ADDRESS).toBe('');
  });

  it('is not asked for where only an init container has the files, as a rollout is what such a pod needs', async () => {
    const podFor = (more) =>
      podWith({ app: 'postgres', ...more }, [{ name: 'db', image: 'postgres' }], { initContainers: [server()] });
    await expect(injected(podFor())).rejects.toThrow('only an init container mounts it');
    const { variables } = await injected(podFor({ rollout: 'statefulset/db' }));
    expect(variables).toMatchObject({ CERTFERRY_VERIFY_ADDRESS: '', CERTFERRY_FILE_MODE: '0644' });
  });

  it("is the server's, and not its exporter's", async () => {
    const exporter = server({ name: 'metrics', image: 'example.com/redis-exporter', ...portsOf(9121) });
    expect(await addressOf('redis', exporter, server({ image: 'bitnami/redis:7', ...portsOf(7000) }))).toBe(
      '127.0.0.1:7000',
    );
    await expect(addressOf('redis', exporter, server(portsOf(7000)))).rejects.toThrow('which container');
  });

  it('is only a default among several volumes, so that one with no leaf is not held to it', async () => {
    const volumes = ['tls', 'login'].map((name) => ({ name, secret: { secretName: name } }));
    const volumeMounts = [...MOUNTS, { name: 'login', mountPath: '/login' }];
    const pod = podWith({ app: 'nginx', volume: 'tls,login' }, [server({ volumeMounts, ...portsOf(8443) })], {
      volumes,
    });
    const { variables } = await injected(pod);
    expect(variables.CERTFERRY_VERIFY_ADDRESS).toBe('127.0.0.1:8443');
    expect(variables.CERTFERRY_BUNDLES).not.toContain('verifyAddress');
  });
});

it("gives PostgreSQL a key that is its own alone, or root's if its user is not known", async () => {
  const modeWith = async (securityContext, more) => {
    const { variables, sidecar, warnings } = await injected(
      podWith({ app: 'postgres', ...more }, [server()], { securityContext }),
    );
    return [
      sidecar.securityContext.runAsUser,
      variables.CERTFERRY_FILE_MODE,
      /drops to its own user/.test(warnings.join()),
    ];
  };
  expect(await modeWith({ runAsUser: 999, fsGroup: 999 })).toEqual([999, '0600', false]);
  expect(await modeWith({}, { 'run-as-user': '70' })).toEqual([70, '0600', false]);
  expect(await modeWith({ fsGroup: 999 })).toEqual([0, '0640', false]);
  expect(await modeWith({})).toEqual([0, '0640', true]);
});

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
    expect(companion.volumeMounts.slice(0, -1)).toEqual(app.volumeMounts);
    expect(variablesOf(companion)).toMatchObject({ A: 'b', RELOAD_PORT: '6379', RELOAD_KEY: '/etc/tls/redis.key' });
    expect(spec.shareProcessNamespace).toBeUndefined();
    expect(injectPod(once, { image: IMAGE, defaultAccess: 'watch' }).pod).toEqual(once);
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
    [{ app: 'mysql', 'verify-address': '' }, "needs the server's address"],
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
  async function filtered(object) {
    const warnings = [];
    const { roles } = injectWorkload(object, { image: IMAGE, namespace: 'shop' }, (text) => warnings.push(text));
    return { names: grantedBy(roles).map((line) => line.split(' ').at(-1)), warnings };
  }

  it("gives a StatefulSet a Role for its replicas' Secrets, and says what that means", async () => {
    const set = { ...deploymentOf(template(), { name: 'db' }), kind: 'StatefulSet' };
    Object.assign(set.spec, { replicas: 2, ordinals: { start: 3 } });
    expect(await filtered(set)).toEqual({
      names: ['roots', 'db-3-tls', 'db-4-tls'],
      warnings: [expect.stringMatching(/may read the others' secrets \{pod\}-tls/)],
    });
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

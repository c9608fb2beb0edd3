import { expect, it } from 'vitest';
import { RESTRICTED, required, shellContainer } from '../support/cluster.ts';
import { byPod, injectedManifest } from '../support/fleet-scene.ts';
import { podScene } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

const SECRET = { name: 'db' };

const podWith = (name, app, { annotations, ...spec } = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { app: name }, annotations },
  spec: {
    terminationGracePeriodSeconds: 0,
    containers: [
      {
        name: 'app',
        ...shellContainer('exec sleep 1000'),
        imagePullPolicy: 'IfNotPresent',
        securityContext: RESTRICTED,
        ...app,
      },
    ],
    ...spec,
  },
});

it('finds every pod that uses a Secret, reaches one behind a closed port, and confirms a mounted one', async () => {
  const scene = await podScene();
  const { cluster, fleet } = scene;
  await cluster.putSecret('db', { password: secretValue() });
  const mounts = { volumeMounts: [{ name: 'db', mountPath: '/db' }] };
  const volumes = [{ name: 'db', secret: { secretName: 'db' } }];
  const injected = (name, annotations) =>
    injectedManifest(
      scene,
      podWith(name, mounts, { volumes, annotations: { 'certferry/volume': 'db', ...annotations } }),
    );
  const plain = [
    podWith('volume', mounts, { volumes }),
    podWith('projected', mounts, { volumes: [{ name: 'db', projected: { sources: [{ secret: SECRET }] } }] }),
    podWith('env', { env: [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { ...SECRET, key: 'password' } } }] }),
    podWith('env-from', { envFrom: [{ secretRef: SECRET }] }),
    podWith('unrelated', {}),
  ];
  // Only a port-forward reaches a port on the pod's loopback.
  const closed = podWith('closed', {}, { volumes: [{ name: 'certs', emptyDir: {} }] });
  closed.spec.containers.push({
    name: 'certferry',
    image: required('TEST_IMAGE'),
    imagePullPolicy: 'IfNotPresent',
    securityContext: RESTRICTED,
    args: ['run', '--source=secret://db', '--dir=/volume/certs', '--listen=127.0.0.1:9753'],
    volumeMounts: [{ name: 'certs', mountPath: '/volume' }],
  });
  await cluster.kubectl(['create', 'role', 'db', '--verb=get,list,watch', '--resource=secrets', '--resource-name=db']);
  await cluster.kubectl(['create', 'rolebinding', 'db', '--role=db', `--serviceaccount=${cluster.name}:default`]);
  await expect.poll(() => cluster.get('serviceaccount', 'default').catch(() => undefined)).toBeDefined();
  await cluster.apply(await injected('mounted', { 'certferry/access': 'mount' }));
  await cluster.apply(
    await injected('restarted', {
      'certferry/process': 'sleep',
      'certferry/signal': 'SIGTERM',
      'certferry/splay': '0s',
    }),
  );
  await cluster.apply({ apiVersion: 'v1', kind: 'List', items: [...plain, closed] });
  await cluster.ready('app', 8);

  const uses = async (...args) => JSON.parse((await fleet('--uses', 'secret://db', '--json', ...args)).stdout);
  const found = byPod(await uses(), 'reasonCode');
  expect(found).toMatchObject({
    volume: 'NoSidecar',
    projected: 'NoSidecar',
    env: 'NoSidecar',
    'env-from': 'NoSidecar',
  });
  expect(Object.keys(found).sort()).toEqual([
    'closed',
    'env',
    'env-from',
    'mounted',
    'projected',
    'restarted',
    'volume',
  ]);
  const wait = (selector, ...args) => uses('-l', `app in (${selector})`, '--wait', '--timeout', '90s', ...args);
  expect(byPod(await wait('mounted, restarted'), 'reason')).toEqual({ mounted: null, restarted: null });

  const password = secretValue();
  await cluster.putSecret('db', { password });
  const told = await wait('closed, mounted, restarted', '--allow-unverified');
  expect([told.taken, byPod(told, 'answer')]).toEqual([
    true,
    { closed: 'unverified', mounted: 'unverified', restarted: 'yes' },
  ]);
  expect(await cluster.exec({ metadata: { name: 'mounted' } }, 'app', 'cat', '/db/password')).toBe(password);
  expect(byPod(await uses('-l', 'app=closed'), 'reasonCode')).toEqual({ closed: 'UseUnproven' });
});

it('passes neither an application that ignores its signal, nor a pod whose immutable Secret was made again', async () => {
  const scene = await podScene();
  const { cluster, fleet } = scene;
  const put = (name, immutable) =>
    cluster.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name },
      immutable,
      stringData: { password: secretValue() },
    });
  async function add(name, app, annotations) {
    const volumes = [{ name: 'db', secret: { secretName: name } }];
    const mounts = { ...app, volumeMounts: [{ name: 'db', mountPath: '/db' }] };
    const pod = podWith(name, mounts, { volumes, annotations: { 'certferry/volume': 'db', ...annotations } });
    await cluster.apply(await injectedManifest(scene, pod));
  }
  await Promise.all([put('deaf', false), put('sealed', true)]);
  await expect.poll(() => cluster.get('serviceaccount', 'default').catch(() => undefined)).toBeDefined();
  await add('deaf', shellContainer('trap : HUP; while :; do sleep 1; done'), { 'certferry/process': 'sh' });
  await add('sealed', {}, {});
  await cluster.ready('app', 2);
  expect(await fleet('--wait', '--timeout', '90s')).toMatchObject({ code: 0 });

  await cluster.kubectl(['delete', 'secret', 'sealed']);
  await Promise.all([put('deaf', false), put('sealed', true)]);
  const gate = (name, ...more) => fleet('--uses', `secret://${name}`, '--wait', '--timeout', '15s', ...more);
  expect(await gate('deaf', '--allow-unverified')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/warning: deaf: UseUnproven: .*"app".*password/),
  });
  expect(await Promise.all([gate('deaf'), gate('sealed', '--allow-unverified')])).toMatchObject([
    { code: 1, stdout: expect.stringMatching(/^deaf +unverified /m) },
    { code: 1, stdout: expect.stringMatching(/^sealed +behind .*MountStale: .*Replace the pod/m) },
  ]);
});

// Pods that work with a mounted Secret, adopted under a real kubelet.
import { X509Certificate } from 'node:crypto';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, required, restartsOf, shellContainer } from '../support/cluster.ts';
import { containersIn, injected, namesOf } from '../support/injection.ts';
import { listingOf, reachOf, runPod } from '../support/kubelet-model.ts';
import { installInjector } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';
import { SHAPES, WORLD, reader, renewedPair, secret, shape } from '../support/pod-shapes.ts';

/** Prints a line for each file under /m, but for those in the folders of generations. */
const LIST = `walk() { for path in "$1"/*; do
  if [ -d "$path" ]; then walk "$path"
  elif [ -e "$path" ]; then cat "$path" >/dev/null 2>&1 && echo "$path readable" || echo "$path denied"; fi
done; }; walk /m; echo end`;

const podNamed = (name, { metadata, spec }, labels) => {
  const pod = structuredClone({ metadata: { ...metadata, name, labels: { app: name, ...labels } }, spec });
  for (const container of containersIn(pod.spec)) container.imagePullPolicy = 'IfNotPresent';
  return { apiVersion: 'v1', kind: 'Pod', ...pod, spec: { terminationGracePeriodSeconds: 0, ...pod.spec } };
};
const listOf = (items) => ({ apiVersion: 'v1', kind: 'List', items });
const withCertferry = async (pod) => (await injected(pod, { image: required('TEST_IMAGE') })).pod;

/** Root is allowed there, and the default service account may do this with Secrets and ConfigMaps. */
async function baselineScene(verbs = 'get,list,watch', level = 'baseline') {
  const place = await podScene();
  const { kubectl, name } = place.cluster;
  await Promise.all([
    kubectl(['label', '--overwrite', 'namespace', name, `pod-security.kubernetes.io/enforce=${level}`]),
    kubectl(['create', 'role', 'app', `--verb=${verbs}`, '--resource=secrets,configmaps']),
    kubectl(['create', 'rolebinding', 'app', '--role=app', `--serviceaccount=${name}:default`]),
    expect.poll(() => place.cluster.get('serviceaccount', 'default')).toBeDefined(),
  ]);
  return place;
}

it('gives each shape of pod the same files as the kubelet does, which are those of the model', async () => {
  const { cluster } = await baselineScene();
  const objects = (kind, field, all) =>
    Object.entries(all).map(([name, data]) => ({ apiVersion: 'v1', kind, metadata: { name }, [field]: data }));
  await cluster.apply(
    listOf([...objects('Secret', 'stringData', WORLD.secrets), ...objects('ConfigMap', 'data', WORLD.configMaps)]),
  );

  const cases = [];
  for (const [index, [title, drawn]] of Object.entries(SHAPES).entries()) {
    const pod = structuredClone(drawn);
    for (const container of pod.spec.initContainers ?? []) Object.assign(container, shellContainer(LIST));
    for (const container of pod.spec.containers) Object.assign(container, shellContainer(`${LIST}; exec sleep 1000`));
    const model = await runPod(drawn, WORLD);
    cases.push({ title, model, pod: podNamed(`plain-${index}`, { spec: pod.spec }) });
    cases.push({ title, model, pod: podNamed(`adopted-${index}`, await withCertferry(pod)) });
  }
  await cluster.apply(listOf(cases.map(({ pod }) => pod)));
  await cluster.ready('app', cases.length);

  for (const { title, model, pod } of cases) {
    for (const [name, seen] of Object.entries(model)) {
      const listed = async () => (await cluster.logs(pod, name)).trim().split('\n').sort();
      await expect
        .poll(listed, { message: `${title}: ${pod.metadata.name}` })
        .toEqual([...listingOf(seen, '/m'), 'end']);
    }
  }

  // A single file changes when the signal has restarted its container, and the nested mounts outlast a swap.
  const { pod } = cases.findLast(({ title }) => title.startsWith('nested'));
  const next = renewedPair();
  const patch = JSON.stringify({ stringData: next });
  for (const name of ['pair', 'full']) await cluster.kubectl(['patch', 'secret', name, '-p', patch]);
  const paths = ['/m/outer/tls.crt', '/m/outer/a/b/tls.crt', '/m/outer/tmp/key.pem'];
  await expect
    .poll(() => cluster.exec(pod, 'app', 'cat', ...paths).catch(String), { interval: 500 })
    .toBe(next['tls.crt'] + WORLD.secrets.other['tls.crt'] + next['tls.key']);
});

it('starts PostgreSQL in both usual shapes, and an application that fills its own Secret, under a quota on limits', async () => {
  const { cluster } = await baselineScene('get,list,watch,patch');
  const [ca, leaf] = [newCa(), issue()];
  await Promise.all([
    cluster.putSecret('pair', tlsFields(leaf)),
    cluster.putSecret('own', {}),
    cluster.kubectl(['create', 'quota', 'limits', '--hard=limits.cpu=20,limits.memory=20Gi']),
  ]);
  await expect.poll(async () => (await cluster.get('quota', 'limits')).status.used).toBeDefined();

  const resources = { requests: { cpu: '10m' }, limits: { cpu: '1', memory: '256Mi' } };
  const serve = `initdb -N -D /tmp/data >/dev/null && exec postgres -D /tmp/data -k /tmp -c ssl=on -c ssl_cert_file=/m/tls/tls.crt -c ssl_key_file=/m/tls/tls.key`;
  const database = (securityContext, command) =>
    shape(
      { tls: secret('pair', { defaultMode: 0o600 }), tmp: { emptyDir: {} } },
      {
        annotations: securityContext.runAsUser ? { app: 'postgres' } : {},
        securityContext: { fsGroup: 999 },
        containers: [
          reader('postgres', securityContext, ['tls', { name: 'tmp', mountPath: '/tmp' }], {
            image: required('TEST_POSTGRES_IMAGE'),
            command,
            resources,
            readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1 },
          }),
        ],
      },
    );
  const everywhere = `${serve} -c listen_addresses='*'`;
  const fields = { ...tlsFields(issue({ issuer: ca }), ca), 'ca.key': ca.key };
  const signer = {
    ...nodeContainer('self-signing.mjs', { FIELDS: JSON.stringify(fields) }),
    resources: { limits: { cpu: '100m', memory: '128Mi' } },
  };
  const pods = {
    own: database({ runAsUser: 999 }, ['sh', '-c', everywhere]),
    // As the official image does, it starts as root and drops to its user.
    drops: database({ runAsUser: 0 }, [
      'sh',
      '-c',
      `exec su -p -s /bin/sh postgres -c "export PATH=$PATH; ${everywhere}"`,
    ]),
    signer: shape({ tls: secret('own') }, { containers: [reader('app', RESTRICTED, ['tls'], signer)] }),
  };
  const items = await Promise.all(
    Object.entries(pods).map(async ([name, pod]) => podNamed(name, await withCertferry(pod))),
  );
  await cluster.apply(listOf(items));

  for (const pod of await cluster.ready('app', 3)) {
    expect([pod.status.qosClass, restartsOf(pod)]).toEqual([
      pod.metadata.name === 'signer' ? 'Guaranteed' : 'Burstable',
      containersIn(pod.spec).map(() => 0),
    ]);
    if (pod.metadata.name === 'signer')
      await expect
        .poll(() => cluster.logs(pod, 'app'))
        .toBe('started with []\nfound [ca.crt,ca.key,tls.crt,tls.key]\n');
    else
      expect(await cluster.exec(pod, 'certferry', '/nodejs/bin/node', '-e', SERVED_BY_POSTGRES)).toBe(
        new X509Certificate(leaf.cert).serialNumber,
      );
  }
});

/** Prints each container that this one can look into, and whether it finds the key. Root tries each process's own user too. */
const LOOK = `cat >/dev/shm/look <<'END'
tr '\\0' '\\n' <$1/environ | grep ^CONTAINER=
grep -q PRIVATE $1/root/m/tls/tls.key && echo key
END
for process in /proc/[0-9]*; do
  sh /dev/shm/look $process
  ids=$(awk '/^[UG]id/ { printf ":%s", $2 }' $process/status)
  echo "as\${process##*/}:x$ids::/:/bin/sh" >>/etc/passwd && su "as\${process##*/}" -c "sh /dev/shm/look $process"
done 2>/dev/null | sort -u`;

it('lets containers see through /proc what the model says, and no more once they are adopted', async () => {
  const { cluster } = await baselineScene();
  await cluster.putSecret('pair', WORLD.secrets.pair);
  const confinedRoot = { runAsUser: 0, capabilities: { drop: ['ALL'] } };
  const twins = [
    ['separate', { runAsUser: 1002 }, {}],
    ['confined', confinedRoot, {}],
    // These show that the model and this test can see a leak.
    ['same', { runAsUser: 1001 }, { shareProcessNamespace: true }],
    ['root', { runAsUser: 0 }, { shareProcessNamespace: true }],
  ];
  const pods = [];
  for (const [name, securityContext, spec] of twins) {
    const container = (own, ids, mounts) =>
      reader(own, ids, mounts, { ...shellContainer('exec sleep 1000'), env: [{ name: 'CONTAINER', value: own }] });
    const containers = [container('app', { runAsUser: 1001 }, ['tls']), container('logs', securityContext, [])];
    const pod = shape({ tls: secret('pair') }, { ...spec, containers, annotations: { process: 'app' } });
    const adopted = await withCertferry(pod);
    const model = await reachOf(pod, WORLD);
    expect(await reachOf((await injected(pod)).pod, WORLD)).toMatchObject({
      logs: { containers: model.logs.containers },
    });
    pods.push(
      ...[podNamed(`plain-${name}`, { spec: pod.spec }), podNamed(`adopted-${name}`, adopted)].map((one) => ({
        one,
        model,
      })),
    );
  }
  await cluster.apply(listOf(pods.map(({ one }) => one)));
  await cluster.ready('app', pods.length);

  for (const { one, model } of pods) {
    for (const [name, { containers, texts }] of Object.entries(model)) {
      const expected = [name, ...containers].map((seen) => `CONTAINER=${seen}`).sort();
      if (texts.has(WORLD.secrets.pair['tls.key'])) expected.push('key');
      const seen = (await cluster.exec(one, name, 'sh', '-c', LOOK)).trim().split('\n');
      expect(seen, `${name} in ${one.metadata.name}`).toEqual(expected);
    }
  }
  expect(pods.map(({ model }) => model.logs.containers.length)).toEqual([0, 0, 0, 0, 1, 1, 1, 1]);
});

it('starts PostgreSQL on a lasting disk after each kill, as it does without certferry', async () => {
  const { cluster, stage } = await baselineScene('get,list,watch', 'privileged');
  await cluster.putSecret('pair', tlsFields(issue()));
  // The open session keeps it from stopping, so the kubelet kills it and its lock file stays.
  const serve = `[ -d /disk/data ] || initdb -N -D /disk/data >/dev/null
echo "lock: $(head -1 /disk/data/postmaster.pid)"
(until psql -h 127.0.0.1 -c 'SELECT pg_sleep(1000)' 2>/dev/null; do sleep 0.2; done) &
exec postgres -D /disk/data -k /disk -c fsync=off -c ssl=on -c ssl_cert_file=/m/tls/tls.crt -c ssl_key_file=/m/tls/tls.key`;
  const hasSession = "psql -h 127.0.0.1 -Atc 'SELECT wait_event FROM pg_stat_activity' | grep -q PgSleep";
  const image = required('TEST_POSTGRES_IMAGE');
  const disk = { name: 'disk', mountPath: '/disk' };
  const database = (name, annotations, spec) =>
    shape(
      {
        tls: secret('pair', { defaultMode: 0o600 }),
        disk: { hostPath: { path: stage.path(name), type: 'DirectoryOrCreate' } },
      },
      {
        ...spec,
        annotations: { volume: 'tls', ...annotations },
        terminationGracePeriodSeconds: 1,
        securityContext: { runAsUser: 999, fsGroup: 999 },
        initContainers: annotations
          ? []
          : [reader('own', { runAsUser: 0 }, [disk], { image, command: ['chown', '999', '/disk'] })],
        containers: [
          reader('postgres', {}, ['tls', disk], {
            image,
            command: ['sh', '-c', serve],
            readinessProbe: { exec: { command: ['sh', '-c', hasSession] }, periodSeconds: 1, timeoutSeconds: 5 },
          }),
        ],
      },
    );

  /** Gives the process that the lock file named at the start. */
  async function startAndKill(name, pod) {
    await cluster.apply(podNamed(name, pod));
    const [running] = await cluster.ready(`app=${name}`);
    const [, lock] = /^lock: (\d*)/m.exec(await cluster.logs(running, 'postgres'));
    expect(running.status.containerStatuses[0].restartCount).toBe(0);
    await cluster.kubectl(['delete', 'pod', name]);
    return lock;
  }
  const kills = Number(process.env.TEST_POSTGRES_KILLS ?? 2);
  async function locksOf(name, pod) {
    await startAndKill(name, { spec: database(name).spec });
    const locks = [];
    while (locks.length < kills) locks.push(await startAndKill(name, pod));
    return locks;
  }
  const adopted = await withCertferry(database('adopted', { app: 'postgres' }));
  expect(
    await Promise.all([locksOf('plain', { spec: database('plain', {}).spec }), locksOf('adopted', adopted)]),
  ).toEqual(Array(2).fill(Array(kills).fill('1')));

  // With shared processes, that same disk keeps it from starting.
  const shared = podNamed(
    'shared',
    await withCertferry(database('adopted', { process: 'postgres' }, { shareProcessNamespace: true })),
  );
  await cluster.apply(shared);
  await expect
    .poll(() => cluster.logs(shared, 'postgres').catch(String))
    .toContain('lock file "postmaster.pid" already exists');
});

it('refuses a server that drops its groups until its user is named, and it can then read its key', async () => {
  const { cluster } = await baselineScene();
  await cluster.putSecret('pair', WORLD.secrets.pair);
  const pods = [];
  for (const name of ['redis', 'mariadb', 'postgres']) {
    // Like gosu, su gives the process only its user's own groups.
    const script = `exec su ${name} -c 'grep -c BEGIN /var/run/certferry/certs/tls.key; id -G; exec sleep 1000'`;
    const container = { image: required(`TEST_${name.toUpperCase()}_IMAGE`), command: ['sh', '-c', script] };
    const pod = (more) =>
      shape(
        {},
        { annotations: { source: 'secret://pair', ...more }, containers: [reader('server', {}, [], container)] },
      );
    await expect(withCertferry(pod())).rejects.toThrow(/^certferry\/run-as-user: .*"999"/);
    pods.push(podNamed(name, await withCertferry(pod({ 'run-as-user': '999' }))));
  }
  await cluster.apply(listOf(pods));
  for (const pod of await cluster.ready('app', pods.length))
    await expect.poll(() => cluster.logs(pod, 'server')).toBe('1\n999\n');
});

const SERVED_BY_POSTGRES = `const socket = net.connect(5432, '127.0.0.1');
socket.write(Buffer.from('0000000804d2162f', 'hex'));
socket.once('data', () => {
  const secured = tls.connect({ socket, rejectUnauthorized: false }, () => {
    process.stdout.write(secured.getPeerCertificate().serialNumber);
    secured.destroy();
  });
});`;

it("starts under a mesh's classic proxy whichever injector runs first, and says why it waits with no RBAC", async () => {
  const place = await podScene();
  const { cluster, stage } = place;
  const ca = newCa();
  const host = `mesh.${cluster.name}.svc`;
  await cluster.putSecret('mesh', tlsFields(issue({ issuer: ca, names: [host] })));
  await cluster.putSecret('pair', tlsFields(issue()));
  await expect.poll(() => cluster.get('serviceaccount', 'default')).toBeDefined();

  const proxy = { ...nodeContainer('mesh.mjs'), imagePullPolicy: 'IfNotPresent', securityContext: RESTRICTED };
  const server = reader(
    'mesh',
    RESTRICTED,
    [{ name: 'tls', mountPath: '/etc/tls' }],
    nodeContainer('mesh.mjs', { CONTAINER: JSON.stringify(proxy).replaceAll('$', '$$$$') }),
  );
  const service = { selector: { app: 'mesh' }, ports: [{ port: 443, targetPort: 8443 }] };
  // The API server calls webhooks in the order of their configurations' names.
  const configurations = ['a-first', 'z-last'].map((order) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: `${order}.${cluster.name}` },
    webhooks: [
      {
        name: 'mesh.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { service: { name: 'mesh', namespace: cluster.name }, caBundle: btoa(ca.cert) },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': cluster.name } },
        objectSelector: { matchLabels: { mesh: order } },
        rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }],
      },
    ],
  }));
  stage.after(() =>
    cluster.kubectl(['delete', '--ignore-not-found', '-f', '-'], JSON.stringify(listOf(configurations))),
  );
  await cluster.apply(
    listOf([
      podNamed('mesh', { spec: shape({ tls: secret('mesh') }, { containers: [server] }).spec }),
      { apiVersion: 'v1', kind: 'Service', metadata: { name: 'mesh' }, spec: service },
      ...configurations,
    ]),
  );
  await Promise.all([installInjector(place), cluster.ready('app=mesh')]);

  const app = (annotations) =>
    shape(
      { tls: secret('pair') },
      {
        annotations,
        containers: [reader('app', RESTRICTED, ['tls'], shellContainer('test -s /m/tls/tls.key && exec sleep 1000'))],
      },
    );
  const pods = listOf([
    ...['a-first', 'z-last'].map((order) => podNamed(order, app(), { mesh: order })),
    podNamed('forbidden', app({ access: 'watch' })),
  ]);
  const tryOut = async () =>
    JSON.stringify(
      await cluster.kubectl(['create', '--dry-run=server', '-o', 'json', '-f', '-'], JSON.stringify(pods)),
    );
  await expect.poll(async () => (await tryOut()).match(/certferry\/injected/g)?.length).toBe(3);
  await cluster.apply(pods);

  const [first, last] = await cluster.ready('mesh', 2);
  const livenessOf = ({ spec }) => spec.initContainers[0].livenessProbe;
  for (const pod of [first, last]) {
    expect([namesOf(containersIn(pod.spec)), restartsOf(pod)]).toEqual([
      ['certferry', 'istio-init', 'app', 'istio-proxy'],
      [0, 0, 0, 0],
    ]);
  }
  // Under strict mTLS, an HTTP probe that the mesh did not rewrite would fail.
  expect(await cluster.exec(first, 'certferry', ...livenessOf(first).exec.command)).toBe('');
  const { port, path } = livenessOf(last).httpGet;
  const throughProxy = `/api/v1/namespaces/${cluster.name}/pods/z-last:${port}/proxy${path}`;
  await expect.poll(() => cluster.kubectl(['get', '--raw', throughProxy])).toBe('ok\n');
  expect(port).toBe(15020);

  await expect
    .poll(() => cluster.kubectl(['describe', 'pod', 'forbidden']), { interval: 1000 })
    .toMatch(/Startup probe failed: default: cannot read Secret .* may not "list" it/);
});

// Real servers with only certferry/volume and certferry/app, in a namespace that enforces the restricted level.
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, required, restartsOf } from '../support/cluster.ts';
import { docBlock, recipe } from '../support/docs.ts';
import { annotate, containersIn, namesOf } from '../support/injection.ts';
import { mayRead } from '../support/kube.ts';
import { temporaryPaths } from '../support/nginx.ts';
import { installInjector } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

const [CERT, KEY] = ['/tls/tls.crt', '/tls/tls.key'];

/** Each starts without its image's entrypoint, so that the official images and their stand-ins behave alike. */
const SERVERS = {
  nginx: {
    ports: [{ containerPort: 8080 }, { containerPort: 8443 }],
    script: `echo 'daemon off; pid /tmp/pid; events {} http { access_log off; ${temporaryPaths()}
      server { listen 8443 ssl; ssl_certificate ${CERT}; ssl_certificate_key ${KEY}; } }' >/tmp/conf
      exec nginx -c /tmp/conf -e stderr`,
  },
  haproxy: {
    ports: [{ containerPort: 8404 }, { containerPort: 9000, name: 'https' }],
    script: `printf 'global\\nmaxconn 50\\nfrontend web\\nmode http\\ntimeout client 5s\\nbind :9000 ssl crt /tls/tls-combined.pem\\n' >/tmp/conf
      exec haproxy -W -db -f /tmp/conf`,
  },
  postgres: {
    script: `initdb -N -D /tmp/data && exec postgres -D /tmp/data -k /tmp --ssl=on --ssl_cert_file=${CERT} --ssl_key_file=${KEY}`,
  },
  redis: {
    ports: [{ containerPort: 6379 }],
    password: 'REDIS_PASSWORD',
    script: `printf 'requirepass "%s"\\n' "$ESCAPED" >/tmp/conf
      exec redis-server /tmp/conf --save '' --port 0 --tls-port 6379 --tls-cert-file ${CERT} --tls-key-file ${KEY} --tls-ca-cert-file /tls/ca.crt`,
  },
  mariadb: {
    ports: [{ containerPort: 3306 }],
    password: 'MARIADB_ROOT_PASSWORD',
    script: `printf 'FLUSH PRIVILEGES;\\nGRANT ALL ON *.* TO root IDENTIFIED BY "%s";\\n' "$ESCAPED" >/tmp/users.sql
      set -- --no-defaults --datadir=/tmp/data --innodb-log-file-size=4M --skip-name-resolve
      /usr/bin/mariadb-install-db "$@" --force --skip-test-db
      exec mariadbd "$@" --socket=/tmp/socket --pid-file=/tmp/pid --init-file=/tmp/users.sql --ssl-cert=${CERT} --ssl-key=${KEY}`,
  },
};

const fromLogin = (name, key) => ({ name, valueFrom: { secretKeyRef: { name: 'login', key } } });

function containerOf(app) {
  const { ports, script, password } = SERVERS[app];
  return {
    name: 'server',
    image: required(`TEST_${app.toUpperCase()}_IMAGE`),
    imagePullPolicy: 'IfNotPresent',
    command: ['sh', '-c', script],
    ports,
    env: password && [fromLogin(password, 'password'), fromLogin('ESCAPED', 'escaped')],
    securityContext: { ...RESTRICTED, runAsUser: 999 },
    volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
  };
}

const templateOf = (labels, annotations, spec) => ({
  metadata: { labels, annotations },
  spec: { terminationGracePeriodSeconds: 0, volumes: [{ name: 'tls', secret: { secretName: 'tls' } }], ...spec },
});

const guide = (heading) => parse(docBlock('tasks/add-your-own-application.md', heading));

async function letRead(cluster, account, secret) {
  const metadata = { name: account };
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata };
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: account };
  const items = [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { ...rbac, kind: 'Role', rules: [{ apiGroups: [''], ...mayRead('secrets', secret) }] },
    { ...rbac, kind: 'RoleBinding', roleRef, subjects: [{ kind: 'ServiceAccount', name: account }] },
  ];
  await cluster.apply({ apiVersion: 'v1', kind: 'List', items });
}

async function rotatesEachServer({ cluster, fleet, file }) {
  const apps = Object.keys(SERVERS);
  for (const app of apps) {
    const spec = { serviceAccountName: 'servers', containers: [containerOf(app)] };
    const pod = templateOf({ role: 'server' }, { ...recipe('Known servers'), ...annotate({ app }) }, spec);
    await cluster.apply({ apiVersion: 'v1', kind: 'Pod', ...pod, metadata: { ...pod.metadata, name: app } });
  }
  await cluster.ready('role=server', apps.length);
  const waitFor = (...more) => fleet('-l', 'role=server', '--wait', '--timeout', '150s', ...more);
  expect(await waitFor()).toMatchObject({ code: 0 });

  // Redis does not trust this CA until it has reloaded.
  const ca = newCa('next');
  const leaf = issue({ issuer: ca });
  await cluster.putSecret('tls', tlsFields(leaf, ca));
  const { code, all } = await waitFor('--serves', file('next.crt', leaf.cert));
  expect([code, all.match(/ verified /g)?.length], all).toEqual([0, apps.length]);

  const pods = await cluster.pods('role=server');
  expect(pods.flatMap(restartsOf).filter(Boolean)).toEqual([]);
  const withCompanion = pods.filter(({ spec }) => namesOf(containersIn(spec)).includes('certferry-reload'));
  expect(namesOf(withCompanion.map(({ metadata }) => metadata))).toEqual(['mariadb', 'postgres', 'redis']);
  expect(withCompanion.filter(({ spec }) => spec.shareProcessNamespace)).toEqual([]);
  for (const pod of pods.filter(({ metadata }) => ['postgres', 'redis'].includes(metadata.name)))
    expect(await cluster.exec(pod, 'certferry', 'certferry', 'check')).toMatch(
      /ok .* key +the application's user 999 may read/,
    );

  // Redis restarts on a new password, and its companion's variable keeps the old one.
  const redis = pods.find(({ metadata }) => metadata.name === 'redis');
  const password = secretValue();
  await cluster.putSecret('login', { password, escaped: password });
  await cluster.exec(redis, 'server', 'kill', '1');
  const restarted = () => cluster.exec(redis, 'server', 'sh', '-c', 'cat /tmp/conf').catch(() => '');
  await expect.poll(restarted).toContain(password);
  // Every server must also show that it took a change of CAs alone.
  await cluster.putSecret('tls', tlsFields(leaf, { cert: ca.cert + newCa('added').cert }));
  const second = await fleet('--uses', 'secret://tls', '-l', 'role=server', '--wait', '--timeout', '150s');
  expect(second.code, second.all).toBe(0);
}

async function givesEachReplicaItsOwn({ cluster, fleet, file }) {
  const leaves = [issue(), issue()];
  for (const [index, leaf] of leaves.entries()) await cluster.putSecret(`db-${index}-tls`, tlsFields(leaf));
  const annotations = {
    ...guide('Give each replica its own certificate'),
    ...annotate({ app: 'nginx', 'mount-path': '/tls' }),
  };
  const containers = [{ ...containerOf('nginx'), volumeMounts: [] }];
  const labels = { role: 'replica' };
  const template = templateOf(labels, annotations, { containers, volumes: [] });
  const spec = { replicas: 2, podManagementPolicy: 'Parallel', selector: { matchLabels: labels }, template };
  await cluster.apply({ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' }, spec });

  const pods = await cluster.ready('role=replica', 2);
  // It has no Role, so the kubelet mounts each pod's own Secret and no other.
  const secretsOf = ({ spec }) => JSON.stringify(spec.volumes).match(/db-\d-tls/g);
  expect(pods.map(secretsOf)).toEqual([['db-0-tls'], ['db-1-tls']]);
  for (const [index, { cert }] of leaves.entries()) {
    const chosen = ['-l', `apps.kubernetes.io/pod-index=${index}`, '--serves', file(`${index}.crt`, cert)];
    expect(await fleet(...chosen, '--wait')).toMatchObject({ code: 0, stdout: expect.stringContaining(' verified ') });
  }
}

async function completesAJob({ cluster }) {
  await cluster.putSecret('job', { word: 'first' });
  const word = `it's "$(HOME)" $$ *`;
  const annotations = {
    ...guide('Run a command in its image'),
    ...annotate({ 'reload-command': JSON.stringify(['touch', `/scratch/${word}`]) }),
  };
  const app = {
    ...containerOf('nginx'),
    name: annotations['certferry/reload-in'],
    command: ['sh', '-c', 'until grep -q second /tls/word && [ "$(ls /scratch)" ]; do sleep 0.2; done; ls /scratch'],
    volumeMounts: ['tls', 'scratch'].map((name) => ({ name, mountPath: `/${name}` })),
  };
  const template = templateOf({ role: 'job' }, annotations, {
    serviceAccountName: 'job',
    restartPolicy: 'Never',
    // Longer than the test waits, so a companion that did not end by itself would fail it.
    terminationGracePeriodSeconds: 600,
    containers: [app],
    volumes: [
      { name: 'tls', secret: { secretName: 'job' } },
      { name: 'scratch', emptyDir: {} },
    ],
  });
  await cluster.apply({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'job' },
    spec: { backoffLimit: 0, template },
  });
  await cluster.ready('role=job');
  await cluster.putSecret('job', { word: 'second' });
  await expect.poll(async () => (await cluster.get('job', 'job')).status.succeeded).toBe(1);
  const [pod] = (await cluster.get('pods', '-l', 'role=job')).items;
  expect(await cluster.logs(pod, app.name)).toBe(`${word}\n`);
  expect(pod.status.initContainerStatuses.map(({ state }) => state.terminated.exitCode)).toEqual([0, 0]);
}

it('rotates five servers by two annotations, gives replicas their own certificates, and lets a Job end', async () => {
  const scene = await podScene();
  const { cluster } = scene;
  const ca = newCa();
  const password = secretValue(` it's "a" $(HOME) $HOME \\ *`);
  await Promise.all([
    installInjector(scene),
    cluster.putSecret('tls', tlsFields(issue({ issuer: ca }), ca)),
    cluster.putSecret('login', { password, escaped: password.replace(/["\\]/g, '\\$&') }),
    letRead(cluster, 'servers', 'tls'),
    letRead(cluster, 'job', 'job'),
  ]);
  await Promise.all([rotatesEachServer(scene), givesEachReplicaItsOwn(scene), completesAJob(scene)]);
});

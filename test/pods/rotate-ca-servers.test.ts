// `rotate-ca` with no flag over real servers, each with only certferry/volume and certferry/app.
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, required, restartsOf } from '../support/cluster.ts';
import { docBlock } from '../support/docs.ts';
import { injectedManifest } from '../support/fleet-scene.ts';
import { toData } from '../support/kube.ts';
import { temporaryPaths } from '../support/nginx.ts';
import { podScene } from '../support/pod-scene.ts';

const [CERT, KEY, CAS] = ['/tls/tls.crt', '/tls/tls.key', '/roots/ca.crt'];
const VOLUMES = parse(docBlock('tasks/rotate-a-ca.md', 'Keep trust apart from the leaves'))['certferry/volume'];
const [old, next] = [newCa('old'), newCa('new')];

/** Each demands a client certificate. */
const SERVERS = {
  haproxy: {
    port: 8443,
    script: `printf '%s\\n' global 'maxconn 50' 'frontend web' 'mode http' 'timeout client 20s' 'http-request return status 200' \\
        'bind :8443 ssl crt /tls/tls-combined.pem ca-file ${CAS} verify required' >/tmp/conf
      exec haproxy -W -db -f /tmp/conf`,
  },
  postgres: {
    port: 5432,
    script: `initdb -N -A trust -D /tmp/data && echo 'hostssl all all all trust clientcert=verify-ca' >>/tmp/data/pg_hba.conf
      exec postgres -D /tmp/data -k /tmp -h '*' --ssl=on --ssl_cert_file=${CERT} --ssl_key_file=${KEY} --ssl_ca_file=${CAS}`,
  },
  redis: {
    port: 6379,
    script: `exec redis-server --save '' --protected-mode no --port 0 --tls-port 6379 \\
      --tls-cert-file ${CERT} --tls-key-file ${KEY} --tls-ca-cert-file ${CAS}`,
  },
  etcd: {
    port: 2379,
    script: `exec etcd --data-dir /tmp/data --log-level error --listen-client-urls https://0.0.0.0:2379 \\
      --advertise-client-urls https://localhost:2379 --cert-file ${CERT} --key-file ${KEY} --client-cert-auth --trusted-ca-file ${CAS}`,
  },
  nginx: {
    port: 8443,
    script: `echo 'daemon off; pid /tmp/pid; events {} http { access_log off; ${temporaryPaths()} server { listen 8443 ssl;
        ssl_certificate ${CERT}; ssl_certificate_key ${KEY}; ssl_client_certificate ${CAS}; ssl_verify_client on; } }' >/tmp/conf
      exec nginx -c /tmp/conf -e stderr`,
  },
};

function podOf(name, annotations, port, container) {
  const volumeMounts = ['tls', 'roots'].map((volume) => ({ name: volume, mountPath: `/${volume}` }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { pki: name }, annotations: { 'certferry/volume': VOLUMES, ...annotations } },
    spec: {
      terminationGracePeriodSeconds: 0,
      // So PostgreSQL would accept the key from a plain mount too.
      securityContext: { fsGroup: 999 },
      containers: [
        {
          name,
          ...container,
          imagePullPolicy: 'IfNotPresent',
          ports: [{ containerPort: port }],
          readinessProbe: { tcpSocket: { port }, periodSeconds: 2 },
          securityContext: { ...RESTRICTED, runAsUser: 999 },
          volumeMounts,
        },
      ],
      volumes: [
        { name: 'tls', secret: { secretName: 'tls', defaultMode: 0o640 } },
        { name: 'roots', configMap: { name: 'roots' } },
      ],
    },
  };
}

function serverPod(name, annotations = { 'certferry/app': name }) {
  const { port, script } = SERVERS[name];
  return podOf(name, annotations, port, {
    image: required(`TEST_${name.toUpperCase()}_IMAGE`),
    command: ['sh', '-c', script],
  });
}

it('rotates the root of HAProxy, PostgreSQL, Redis and their client under traffic, and stops for servers that keep theirs', async () => {
  const scene = await podScene();
  const { stage, cluster, file } = scene;
  const secretOf = (issuer) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'tls' },
    data: toData(tlsFields(issue({ issuer }))),
  });
  async function add(...pods) {
    for (const pod of pods) await cluster.apply(await injectedManifest(scene, pod));
    return cluster.ready(`pki in (${pods.map(({ metadata }) => metadata.name)})`, pods.length);
  }
  function rotate(from, to, ...more) {
    const roots = [
      '--from',
      file('from.crt', from.cert),
      '--to',
      file('to.crt', to.cert),
      '--trust',
      'configmap://roots',
    ];
    const reissue = `kubectl -n ${cluster.name} apply -f ${file('leaf.json', JSON.stringify(secretOf(to)))}`;
    const args = ['-n', cluster.name, ...roots, '--reissue', reissue, ...more];
    return stage.once('rotate-ca', { args });
  }
  const roots = async () => (await cluster.get('configmap/roots')).data['ca.crt'];

  await Promise.all([cluster.apply(secretOf(old)), cluster.putConfigMap('roots', { 'ca.crt': old.cert })]);
  await expect.poll(() => cluster.get('serviceaccount', 'default').catch(() => undefined)).toBeDefined();
  const servers = await add(serverPod('haproxy'), serverPod('postgres'), serverPod('redis'));
  const HOSTS = JSON.stringify(
    Object.fromEntries(servers.map(({ metadata, status }) => [metadata.name, status.podIP])),
  );
  const hook = { 'certferry/reload-url': 'http://127.0.0.1:8080/' };
  const [client] = await add(podOf('client', hook, 8080, nodeContainer('rotate-ca-client.mjs', { HOSTS })));
  const log = cluster.follow(client, 'client');
  const metIssuer = (name) => log.lines.filter(({ issuer }) => issuer === name).map(({ server }) => server);
  await expect.poll(() => metIssuer('old').length).toBe(3);

  const rotation = await rotate(old, next);
  expect(rotation, rotation.all).toMatchObject({ code: 0, stdout: expect.stringContaining('Done') });
  expect([await roots(), new Set(metIssuer('new')).size]).toEqual([next.cert, 3]);
  expect((await cluster.pods('pki')).flatMap(restartsOf).filter(Boolean)).toEqual([]);

  // etcd reads its CAs once, and nothing reloads this nginx.
  await add(serverPod('etcd'), serverPod('nginx', {}));
  const stopped = await rotate(next, old, '--timeout', '40s');
  expect([stopped.code, await roots()]).toEqual([1, next.cert + old.cert]);
  expect(stopped.stdout).not.toContain('Step 2');
  const table = stopped.stderr.slice(stopped.stderr.lastIndexOf('POD '));
  expect(table).toMatch(/^POD .*\netcd +behind .*restart.*\nnginx +behind .*\ncertferry: step 1 has not passed/i);
  expect(log.lines.filter(({ failure }) => failure)).toEqual([]);
});

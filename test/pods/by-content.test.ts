// Certificates under other names and in other forms than tls.crt and tls.key, in real pods.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { connect } from 'node:tls';
import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { ROOT } from '../support/build.ts';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { RESTRICTED, required, restartsOf } from '../support/cluster.ts';
import { pkcs12 } from '../support/encodings.ts';
import { annotate, deploymentOf } from '../support/injection.ts';
import { jksOf } from '../support/keystores.ts';
import { podScene } from '../support/pod-scene.ts';
import { output } from '../support/processes.ts';
import { secretValue } from '../support/secrets.ts';
import { tool } from '../support/tools.ts';

const root = newCa();

async function applyInjected({ cluster, stage }, objects) {
  const program = stage.spawn('inject', { args: ['--grant', '--image', required('TEST_IMAGE')] });
  program.child.stdin.end(objects.map((object) => JSON.stringify(object)).join('\n---\n'));
  expect(await program.exited, program.stderr).toBe(0);
  await cluster.apply(program.stdout);
}

/** The serial of the leaf that a pod serves, once it has answered a request from this client. */
function servedBy({ status }, client = {}) {
  return new Promise((resolve) => {
    const options = { host: status.podIP, port: 8443, servername: 'localhost', ca: root.cert, ...client };
    const socket = connect(options, () => {
      const serial = socket.getPeerCertificate().serialNumber;
      socket.once('data', (reply) => resolve(`${reply}`.includes(' 200 ') ? serial : 'turned away'));
      socket.on('close', () => resolve(serial)).write('GET / HTTP/1.0\r\n\r\n');
    });
    socket.on('error', ({ code }) => resolve(code));
  });
}

it.each(['keystore.p12', 'keystore.jks'])(
  'rolls out and verifies a renewal of %s under a JVM, and refuses one that disagrees with the pair',
  async (store) => {
    const place = await podScene();
    const { cluster, fleet, stage } = place;
    // As with cert-manager, the password is not in the Secret. Its default PKCS#12 is OpenSSL's legacy one.
    const password = secretValue();
    const storeOf = (leaf) =>
      store.endsWith('jks')
        ? jksOf({ key: leaf.key, chain: [leaf], cas: [root] }, password)
        : pkcs12({ key: leaf.key, cert: leaf.cert + root.cert }, password, '-legacy', '-nomaciter');
    const put = (leaf, inStore = leaf) =>
      cluster.putSecret('web-tls', { ...tlsFields(leaf, root), [store]: storeOf(inStore) });
    const [first, second, third] = [1, 2, 3].map(() => issue({ issuer: root, type: 'rsa' }));

    await output(join(dirname(tool('java')), 'javac'), [
      '-d',
      stage.path(),
      join(ROOT, 'test/pods/KeystoreServer.java'),
    ]);
    await cluster.putSecret('server', {
      'KeystoreServer.class': readFileSync(stage.path('KeystoreServer.class')),
      password,
    });
    await put(first);
    const container = {
      name: 'java',
      image: required('TEST_JAVA_IMAGE'),
      imagePullPolicy: 'IfNotPresent',
      command: [
        'java',
        '-XX:TieredStopAtLevel=1',
        '-XX:+UseSerialGC',
        '-cp',
        '/server',
        'KeystoreServer',
        `/etc/tls/${store}`,
      ],
      env: [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'server', key: 'password' } } }],
      readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
      securityContext: RESTRICTED,
      volumeMounts: [
        { name: 'tls', mountPath: '/etc/tls' },
        { name: 'server', mountPath: '/server' },
      ],
    };
    const volumes = [
      { name: 'tls', secret: { secretName: 'web-tls' } },
      { name: 'server', secret: { secretName: 'server' } },
    ];
    await cluster.kubectl(['create', 'serviceaccount', 'web']);
    const spec = { serviceAccountName: 'web', terminationGracePeriodSeconds: 0, containers: [container], volumes };
    await applyInjected(place, [
      deploymentOf({ metadata: { annotations: annotate({ volume: 'tls', rollout: 'self' }) }, spec }),
    ]);
    const [before] = await cluster.ready('app=web');
    expect(await servedBy(before)).toBe(first.serial);

    await put(second);
    const question = ['-l', 'app=web', '--serves', place.file('second.crt', second.cert), '--strict', '--wait'];
    expect(await fleet(...question)).toMatchObject({ code: 0 });
    const [after] = await cluster.ready('app=web');
    expect([after.metadata.uid === before.metadata.uid, await servedBy(after)]).toEqual([false, second.serial]);

    await put(third, second);
    await expect.poll(() => fleet('-l', 'app=web')).toMatchObject({ all: expect.stringContaining('FormsDisagree') });
    expect((await cluster.pods('app=web')).map(({ metadata }) => metadata.uid)).toEqual([after.metadata.uid]);
  },
);

// The lab's kubelet lacks the feature gates for podCertificate and clusterTrustBundle. So a Secret stands in for both, with
// the files as their source writes them: the key and then the chain in one, and the roots in another. certferry reads
// the kubelet's mount, as it does for those.
it('rotates a credential bundle and a trust bundle under nginx', async () => {
  const place = await podScene();
  const { cluster, fleet } = place;
  const middle = newCa('middle', { issuer: root });
  const [first, second] = [1, 2].map(() => issue({ issuer: middle }));
  const next = newCa('next');
  const [oldClient, newClient] = [root, next].map((issuer) => issue({ name: 'client', issuer }));
  const put = (leaf, roots, key = leaf.key) =>
    cluster.putSecret('web-tls', {
      'credentialbundle.pem': key + leaf.cert + middle.cert,
      'trust-bundle.pem': roots.map(({ cert }) => cert).join(''),
    });
  await put(first, [root]);

  const example = readFileSync(join(ROOT, 'docs/examples/web.yaml'), 'utf8')
    .replace(/image: nginx.*/, `image: ${required('TEST_NGINX_IMAGE')}\n          imagePullPolicy: IfNotPresent`)
    .replace(/\/etc\/tls\/tls\.(crt|key);/g, '/etc/tls/credentialbundle.pem;')
    .replace('return 200', 'ssl_client_certificate /etc/tls/trust-bundle.pem; ssl_verify_client on; $&');
  const objects = parseAllDocuments(example).map((document) => document.toJS());
  const { spec } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
  // With a source that only the kubelet can give, the volume is read from its mount.
  const kubeletOnly = { downwardAPI: { items: [{ path: 'name', fieldRef: { fieldPath: 'metadata.name' } }] } };
  spec.volumes[0] = { name: 'tls', projected: { sources: [{ secret: { name: 'web-tls' } }, kubeletOnly] } };
  await applyInjected(place, objects);
  const [web] = await cluster.ready('app=web');
  await expect.poll(() => servedBy(web, oldClient)).toBe(first.serial);

  const touch = () => cluster.kubectl(['annotate', '--overwrite', 'pod', web.metadata.name, `sync=${Date.now()}`]);
  const passes = async (...question) => {
    await touch();
    expect(await fleet('-l', 'app=web', ...question, '--strict', '--wait')).toMatchObject({ code: 0 });
  };
  await put(second, [root]);
  await passes('--serves', place.file('second.crt', second.cert));
  expect([await servedBy(web, oldClient), await servedBy(web, newClient)]).toEqual([second.serial, 'turned away']);

  await put(second, [root, next]);
  await passes('--trusts', place.file('next.crt', next.cert));
  expect(await servedBy(web, newClient)).toBe(second.serial);

  await put(first, [root, next], second.key);
  await touch();
  await expect.poll(() => fleet('-l', 'app=web')).toMatchObject({ all: expect.stringContaining('KeyMismatch') });
  expect(await servedBy(web, oldClient)).toBe(second.serial);
  expect(restartsOf(await cluster.get('pod', web.metadata.name))).toEqual([0, 0]);
});

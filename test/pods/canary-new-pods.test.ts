// Six replicas with a canary get a bad set, and are then all replaced. The last good set must outlive them.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { issue, newKey, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, required, restartsOf } from '../support/cluster.ts';
import { awsAccount } from '../support/moto.ts';
import { podScene } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

const REPLICAS = 6;
const CANARY = { 'certferry/canary': 'web', 'certferry/trial': '2s' };
const SLOW = { timeout: 120_000, interval: 1000 };

/** Applies the objects through `inject`, and gives the steps that both tests take. `valueIn` says what a pod uses. */
async function deploy({ cluster, stage }, objects, valueIn) {
  const deployment = objects.find(({ kind }) => kind === 'Deployment');
  Object.assign(deployment.spec, { replicas: REPLICAS, strategy: { rollingUpdate: { maxSurge: 3 } } });
  Object.assign(deployment.spec.template.spec, { serviceAccountName: 'web', terminationGracePeriodSeconds: 2 });
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'web' } };
  const program = stage.spawn('inject', { args: ['--image', required('TEST_IMAGE')] });
  const others = objects.filter(({ kind }) => kind !== 'ServiceAccount');
  program.child.stdin.end([account, ...others].map((object) => JSON.stringify(object)).join('\n---\n'));
  expect(await program.exited, program.stderr).toBe(0);
  // As Argo CD would, it leaves the Lease out.
  const items = parseAllDocuments(program.stdout)
    .map((document) => document.toJS())
    .filter(({ kind }) => kind !== 'Lease');
  const apply = () => cluster.apply({ apiVersion: 'v1', kind: 'List', items });
  await apply();

  async function expectAllOn(value, count) {
    await expect.poll(async () => (await cluster.pods('app=web')).length, SLOW).toBe(count);
    const pods = await cluster.ready('app=web', count);
    const values = () => Promise.all(pods.map((pod) => valueIn(pod).catch(String)));
    await expect.poll(values, SLOW).toEqual(pods.map(() => value));
    return pods;
  }

  return {
    expectAllOn,
    async expectKept() {
      await expect.poll(async () => (await cluster.get('secret', 'certferry-web')).data, SLOW).toBeDefined();
    },
    async expectCanaryToFail() {
      await expect.poll(() => cluster.kubectl(['describe', 'pods']), SLOW).toMatch(/Warning +CanaryFailed/);
    },
    /** No new pod may ever have had the bad set, so none has crashed or swapped. */
    async replaceEveryPod(good) {
      await apply();
      const steps = [
        [REPLICAS, ['delete', 'pods', '-l', 'app=web']],
        [REPLICAS + 2, ['scale', 'deployment/web', `--replicas=${REPLICAS + 2}`]],
        [REPLICAS + 2, ['rollout', 'restart', 'deployment/web']],
      ];
      for (const [count, command] of steps) {
        await cluster.kubectl(command);
        await cluster.kubectl(['rollout', 'status', 'deployment/web', '--timeout=3m']);
        for (const pod of await expectAllOn(good, count)) {
          const writes = (await cluster.logs(pod, 'certferry')).match(/wrote a new set of files/g);
          expect([writes.length, restartsOf(pod)]).toEqual([1, [0, 0]]);
        }
      }
    },
  };
}

const inSidecar = (cluster, pod, script) => cluster.exec(pod, 'certferry', '/nodejs/bin/node', '-e', script);

it('brings new pods back on the last good pair after nginx has refused one', async () => {
  const place = await podScene();
  const { cluster } = place;
  const [first, corrected] = [issue(), issue()];
  await cluster.putSecret('web-tls', tlsFields(first));
  const objects = parseAllDocuments(readFileSync('docs/examples/web.yaml', 'utf8')).map((one) => one.toJS());
  const { metadata, spec } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
  Object.assign(metadata.annotations, CANARY);
  Object.assign(spec.containers[0], { image: required('TEST_NGINX_IMAGE'), imagePullPolicy: 'IfNotPresent' });
  const { data } = objects.find(({ kind }) => kind === 'ConfigMap');
  data['nginx.conf'] = data['nginx.conf'].replace('server {', 'ssl_ciphers DEFAULT:@SECLEVEL=2; server {');
  const handshake = `const socket = tls.connect(8443, '127.0.0.1', { rejectUnauthorized: false },
    () => (process.stdout.write(socket.getPeerCertificate().serialNumber), socket.destroy()))`;
  const web = await deploy(place, objects, (pod) => inSidecar(cluster, pod, handshake));
  await web.expectAllOn(first.serial, REPLICAS);
  await web.expectKept();

  await cluster.putSecret('web-tls', tlsFields(issue({ key: newKey('rsa', { modulusLength: 1024 }) })));
  await web.expectCanaryToFail();
  await web.replaceEveryPod(first.serial);

  await cluster.putSecret('web-tls', tlsFields(corrected));
  await web.expectAllOn(corrected.serial, REPLICAS + 2);
}, 480_000);

it('does so for a password in Secrets Manager, of which no Kubernetes object holds a value', async () => {
  const place = await podScene();
  const { cluster } = place;
  const endpoint = required('TEST_AWS_ENDPOINT');
  const own = await awsAccount(endpoint);
  const [first, bad, corrected] = [secretValue(), `wrong${secretValue()}`, secretValue()];
  const store = (password) => own.put('prod/db', JSON.stringify({ password }));
  await store(first);

  const aws = { ...own.keys, AWS_ENDPOINT_URL: endpoint, AWS_REGION: 'us-east-1', AWS_EC2_METADATA_DISABLED: 'true' };
  const container = {
    name: 'app',
    ...nodeContainer('canary-password.mjs', aws),
    securityContext: RESTRICTED,
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 },
  };
  const annotations = {
    ...CANARY,
    'certferry/source': 'aws-sm://prod/db#password',
    'certferry/mount-path': '/etc/db',
    'certferry/poll-interval': '3s',
  };
  const labels = { app: 'web' };
  const template = { metadata: { labels, annotations }, spec: { containers: [container] } };
  const spec = { selector: { matchLabels: labels }, template };
  const deployment = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec };
  const read = "process.stdout.write(fs.readFileSync('/etc/db/password'))";
  const web = await deploy(place, [deployment], (pod) => cluster.exec(pod, 'app', '/nodejs/bin/node', '-e', read));

  async function expectNoValueInKubernetes() {
    const kinds = 'secrets,configmaps,leases,events,pods,replicasets,deployments';
    const json = await cluster.kubectl(['get', kinds, '-o', 'json']);
    const kept = atob((await cluster.get('secret', 'certferry-web')).data['default.json']);
    expect(JSON.parse(kept).sources).toEqual([{ reference: 'aws-sm://prod/db', version: expect.any(String) }]);
    for (const value of [first, bad, corrected].flatMap((password) => [password, btoa(password)]))
      expect(json + kept).not.toContain(value);
  }

  await web.expectAllOn(first, REPLICAS);
  await web.expectKept();
  await store(bad);
  await web.expectCanaryToFail();
  await web.replaceEveryPod(first);
  await expectNoValueInKubernetes();

  await store(corrected);
  await web.expectAllOn(corrected, REPLICAS + 2);
  await expectNoValueInKubernetes();
}, 480_000);

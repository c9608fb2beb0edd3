import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { ROOT } from '../support/build.ts';
import { issue, newCa, newKey, tlsFields } from '../support/certs.ts';
import { RESTRICTED, nodeContainer, required, restartsOf } from '../support/cluster.ts';
import { docBlock } from '../support/docs.ts';
import { podScene, startClient } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

const PAGE = 'tasks/recover-from-a-bad-rotation.md';
const TRIAL = 5;
const example = fs.readFileSync(join(ROOT, 'docs/examples/web.yaml'), 'utf8');
const [deployment, nginxConfig] = parseAllDocuments(example).map((document) => document.toJS());

/** The example's nginx under another name, with these annotations. */
function nginx(name, annotations, container) {
  const { spec } = structuredClone(deployment.spec.template);
  const image = { image: required('TEST_NGINX_IMAGE'), imagePullPolicy: 'IfNotPresent' };
  Object.assign(spec.containers[0], image, container);
  const labels = { app: name };
  const template = { metadata: { labels, annotations }, spec: { ...spec, terminationGracePeriodSeconds: 0 } };
  return { ...deployment, metadata: { name }, spec: { selector: { matchLabels: labels }, template } };
}

/** A pod that runs a script, with the Secret of its own name mounted at /etc/VOLUME. */
function scriptPod(name, volume, annotations, container, more) {
  const volumeMounts = [{ name: volume, mountPath: `/etc/${volume}` }];
  const spec = {
    containers: [{ name, securityContext: RESTRICTED, volumeMounts, ...container }],
    volumes: [{ name: volume, secret: { secretName: name } }],
    terminationGracePeriodSeconds: 0,
    ...more,
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, labels: { app: name }, annotations }, spec };
}

async function trialScene() {
  const place = await podScene();
  const { cluster, stage, file } = place;
  async function bundleOf({ metadata }) {
    const path = `/api/v1/namespaces/${cluster.name}/pods/${metadata.name}:9753/proxy/status`;
    return JSON.parse(await cluster.kubectl(['get', '--raw', path])).bundles[0];
  }
  return {
    ...place,
    bundleOf,
    reasonsOf: async (pod) =>
      Object.fromEntries((await bundleOf(pod)).conditions.map(({ type, reason }) => [type, reason])),
    async deploy(...objects) {
      const manifests = file('manifests.yaml', objects.map((one) => JSON.stringify(one)).join('\n---\n'));
      const args = ['--grant', '--image', required('TEST_IMAGE'), '-f', manifests];
      const { code, stdout, stderr } = await stage.once('inject', { args });
      expect(code, stderr).toBe(0);
      await cluster.apply(stdout);
    },
  };
}

it('keeps nginx on its old pair when the new one has 1024 bits: by reload and by rollout', async () => {
  const { cluster, fleet, file, deploy, bundleOf, reasonsOf } = await trialScene();
  const ca = newCa();
  const [good, weak] = [issue({ issuer: ca }), issue({ issuer: ca, key: newKey('rsa', { modulusLength: 1024 }) })];
  await cluster.putSecret('web-tls', tlsFields(good));
  const annotations = {
    ...parse(docBlock(PAGE, 'Give each change a trial')).annotations,
    'certferry/trial': `${TRIAL}s`,
  };
  const probe = { readinessProbe: { httpGet: { port: 8443, scheme: 'HTTPS' }, periodSeconds: 1 } };
  const workloads = [
    nginx('web', annotations),
    nginx('rolled', { 'certferry/volume': 'tls', 'certferry/rollout': 'self', 'certferry/trial': `${TRIAL}s` }, probe),
  ];
  workloads.at(-1).spec.template.spec.serviceAccountName = 'rolled';
  await cluster.kubectl(['create', 'serviceaccount', 'rolled']);
  await deploy(...workloads, nginxConfig);
  const [[web], [rolled]] = await Promise.all(workloads.map(({ metadata }) => cluster.ready(`app=${metadata.name}`)));

  const leafOf = (pod) => cluster.exec(pod, 'nginx', 'cat', '/etc/tls/tls.crt');
  const client = await startClient(cluster, web, ca);
  await expect.poll(() => client.lines[0]?.serial).toBe(good.serial);
  for (const pod of [web, rolled]) await expect.poll(async () => (await bundleOf(pod)).settled).toBe(true);

  await cluster.putSecret('web-tls', tlsFields(weak));
  const waited = await fleet('-l', 'app=web', '--wait', '--timeout', '1h', '--serves', file('weak.pem', weak.cert));
  expect([waited.code, waited.all]).toEqual([1, expect.stringMatching(/failed its trial[^]*refused the files/)]);
  await expect.poll(() => reasonsOf(web)).toMatchObject({ Verified: 'LeafServed', Proven: 'RolledBack' });
  expect([await leafOf(web), client.lines.map(({ serial }) => serial)]).toEqual([good.cert, [good.serial]]);

  await cluster.exec(web, 'nginx', 'sh', '-c', 'kill $(cat /tmp/nginx.pid)').catch(() => {});
  await expect.poll(async () => restartsOf(await cluster.get('pod', web.metadata.name)).at(-1)).toBe(1);
  expect(await fleet('-l', 'app=web', '--wait', '--serves', file('good.pem', good.cert))).toMatchObject({ code: 1 });
  await expect.poll(() => reasonsOf(web)).toMatchObject({ Verified: 'LeafServed', Proven: 'RolledBack' });

  await expect.poll(async () => (await cluster.pods('app=rolled')).length).toBe(2);
  expect([await leafOf(rolled), await reasonsOf(rolled)]).toMatchObject([
    good.cert,
    { Notified: 'AwaitingReplacement', Proven: 'KeptForRollout' },
  ]);

  await fleet('-l', 'app=web', '--force');
  await expect.poll(() => leafOf(web)).toBe(weak.cert);
});

it('brings a restarted nginx back on its old pair when it cannot start on the new one', async () => {
  const { cluster, deploy, bundleOf, reasonsOf } = await trialScene();
  const good = issue();
  await cluster.putSecret('web-tls', tlsFields(good));
  const restart = { 'certferry/signal': 'SIGTERM', 'certferry/splay': '0s', 'certferry/trial': `${TRIAL}s` };
  await deploy(nginx('web', { 'certferry/volume': 'tls', 'certferry/app': 'nginx', ...restart }), nginxConfig);
  const [web] = await cluster.ready('app=web');
  await expect.poll(async () => (await bundleOf(web)).settled).toBe(true);

  await cluster.putSecret('web-tls', tlsFields(issue({ key: newKey('rsa', { modulusLength: 1024 }) })));
  // The comparison takes four restarts, and the kubelet's back-off doubles with each. That is about 90 s, and twice
  // as much if a starved sidecar misses a start. The kubelet takes about a minute to deliver the Secret before that.
  const backOffs = { timeout: 720_000, interval: 1000 };
  await expect.poll(() => reasonsOf(web), backOffs).toMatchObject({ Verified: 'LeafServed', Proven: 'RolledBack' });
  expect([await cluster.exec(web, 'nginx', 'cat', '/etc/tls/tls.crt'), (await bundleOf(web)).error]).toEqual([
    good.cert,
    expect.stringMatching(/ended after it was restarted/),
  ]);
});

it('takes back a password that fails the readiness probe, and keeps the next one, which passes', async () => {
  const { cluster, fleet, deploy, bundleOf, reasonsOf } = await trialScene();
  const [first, wrong, corrected] = [secretValue(), secretValue(), secretValue()];
  await cluster.putSecret('database', { ACCEPTED: `${first} ${corrected}` });
  await cluster.putSecret('login', { password: first });
  const annotations = { 'certferry/volume': 'login', 'certferry/process': 'login', 'certferry/trial': `${TRIAL}s` };
  const httpGet = { port: 'http', path: '/ready', httpHeaders: [{ name: 'X-Probe', value: 'yes' }] };
  await deploy(
    scriptPod('login', 'login', annotations, {
      ...nodeContainer('login.mjs'),
      envFrom: [{ secretRef: { name: 'database' } }],
      ports: [{ name: 'http', containerPort: 8080 }],
      readinessProbe: { httpGet, periodSeconds: 1 },
    }),
  );
  const [pod] = await cluster.ready('app=login');
  const print = "process.stdout.write(fs.readFileSync('/etc/login/password'))";
  const password = () => cluster.exec(pod, 'login', '/nodejs/bin/node', '-e', print);
  await expect.poll(() => reasonsOf(pod)).toMatchObject({ Proven: 'SetProven' });

  await cluster.putSecret('login', { password: wrong });
  await expect.poll(() => reasonsOf(pod)).toMatchObject({ Notified: 'ApplicationNotified', Proven: 'RolledBack' });
  const { code, all } = await fleet('-l', 'app=login', '--wait', '--timeout', '1h');
  expect([code, all]).toEqual([1, expect.stringContaining(':8080/ready is unhealthy: it answers 503')]);
  expect(await password()).toBe(first);
  await cluster.ready('app=login');

  await cluster.putSecret('login', { password: corrected });
  await expect.poll(() => bundleOf(pod)).toMatchObject({ settled: true, rollbacks: 1 });
  expect([await password(), restartsOf(await cluster.get('pod', 'login'))]).toEqual([corrected, [0, 0]]);
});

it("keeps a client's new leaf out until nginx trusts its CA, and no request fails", async () => {
  const { cluster, deploy, bundleOf, reasonsOf } = await trialScene();
  const [oldCa, nextCa] = [newCa('old'), newCa('next')];
  const [old, next] = [issue({ issuer: oldCa }), issue({ issuer: nextCa })];
  const host = 'api.shop.svc';
  const serverFields = tlsFields(issue({ issuer: oldCa, host }), oldCa);
  await cluster.putSecret('web-tls', serverFields);
  await cluster.putSecret('caller', tlsFields(old, oldCa));
  const mutual = 'ssl_client_certificate /etc/tls/ca.crt; ssl_verify_client on; return';
  const data = { 'nginx.conf': nginxConfig.data['nginx.conf'].replace('return', mutual) };
  await deploy(nginx('web', deployment.spec.template.metadata.annotations), { ...nginxConfig, data });
  const [web] = await cluster.ready('app=web');

  const url = `https://${host}:8443/healthz`;
  const annotations = {
    ...parse(docBlock(PAGE, "Try a client's new set first")).annotations,
    'certferry/try-upstream': url,
  };
  // The cluster may have no DNS.
  const hostAliases = [{ ip: web.status.podIP, hostnames: [host] }];
  await expect.poll(() => reasonsOf(web)).toMatchObject({ Verified: 'LeafServed' });
  await deploy(scriptPod('caller', 'tls', annotations, nodeContainer('caller.mjs', { URL: url }), { hostAliases }));
  const [pod] = await cluster.ready('app=caller');
  const calls = cluster.follow(pod, 'caller');
  await expect.poll(() => calls.lines[0]).toEqual({ serial: old.serial });

  await cluster.putSecret('caller', { ...tlsFields(next), 'ca.crt': oldCa.cert + nextCa.cert });
  await expect.poll(() => reasonsOf(pod)).toMatchObject({ Cleared: 'UpstreamRefused', Written: 'SetHeld' });
  expect((await bundleOf(pod)).error).toContain(`${host}:8443: it answers 400`);
  const made = calls.lines.length;
  await expect.poll(() => calls.lines[made + 10]).toEqual({ serial: old.serial });

  await cluster.putSecret('web-tls', { ...serverFields, 'ca.crt': oldCa.cert + nextCa.cert });
  await expect.poll(() => calls.lines.at(-10)).toEqual({ serial: next.serial });
  expect(calls.lines.filter((line) => !line.serial)).toEqual([]);
  await expect.poll(() => bundleOf(pod)).toMatchObject({ settled: true });
});

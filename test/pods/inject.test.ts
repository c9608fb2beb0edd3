// `certferry inject`, with real pods in a namespace that enforces the restricted level.
import { expect, it } from 'vitest';
import { issue, tlsFields } from '../support/certs.ts';
import { RESTRICTED, required, shellContainer } from '../support/cluster.ts';
import { annotate } from '../support/injection.ts';
import { awsAccount } from '../support/moto.ts';
import { podScene } from '../support/pod-scene.ts';

async function applyInjected({ cluster, stage }, object) {
  const program = stage.spawn('inject', { args: ['--image', required('TEST_IMAGE')] });
  program.child.stdin.end(JSON.stringify(object));
  expect(await program.exited, program.stderr).toBe(0);
  await cluster.apply(program.stdout);
}

const shell = (name, script, more) => ({
  name,
  ...shellContainer(script),
  imagePullPolicy: 'IfNotPresent',
  securityContext: RESTRICTED,
  ...more,
});
const podOf = (name, annotations, spec) => ({
  metadata: { name, labels: { app: name }, annotations: annotate(annotations) },
  spec: { terminationGracePeriodSeconds: 0, ...spec },
});
const POD = { apiVersion: 'v1', kind: 'Pod' };

it('gives each container of an adopted volume the paths and access that the kubelet gave it', async () => {
  const place = await podScene();
  const { cluster } = place;
  await cluster.putSecret('web-tls', tlsFields(issue()));
  await cluster.putSecret('db', { password: 'first', unlisted: 'x' });
  const items = ['tls.crt', 'tls.key'].map((key) => ({ key, path: `live/web-${key}` }));
  const volumes = [
    { name: 'tls', secret: { secretName: 'web-tls', items, defaultMode: 0o400 } },
    { name: 'db', secret: { secretName: 'db', items: [{ key: 'password', path: 'pw', mode: 0o444 }] } },
    { name: 'extra', secret: { secretName: 'absent', optional: true } },
  ];
  const mounts = volumes.map(({ name }) => ({ name, mountPath: `/s/${name}` }));
  const containers = [
    shell('a', 'sleep 1000', { volumeMounts: mounts }),
    shell('b', 'sleep 1000', { volumeMounts: [mounts[0]], securityContext: { ...RESTRICTED, runAsUser: 2000 } }),
  ];
  const spec = { containers, volumes, securityContext: { fsGroup: 3000 }, automountServiceAccountToken: false };
  await cluster.apply({ ...POD, ...podOf('plain', {}, spec) });
  await applyInjected(place, { ...POD, ...podOf('ours', { volume: 'tls,db,extra', access: 'watch' }, spec) });
  const [[plain], [ours]] = [await cluster.ready('app=plain'), await cluster.ready('app=ours')];

  const list =
    "ls -d /s/*/* /s/tls/live/*; md5sum /s/tls/live/*; stat -Lc '%g %a' /s/tls/live/* /s/db/pw; ls /var/run/secrets; true";
  const seen = (pod) => Promise.all(['a', 'b'].map((name) => cluster.exec(pod, name, 'sh', '-c', list)));
  const before = await seen(plain);
  expect(before[0]).toContain('3000 440\n3000 440\n3000 444\n');
  expect(await seen(ours)).toEqual(before);

  await cluster.putSecret('db', { password: 'second' });
  await cluster.putSecret('absent', { late: 'here' });
  await expect.poll(() => cluster.exec(ours, 'a', 'cat', '/s/db/pw', '/s/extra/late').catch(String)).toBe('secondhere');
});

it('reads an AWS secret (emulated) under a declared role, by annotations alone', async () => {
  const place = await podScene();
  const endpoint = required('TEST_AWS_ENDPOINT');
  const [own, declared] = [await awsAccount(endpoint), await awsAccount(endpoint)];
  await own.put('prod/db', { user: 'of the pod' });
  await declared.put('prod/db', { user: 'of the role' });
  // These stand for what EKS gives the application's container.
  const identity = { ...own.keys, AWS_ENDPOINT_URL: endpoint, AWS_REGION: 'us-east-1' };
  const containers = [
    shell('app', 'sleep 1000', { env: Object.entries(identity).map(([name, value]) => ({ name, value })) }),
  ];
  const annotations = {
    source: 'aws-sm://prod/db',
    'role-arn': declared.roleArn,
    'poll-interval': '1s',
    'mount-path': '/db',
  };
  await applyInjected(place, { ...POD, ...podOf('app', annotations, { containers }) });
  const [pod] = await place.cluster.ready('app=app');
  const user = () => place.cluster.exec(pod, 'app', 'cat', '/db/user');
  expect(await user()).toBe('of the role');
  await declared.put('prod/db', { user: 'rotated' });
  await expect.poll(user).toBe('rotated');
});

it.each(['watch', 'mount'])('completes a Job with %s access, whose init container has the key too', async (access) => {
  const place = await podScene();
  const leaf = issue();
  await place.cluster.putSecret('web-tls', tlsFields(leaf));
  const key = '/var/run/certferry/certs/tls.key';
  const template = podOf(
    'job',
    { source: 'secret://web-tls', access },
    {
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 30,
      initContainers: [shell('first', `test -s ${key}`)],
      containers: [
        shell('app', `cat ${key}`, { securityContext: { ...RESTRICTED, runAsUser: 4321 } }),
        shell('other', `cat ${key} >/dev/null`),
      ],
    },
  );
  await applyInjected(place, {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'job' },
    spec: { backoffLimit: 0, template },
  });
  await expect.poll(async () => (await place.cluster.get('job', 'job')).status.succeeded).toBe(1);
  const [pod] = (await place.cluster.get('pods', '-l', 'app=job')).items;
  expect(await place.cluster.logs(pod, 'app')).toBe(leaf.key);
  expect(pod.status.initContainerStatuses[0]).toMatchObject({
    name: 'certferry',
    state: { terminated: { exitCode: 0 } },
  });
});

// Promise 8 for any pod, judged by a model of the kubelet.
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { containersIn, injected } from '../support/injection.ts';
import { postgresAccepts, qosOf, runPod } from '../support/kubelet-model.ts';
import { WORLD, item, projected, secret, shape } from '../support/pod-shapes.ts';

const RUNS = Number(process.env.TEST_ADOPTION_RUNS ?? 400);
const FAIR_REFUSALS =
  /runAsNonRoot rules out root|PostgreSQL refuses|different modes|only an init container|mounts one file|may run as one user|may read the private files/;

const oneOf = fc.constantFrom;
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const mode = oneOf(0o400, 0o440, 0o600, 0o640, 0o644, 0o755);
const ids = oneOf(0, 999, 1000);

const items = fc
  .tuple(
    fc.subarray(['tls.crt', 'tls.key', 'ca.crt', 'password'], { minLength: 1 }),
    oneOf('', 'my-', 'live/'),
    fc.option(mode, { freq: 2 }),
  )
  .map(([keys, prefix, keyMode]) => keys.map((key) => item(key, prefix + key, key === 'tls.key' && keyMode)));

const POD_NAME = { downwardAPI: { items: [{ path: 'name', fieldRef: { fieldPath: 'metadata.name' } }] } };
const volume = fc.oneof(
  fc.tuple(oneOf('pair', 'full', 'sec1', 'empty'), some({ defaultMode: mode })).map((parts) => secret(...parts)),
  some({ defaultMode: mode, items, optional: fc.boolean() }).map((more) => secret('full', more)),
  some({ defaultMode: mode }).map((more) => ({ configMap: { name: 'roots', ...more } })),
  fc
    .tuple(
      fc.subarray([{ configMap: { name: 'roots' } }, { configMap: { name: 'settings' } }, POD_NAME]),
      some({ defaultMode: mode }),
    )
    .map(([others, more]) => projected([{ secret: { name: 'full' } }, ...others], more)),
  fc
    .tuple(items, some({ defaultMode: mode }))
    .map(([chosen, more]) => projected([{ secret: { name: 'full', items: chosen } }], more)),
  oneOf({ csi: { driver: 'csi.example.com' } }),
);

const MOUNTS = [
  { name: 'a', mountPath: '/m/a', readOnly: true },
  { name: 'b', mountPath: '/m/b/' },
  { name: 'b', mountPath: '/m/a/deep/b' },
  { name: 'scratch', mountPath: '/m/b/tmp' },
  { name: 'scratch', mountPath: '/etc/tls/tmp' },
];
const LIMITS = { cpu: '1', memory: '1Gi' };

const container = fc.record({
  image: oneOf('root', 'user-999', 'postgres-drops-999', 'user-2000'),
  securityContext: some({ runAsUser: ids, runAsGroup: ids, capabilities: oneOf({ drop: ['ALL'] }) }),
  volumeMounts: fc.subarray(MOUNTS),
  role: oneOf('none', 'own', 'own'),
});

const pods = fc
  .record({
    a: volume,
    b: volume,
    containers: fc.tuple(container, container, container),
    shareProcessNamespace: oneOf(undefined, true),
    count: oneOf(1, 1, 2, 3),
    securityContext: some({ runAsUser: ids, fsGroup: ids, runAsNonRoot: oneOf(false, true) }),
    resources: oneOf(undefined, { limits: LIMITS }, { requests: { cpu: '5m' }, limits: LIMITS }),
    annotations: some({
      process: oneOf('app'),
      access: oneOf('watch', 'mount'),
      mode: oneOf('native', 'classic', 'init'),
      dir: oneOf('/etc/tls', '/opt/tls', '/srv/own/tls'),
      source: oneOf('aws-sm://db'),
    }),
  })
  .map(({ a, b, containers, count, resources, ...rest }) => {
    const [app, first, other] = ['app', 'first', 'other'].map((name, index) => {
      const { role, volumeMounts, ...own } = containers[index];
      const env = role === 'own' ? [{ name: 'AWS_ROLE_ARN', value: `role of ${name}` }] : [];
      const mounts = name === 'app' ? [...new Set([...MOUNTS.slice(0, 2), ...volumeMounts])] : volumeMounts;
      return { name, ...own, env, resources, volumeMounts: mounts };
    });
    // Only `app` gets the files from AWS.
    if (rest.annotations.source) rest.annotations = { ...rest.annotations, containers: 'app' };
    const spec = { ...rest, initContainers: count > 1 ? [first] : [], containers: count > 2 ? [app, other] : [app] };
    return shape({ a, b, scratch: { emptyDir: {} } }, spec);
  });

it('leaves each container of any working pod its names, its access and its class, or refuses the pod', async () => {
  let adopted = 0;
  const holds = fc.asyncProperty(pods, async (pod) => {
    const before = await runPod(pod, WORLD).catch(() => undefined);
    fc.pre(before !== undefined);
    const result = await injected(pod).catch((error) => void expect(error.message).toMatch(FAIR_REFUSALS));
    if (!result) return;
    adopted++;
    const after = await runPod(result.pod, WORLD);
    const { 'certferry/source': source, 'certferry/dir': dir = '/var/run/certferry/certs' } = pod.metadata.annotations;

    for (const [name, seen] of Object.entries(before)) {
      const { files } = after[name];
      const asked = source && name === 'app' ? [`${dir}/password`] : [];
      expect(Object.keys(files).sort()).toEqual([...Object.keys(seen.files), ...asked].sort());
      for (const [path, { readable, mode: bits }] of Object.entries(seen.files)) {
        if (readable) expect(files[path].readable, `${name} reads ${path}`).toBe(true);
        if (!path.endsWith('tls.key') || bits & 0o004) continue;
        expect(files[path].mode & 0o004, `${path} is not for everybody`).toBe(0);
        // Where the owner cannot be kept, a warning says so.
        if (postgresAccepts(seen, path) && !postgresAccepts(after[name], path))
          expect(result.warnings.join(), `PostgreSQL as ${name} takes ${path}`).toMatch(/now belong to the user/);
      }
    }
    expect(qosOf(result.pod)).toBe(qosOf(pod));
    const own = pod.spec.containers[0].env[0]?.value;
    expect(result.variables.AWS_ROLE_ARN).toBe(source && own);
    expect(containersIn((await injected(result.pod)).spec)).toEqual(containersIn(result.spec));
  });
  await fc.assert(holds, { seed: 8, numRuns: RUNS });
  expect(adopted).toBeGreaterThan(RUNS * 0.7);
});

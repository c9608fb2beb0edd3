// More of the ways in which published charts mount their TLS Secrets, against the model of the kubelet.
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { injected } from '../support/injection.ts';
import { listingOf, runPod } from '../support/kubelet-model.ts';
import { WORLD, item, projected, reader, secret, shape } from '../support/pod-shapes.ts';

const ca = newCa();
const leaf = issue({ issuer: ca });
const world = {
  ...WORLD,
  secrets: {
    ...WORLD.secrets,
    rotator: { ...tlsFields(leaf, ca), 'ca.key': ca.key },
    job: { ca: ca.cert, cert: leaf.cert, key: leaf.key },
    issuer: { 'ca-cert': ca.cert, 'ca-key': ca.key },
  },
};
const USER = { runAsUser: 1001 };
const at = (name, mountPath) => ({ name, mountPath });

async function expectSameFiles(pod, options) {
  const listings = async (one) =>
    Object.entries(await runPod(one, world)).map(([name, seen]) => [name, listingOf(seen)]);
  expect(await listings((await injected(pod, options)).pod)).toEqual(await listings(pod));
}

const SHAPES = {
  "its CA's key beside the pair": shape({ tls: secret('rotator') }),
  'the names of a certificate job': shape({ tls: secret('job') }),
  'a CA and its key, with no leaf': shape(
    { tls: secret('issuer', { defaultMode: 0o400 }) },
    { securityContext: { fsGroup: 1001 } },
  ),
  'a folder inside a scratch volume': shape(
    { tmp: { emptyDir: {} }, tls: secret('pair') },
    { containers: [reader('app', USER, [at('tmp', '/tmp'), at('tls', '/tmp/webhook/serving-certs')])] },
  ),
  "folders beside certferry's own": shape(
    { one: secret('pair'), two: secret('full') },
    {
      containers: [
        reader('app', USER, [at('one', '/var/run/serving-cert'), at('two', '/run/secrets/operator/webhook')]),
      ],
    },
  ),
  "an fsGroup, and only the image's user": shape(
    { tls: secret('pair', { defaultMode: 0o400 }) },
    {
      securityContext: { fsGroup: 65534, runAsNonRoot: true },
      containers: [reader('app', {}, ['tls'], { image: 'user-1002' })],
    },
  ),
  'a reloader of its own': shape(
    { tls: secret('pair') },
    {
      shareProcessNamespace: true,
      containers: [reader('server', {}, ['tls']), reader('reloader', {}, ['tls'], { image: 'user-7' })],
    },
  ),
};

it.each(Object.keys(SHAPES).flatMap((name) => ['watch', 'mount'].map((access) => [name, access])))(
  'adopts a pod with %s, under %s access',
  (name, defaultAccess) => expectSameFiles(SHAPES[name], { defaultAccess }),
);

it.each([
  ['one mode', projected([{ secret: { name: 'full' } }], { defaultMode: 0o400 })],
  [
    'renamed items',
    projected([
      { secret: { name: 'full', items: [item('tls.crt', 'node.crt', 0o400), item('tls.key', 'node.key', 0o400)] } },
    ]),
  ],
])('adopts a projected volume with %s that only an init container copies, once the pod is rolled', async (_, tls) => {
  const pod = (annotations) =>
    shape(
      { tls, copy: { emptyDir: {} } },
      {
        annotations,
        securityContext: { fsGroup: 1001 },
        initContainers: [reader('copy', USER, [at('tls', '/certs/'), 'copy'])],
        containers: [reader('app', USER, ['copy'])],
      },
    );
  const options = { workload: { kind: 'statefulset', name: 'db' } };
  await expect(injected(pod(), options)).rejects.toThrow(/certferry\/rollout: self/);
  await expectSameFiles(pod({ rollout: 'self' }), options);
});

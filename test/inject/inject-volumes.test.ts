import { expect, it } from 'vitest';
import { injected, webPod } from '../support/injection.ts';

const mounting = (name, ...volumeMounts) => ({ name, image: name, volumeMounts });
const adopting = (secret, spec, annotations) =>
  injected(
    webPod(
      { volume: 'tls', ...annotations },
      { volumes: [{ name: 'tls', secret: { secretName: 'web-tls', ...secret } }], ...spec },
    ),
  );
const pair = (folder = '') => [
  { key: 'tls.crt', path: `${folder}server.crt` },
  { key: 'tls.key', path: `${folder}server.key` },
];

it('keeps the path of an adopted volume in each container that had it, and gives it to no other', async () => {
  const { spec } = await adopting(
    {},
    {
      initContainers: [mounting('migrate', { name: 'tls', mountPath: '/certs' })],
      containers: [mounting('nginx', { name: 'tls', mountPath: '/etc/tls' }), mounting('logs')],
    },
  );
  const mount = { name: 'certferry', subPath: 'certs', readOnly: true };
  expect([spec.initContainers[1], ...spec.containers].map(({ volumeMounts }) => volumeMounts)).toEqual([
    [{ ...mount, mountPath: '/certs' }],
    [{ ...mount, mountPath: '/etc/tls' }],
    [],
  ]);
});

it('keeps the names and the folder of items, and optional', async () => {
  const { variables, app } = await adopting({ items: pair('live/'), optional: true });
  expect(variables).toMatchObject({
    CERTFERRY_SOURCE: 'secret://web-tls?optional#tls.crt,secret://web-tls?optional#tls.key',
    CERTFERRY_RENAME: 'tls.crt=server.crt,tls.key=server.key',
  });
  expect(app.volumeMounts[0].mountPath).toBe('/etc/tls/live');
});

it.each([
  [{}, undefined, ['0644', '0644']],
  [{ defaultMode: 0o440 }, undefined, ['0400', '0440']],
  [{ defaultMode: 0o400 }, 2000, ['0400', '0440']],
  [{ defaultMode: 0o644, items: pair().map((item) => ({ ...item, mode: 0o600 })) }, 0, ['0600', '0640']],
])('gives %j under the fsGroup %s, for the one user that reads it, the modes %s', async (secret, fsGroup, modes) => {
  const { variables } = await adopting(secret, { securityContext: { runAsUser: 101, fsGroup } });
  expect([variables.CERTFERRY_FILE_MODE, variables.CERTFERRY_CERT_MODE]).toEqual(modes);
});

it('keeps one mode for the certificate and another for the key, and lets an annotation set either', async () => {
  const secret = { defaultMode: 0o444, items: [pair()[0], { ...pair()[1], mode: 0o440 }] };
  expect((await adopting(secret)).variables).toMatchObject({
    CERTFERRY_CERT_MODE: '0444',
    CERTFERRY_FILE_MODE: '0400',
  });
  expect((await adopting(secret, {}, { 'file-mode': '0440' })).variables).toMatchObject({
    CERTFERRY_CERT_MODE: '0444',
    CERTFERRY_FILE_MODE: '0440',
  });
});

it('makes a bundle of each volume, beside the one of certferry/source', async () => {
  const { variables, spec } = await injected(
    webPod(
      { volume: 'tls, db', source: 'aws-sm://api', process: 'nginx' },
      {
        shareProcessNamespace: true,
        containers: [
          mounting('nginx', { name: 'tls', mountPath: '/etc/tls' }),
          mounting('job', { name: 'db', mountPath: '/db' }),
        ],
        volumes: ['tls', 'db'].map((name) => ({ name, secret: { secretName: `web-${name}` } })),
      },
    ),
  );
  const asMounted = { adopted: 'true', fileMode: '0644', certMode: '0644' };
  expect(JSON.parse(variables.CERTFERRY_BUNDLES)).toEqual({
    default: { source: 'aws-sm://api' },
    tls: { source: 'secret://web-tls', ...asMounted },
    db: { source: 'secret://web-db', ...asMounted },
  });
  expect(
    spec.containers.map(({ volumeMounts }) =>
      volumeMounts.map(({ mountPath, subPath }) => `${subPath} at ${mountPath}`),
    ),
  ).toEqual([
    ['certs/tls at /etc/tls', 'certs/default at /var/run/certferry/certs'],
    ['certs/db at /db', 'certs/default at /var/run/certferry/certs'],
  ]);
});

it.each([
  [
    'a single file by subPath',
    {},
    { containers: [mounting('a', { name: 'tls', mountPath: '/tls.crt', subPath: 'tls.crt' })] },
    /such a file never changes/,
  ],
  ['a volume that nothing mounts', {}, { containers: [mounting('a')] }, /no container mounts it/],
  ['items in two folders', { items: [pair('a/')[0], pair('b/')[1]] }, {}, /several folders/],
  ['a mode in quotes', { defaultMode: '0440' }, {}, /without quotes/],
  ['a projection of nothing', {}, { volumes: [{ name: 'tls', projected: {} }] }, /with a source/],
  ["the Secret's name", {}, { volumes: [{ name: 'certs', secret: { secretName: 'tls' } }] }, /did you mean "certs"/],
])('refuses %s', (_, secret, spec, message) => expect(adopting(secret, spec)).rejects.toThrow(message));

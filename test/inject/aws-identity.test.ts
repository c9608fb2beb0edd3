// Whose AWS identity an injected sidecar gets.
import { expect, it } from 'vitest';
import { injected, webPod } from '../support/injection.ts';

const TOKEN = { name: 'aws-iam-token', mountPath: '/var/run/secrets/eks.amazonaws.com/serviceaccount' };
const IRSA = {
  AWS_ROLE_ARN: 'arn:aws:iam::111122223333:role/web',
  AWS_WEB_IDENTITY_TOKEN_FILE: `${TOKEN.mountPath}/token`,
};
const KEYS = { AWS_ACCESS_KEY_ID: 'AKIABACKUP', AWS_SECRET_ACCESS_KEY: 'hunter2' };

const container = (name, variables = {}, volumeMounts = [TOKEN]) => ({
  name,
  image: name,
  env: Object.entries(variables).map(([name, value]) => ({ name, value })),
  volumeMounts,
});

async function inherited(spec, annotations) {
  const { variables, warnings, sidecar } = await injected(webPod({ source: 'aws-sm://web', ...annotations }, spec));
  const aws = Object.fromEntries(Object.entries(variables).filter(([name]) => name.startsWith('AWS_')));
  return { aws, warnings, mounts: sidecar.volumeMounts.map(({ mountPath }) => mountPath) };
}

it.each([
  ["after EKS's webhook", IRSA],
  ["before EKS's webhook", {}],
])("never reads with an init container's own keys, %s", async (_, identity) => {
  const spec = {
    initContainers: [container('restore', { ...KEYS, ...identity })],
    containers: [container('app', identity)],
  };
  const { message } = await inherited(spec).catch((error) => error);
  expect(message).toMatch(/"app" and "restore".*AWS identit.*certferry\/containers/);
  expect(message).not.toContain(KEYS.AWS_SECRET_ACCESS_KEY);
  expect(await inherited(spec, { containers: 'app' })).toMatchObject({ warnings: [] });
  expect((await inherited(spec, { containers: 'app' })).aws).toEqual(identity);
});

it('takes the identity that all agree on, in any order, and the region of whichever has one', async () => {
  const reversed = Object.fromEntries(Object.entries(IRSA).reverse());
  const containers = [
    container('skipped', { AWS_REGION: 'eu-west-1' }),
    container('app', IRSA),
    container('logs', reversed),
  ];
  expect(await inherited({ containers })).toMatchObject({ aws: { ...IRSA, AWS_REGION: 'eu-west-1' }, warnings: [] });
});

it('says whose keys it takes when the first container has none', async () => {
  const { aws, warnings } = await inherited({ containers: [container('app'), container('backup', KEYS)] });
  expect([aws, warnings]).toEqual([
    KEYS,
    [expect.stringMatching(/identity of the container "backup".*certferry\/containers/)],
  ]);
});

it('takes a profile with its files, and the ban on the metadata service', async () => {
  const variables = {
    AWS_PROFILE: 'web',
    AWS_CONFIG_FILE: '/aws/config',
    AWS_SHARED_CREDENTIALS_FILE: '/aws/credentials',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const containers = [container('app', variables, [{ name: 'aws', mountPath: '/aws' }])];
  expect(await inherited({ containers })).toMatchObject({ aws: variables, mounts: expect.arrayContaining(['/aws']) });
});

it.each([
  [{ AWS_PROFILE: 'web' }, /cannot use its AWS_PROFILE.*AWS_CONFIG_FILE/],
  [{ AWS_SHARED_CREDENTIALS_FILE: '/in/image' }, /cannot use its AWS_SHARED_CREDENTIALS_FILE.*Mount it/],
])('does not read as somebody else where it cannot have %j', (variables, message) =>
  expect(inherited({ containers: [container('app', variables)] })).rejects.toThrow(message),
);

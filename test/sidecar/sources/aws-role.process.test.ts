import { expect, inject, it } from 'vitest';
import { AWS_SERVICES } from '../../../src/config/reference.ts';
import { READS } from '../../support/aws-mocks.ts';
import { awsAccount } from '../../support/moto.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { reply, stsError } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const HOME = 'us-east-1';
const secret = async (account) => account.put('prod/db', secretValue(), { replica: 'us-west-2' });

/** Each row stores a value in an account and gives its reference. `down` says which requests get a 503. */
const SOURCES = [
  { name: 'a secret', store: async (account) => (await secret(account), 'aws-sm://prod/db') },
  {
    name: 'a parameter',
    store: async (account) => (await account.putParameter('/prod/db', secretValue()), 'aws-ssm:///prod/db'),
  },
  {
    name: 'a path of parameters',
    store: async (account) => (await account.putParameter('/prod/db', secretValue()), 'aws-ssm:///prod/'),
  },
  { name: 'a certificate', store: async (account) => `aws-acm://${(await account.requestCertificate()).arn}` },
  {
    name: "a replica, while the secret's service is down",
    store: async (account) => `aws-sm://${(await secret(account)).ARN}?failover=us-west-2`,
    down: ({ region, action }) => region === HOME && READS.includes(action),
  },
  {
    name: 'a replica, while STS is down too',
    store: async (account) => (await secret(account), 'aws-sm://prod/db?failover=us-west-2'),
    down: ({ region }) => region === HOME,
  },
];

async function accounts(down = () => false) {
  const { stage, own, proxy } = await awsScene();
  const declared = await awsAccount(inject('moto'));
  const outage = (request, response) => down(request) && reply(response, 503);
  proxy.fault = outage;
  Object.assign(stage.env, own.keys);
  const reads = () => proxy.requests.filter(({ action }) => READS.includes(action));
  return { stage, own, declared, proxy, outage, reads };
}

needs('moto_server')('the declared role, on the emulator', () => {
  it('is tested under every AWS service', async () => {
    // Rows store values under one name, so each has an account of its own.
    const references = await Promise.all(SOURCES.map(async ({ store }) => store(await awsAccount(inject('moto')))));
    expect(new Set(references.map((reference) => reference.split(':')[0]))).toEqual(new Set(AWS_SERVICES));
  });

  it.each(SOURCES)('reads nothing of $name when the role is refused, though the pod may', async ({ store, down }) => {
    const { stage, own, declared, proxy, outage, reads } = await accounts(down);
    const source = await store(own);
    expect((await stage.once('init', { source, dir: stage.path('as-the-pod'), timeout: '60s' })).code).toBe(0);

    proxy.requests.length = 0;
    proxy.fault = (request, response) =>
      outage(request, response) || (request.action === 'AssumeRole' && stsError(response, 403, 'AccessDenied'));
    const sidecar = await stage.run({ source, roleArn: declared.roleArn });
    await expect.poll(() => sidecar.error()).toMatch(new RegExp(`cannot become ${declared.roleArn} .*denied`));
    expect((await stage.once('check', { source, roleArn: declared.roleArn })).code).toBe(1);
    expect([reads(), stage.files()]).toEqual([[], {}]);
  });

  it.each(SOURCES)("signs each read of $name with the role's credentials", async ({ store, down }) => {
    const { stage, own, declared, reads } = await accounts(down);
    const settings = { source: await store(declared), roleArn: declared.roleArn, timeout: '60s' };
    expect((await stage.once('init', settings)).code).toBe(0);
    expect(stage.files()).not.toEqual({});
    expect(reads().map(({ key }) => key)).not.toContain(own.credentials.accessKeyId);
  });
});

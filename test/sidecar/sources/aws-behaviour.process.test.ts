// What AWS does and the emulator does not, played by a mock in front of it.
import { writeFileSync } from 'node:fs';
import { expect, inject, it } from 'vitest';
import { WAYS, twoAccounts } from '../../support/aws-identities.ts';
import { clockAhead, denial } from '../../support/aws-mocks.ts';
import { HOUR } from '../../support/certs.ts';
import { awsAccount } from '../../support/moto.ts';
import { needs } from '../../support/needs.ts';
import { freePort } from '../../support/processes.ts';
import { awsError, reply, stsError } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const source = 'aws-sm://prod/db';
const PARTIAL_ARN = 'arn:aws:secretsmanager:us-east-1:111122223333:secret:prod/db-master';
const answer = (code, message) => (_, response) => awsError(response, 400, code, message);
const denied = (name) => (_, response) => denial(response, name);

const ADVICE = [
  {
    name: 'a refusal, which may be a missing secret',
    source: `${source}?optional`,
    fault: denied('prod/db'),
    reason: 'AwsAccessDenied',
    says: /assumed-role\/pod.*lacks secretsmanager:GetSecretValue.*or the secret does not exist.*\?optional does not forgive/,
  },
  {
    name: 'a refusal of a name that holds "kms"',
    source: 'aws-sm://prod/KMS-kms',
    fault: denied('prod/KMS-kms'),
    reason: 'AwsAccessDenied',
    says: /^(?!.*kms:Decrypt).*lacks secretsmanager:GetSecretValue/,
  },
  {
    name: "a refusal of a parameter's key",
    source: 'aws-ssm:///prod/db',
    fault: (_, response) => denial(response, 'arn:aws:kms:us-east-1:111122223333:key/1', 'kms:Decrypt'),
    reason: 'AwsKeyUnusable',
    says: /kms:Decrypt on the parameter's key/,
  },
  {
    name: "another account's secret under the default key",
    fault: answer(
      'InvalidRequestException',
      "You can't access a secret from a different AWS account if you encrypt the secret with the default KMS service key.",
    ),
    reason: 'AwsKeyUnusable',
    says: /default KMS key.*customer managed key, or set ROLE_ARN/,
  },
  {
    name: 'a secret with no value yet',
    fault: answer(
      'ResourceNotFoundException',
      "Secrets Manager can't find the specified secret value for staging label: AWSCURRENT",
    ),
    reason: 'SourceMissing',
    says: /exists, but has no value yet/,
  },
  {
    name: 'an ARN without its suffix',
    source: PARTIAL_ARN,
    fault: answer('ResourceNotFoundException', "Secrets Manager can't find the specified secret."),
    reason: 'SourceMissing',
    says: /"-master" ends the secret's name.*write the complete ARN/,
  },
  {
    name: 'an ARN without its suffix, under a narrow policy',
    source: PARTIAL_ARN,
    fault: denied(PARTIAL_ARN),
    reason: 'AwsAccessDenied',
    says: /"-master" ends the secret's name.*write the complete ARN/,
  },
  {
    name: 'a token from an unknown OIDC provider',
    env: ({ ways }) => ways['web identity'](),
    fault: (_, response) => stsError(response, 400, 'InvalidIdentityToken', secretValue()),
    reason: 'AwsIdentityTokenRejected',
    says: /^(?!.*trust policy).*Register the cluster's OIDC provider/,
  },
  {
    name: 'a Pod Identity agent that is down',
    env: async () => ({ AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://127.0.0.1:${await freePort()}/v1/credentials` }),
    reason: 'AwsIdentityAgentDown',
    says: /ECONNREFUSED.*eks-pod-identity-agent/,
  },
  {
    name: 'a Pod Identity agent that refuses',
    env: async ({ stage }) => ({
      AWS_CONTAINER_CREDENTIALS_FULL_URI: (await stage.server((_, response) => reply(response, 404, secretValue())))
        .url,
    }),
    reason: 'AwsIdentityMissing',
    says: /answered 404. Check the Pod Identity association/,
  },
  {
    name: "a proxy's own page in place of AWS's reply",
    fault: (_, response) => reply(response, 403, `<html>${secretValue()}</html>`),
    reason: 'AwsRequestRefused',
    says: /AWS answered 403, or a proxy did/,
  },
  {
    name: 'an endpoint with no scheme',
    env: ({ own, proxy }) => ({ ...own.keys, AWS_ENDPOINT_URL: new URL(proxy.url).host }),
    reason: 'AwsSettingsWrong',
    says: /Write AWS_ENDPOINT_URL as https:/,
  },
  {
    name: "a failover to the pod's own region",
    source: `${source}?failover=us-east-1`,
    reason: 'AwsSettingsWrong',
    says: /\?failover names us-east-1, where the secret is read anyway/,
  },
];

needs('moto_server')('AWS as it behaves, on the emulator behind a mock', () => {
  it.each(ADVICE)('gives the advice that fits $name', async ({ env = ({ own }) => own.keys, fault, says, ...row }) => {
    const place = await twoAccounts();
    place.proxy.fault = fault;
    const sidecar = await place.stage.run({ source: row.source ?? source, env: await env(place) });
    await expect.poll(() => sidecar.error()).toMatch(says);
    expect((await sidecar.bundle()).conditions.find(({ status }) => status === 'False').reason).toBe(row.reason);
    expect((await sidecar.get('/readyz')).code).toBe(503);
  });

  it('names the stage for a policy that has a condition on it, unless a version is asked for', async () => {
    const { stage, own, proxy, values } = await twoAccounts();
    proxy.fault = ({ body }, response) => JSON.parse(body).VersionStage !== 'AWSCURRENT' && denial(response, 'prod/db');
    await stage.once('init', { source, env: own.keys, timeout: '20s' });
    expect(stage.files()).toEqual(values.own);
    proxy.fault = undefined;
    const { VersionId } = await own.put('prod/db', secretValue());
    await stage.once('init', { source: `${source}?version=${VersionId}`, env: own.keys });
    expect(JSON.parse(proxy.requests.at(-1).body)).toEqual({ SecretId: 'prod/db', VersionId });
  });

  it.each([
    ['keys', 2 * HOUR],
    ['keys', -2 * HOUR],
    ['web identity', -2 * HOUR],
  ])("becomes the role from %s, and keeps its session, with AWS's clock %d ms ahead", async (way, offset) => {
    const { stage, declared, proxy, values, ways } = await twoAccounts();
    proxy.fault = clockAhead(offset);
    const settings = { source, roleArn: declared.roleArn, externalId: 'tenant-7', env: ways[way]() };
    const sidecar = await stage.run(settings);
    await expect.poll(stage.files).toEqual(values.declared);
    await expect.poll(() => proxy.seen('GetSecretValue').length).toBeGreaterThan(3);
    expect(proxy.seen('AssumeRole')).toHaveLength(1);
    expect(sidecar.logged(/clock is 120 minutes/)).toHaveLength(1);
    expect((await stage.once('check', settings)).code).toBe(0);
  });

  it("asks STS in the pod's region, once for all regions", async () => {
    const { stage, own, proxy } = await twoAccounts();
    const far = await awsAccount(inject('moto'), { region: 'eu-west-1' });
    const { ARN } = await far.put('far', 'value');
    const settings = { source: `${ARN} aws-ssm://none?optional`, roleArn: far.roleArn, env: own.keys };
    expect((await stage.once('init', settings)).code).toBe(0);
    expect(proxy.requests.filter(({ form }) => form.Action).map(({ action, region }) => [action, region])).toEqual([
      ['GetCallerIdentity', 'us-east-1'],
      ['AssumeRole', 'us-east-1'],
    ]);
    expect(proxy.seen('GetSecretValue')[0].region).toBe('eu-west-1');
  });

  it.each([...WAYS, 'a container token'])('ignores white space around every variable, from %s', async (way) => {
    const { stage, declared, proxy, values, ways, tokenFile } = await twoAccounts();
    writeFileSync(tokenFile, `${secretValue()}\r\n`);
    const identity =
      way === 'a container token'
        ? {
            ...(await ways['container credentials']()),
            AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: '',
            AWS_CONTAINER_AUTHORIZATION_TOKEN: secretValue(),
          }
        : await ways[way]();
    const others = { AWS_PROFILE: way === 'profile' ? 'default' : '', AWS_USE_FIPS_ENDPOINT: 'false', HTTPS_PROXY: '' };
    const clean = { ...stage.env, ...others, ...identity, POD_NAMESPACE: 'shop', POD_NAME: 'web-0' };
    const env = Object.fromEntries(Object.entries(clean).map(([name, value]) => [name, ` ${value}\r\n`]));
    await stage.once('init', { source, roleArn: `${declared.roleArn}\n`, env, timeout: '20s' });
    expect(stage.files()).toEqual(values.declared);
    expect(proxy.requests.find(({ form }) => form.RoleArn).form.RoleSessionName).toBe('certferry.shop.web-0');
  });
});

import { DeleteSecretCommand, RestoreSecretCommand } from '@aws-sdk/client-secrets-manager';
import { expect, inject, it } from 'vitest';
import { awsAccount } from '../../support/moto.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { awsError, reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const source = 'aws-sm://prod/app';
const junk = secretValue();

async function started() {
  const place = await awsScene();
  const put = async () => {
    const fields = { 'api-key': secretValue() };
    await place.own.put('prod/app', fields);
    return fields;
  };
  const first = await put();
  const sidecar = await place.stage.run({ source, env: place.own.keys });
  await sidecar.settled();
  return { ...place, sidecar, put, first };
}

needs('moto_server')('AWS secrets, on the emulator', () => {
  it('writes JSON keys, plain text, binary and base64 as they are stored', async () => {
    const { stage, own } = await awsScene();
    const password = secretValue('\\n\n$HOME "\' ');
    await own.put(
      'prod/json',
      `{"pass.word": ${JSON.stringify(password)}, "id": 12345678901234567890.10, "on": true, "db": {"a": [1e3]}}`,
    );
    await own.put('prod/a+b@c', password);
    await own.put('prod/blob', Buffer.from([0, 255, 128]));
    await own.put('prod/wrapped', { one: Buffer.from('ZA==').toString('base64'), two: 'not base64!' });
    const sources =
      'aws-sm://prod/json aws-sm://prod/a+b@c,aws-sm://prod/blob aws-sm://prod/wrapped?base64#one aws-sm://none?optional';
    expect((await stage.once('init', { source: sources, env: own.keys })).code).toBe(0);
    expect(stage.files('', 'latin1')).toEqual({
      'pass.word': password,
      id: '12345678901234567890.10',
      on: 'true',
      db: '{"a": [1e3]}',
      'a+b@c': password,
      blob: '\x00\xff\x80',
      one: 'ZA==',
    });
  });

  it("follows the stage, version and region options, and an ARN's own region", async () => {
    const { stage } = await awsScene();
    const account = await awsAccount(inject('moto'), { region: 'eu-west-1' });
    const { ARN, VersionId } = await account.put('app', 'one');
    await account.put('app', 'two');
    await account.put('app', 'three');
    const config = stage.config({
      arn: { source: ARN },
      region: { source: 'aws-sm://app?region=eu-west-1' },
      stage: { source: `aws-sm://${ARN}?stage=AWSPREVIOUS` },
      version: { source: `aws-sm://app?region=eu-west-1&version=${VersionId}` },
    });
    await stage.once('init', { config, env: account.keys });
    expect(['arn', 'region', 'stage', 'version'].map((name) => stage.files(name).app)).toEqual([
      'three',
      'three',
      'two',
      'one',
    ]);
  });

  it('treats a secret that is scheduled for deletion as deleted, and recovers when it is restored', async () => {
    const { stage, own, sidecar, put, first } = await started();
    await own.client.send(new DeleteSecretCommand({ SecretId: 'prod/app' }));
    await expect.poll(() => sidecar.error()).toMatch(/was deleted/);
    expect(stage.files()).toEqual(first);
    await own.client.send(new RestoreSecretCommand({ SecretId: 'prod/app' }));
    await expect.poll(stage.files).toEqual(await put());
  });

  it('refuses broken JSON and unsafe field names, and keeps the last good files', async () => {
    const { stage, own, sidecar, first } = await started();
    for (const [value, reason] of [
      [`{"key": "${junk}\n${junk}"}`, /raw line break inside a string/],
      [`{"key": "${junk}",}`, /not valid JSON/],
      [{ '../x': junk }, /field "..\/x" cannot be a file/],
      [{ 'a/b': junk }, /field "a\/b" cannot be a file/],
      [{ '..data': junk }, /field "..data" cannot be a file/],
      [{ 'a\0b': junk }, /field "a\\u0000b" cannot be a file/],
    ]) {
      await own.put('prod/app', value);
      await expect.poll(() => sidecar.error()).toMatch(reason);
      expect([stage.files(), stage.files('..')]).toEqual([first, {}]);
    }
  });

  it.each([
    ['throttling', (response) => awsError(response, 400, 'ThrottlingException', junk), /throttling/],
    [
      'a refusal',
      (response) =>
        awsError(
          response,
          400,
          'AccessDeniedException',
          `User: arn:aws:sts::111122223333:assumed-role/pod/a is not authorized ${junk}`,
        ),
      /denied to arn:aws:sts.*secretsmanager:GetSecretValue/,
    ],
    [
      'a refusal by KMS',
      (response) => awsError(response, 400, 'AccessDeniedException', 'Access to KMS is not allowed'),
      /kms:Decrypt/,
    ],
    ['an unknown error', (response) => awsError(response, 500, junk, junk), /answered 500/],
    ['a garbled reply', (response) => reply(response, 200, `{"SecretString": ${junk}`), /garbled/],
    ['an empty reply', (response) => reply(response, 200, '{}'), /garbled/],
    ['an oversized reply', (response) => reply(response, 200, junk.repeat(300_000)), /over the limit/],
    ['a cut connection', (response) => response.destroy(), /unreachable/],
  ])('backs off and recovers from %s', async (_, respond, error) => {
    const { stage, proxy, sidecar, put, first } = await started();
    const times = [];
    proxy.fault = ({ action, at }, response) => action === 'GetSecretValue' && times.push(at) && respond(response);
    await expect.poll(() => sidecar.error()).toMatch(error);
    await expect.poll(() => times.length).toBeGreaterThan(1);
    expect(times[1] - times[0]).toBeGreaterThan(450);
    expect(stage.files()).toEqual(first);
    proxy.fault = undefined;
    await expect.poll(stage.files).toEqual(await put());
  });

  it('gives up on STS and Secrets Manager when they accept and never answer, and tries again', async () => {
    const { stage, own, proxy } = await awsScene();
    const other = await awsAccount(inject('moto'));
    await Promise.all([own, other].map((account) => account.put('prod/app', 'value')));
    proxy.fault = ({ action }) => action !== 'GetCallerIdentity';
    const sidecar = await stage.run({
      config: stage.config({ a: { source }, b: { source, roleArn: other.roleArn } }),
      env: own.keys,
    });
    await expect.poll(() => [proxy.seen('GetSecretValue').length, proxy.seen('AssumeRole').length]).toEqual([1, 1]);
    proxy.fault = undefined;
    await expect.poll(() => [stage.files('a'), stage.files('b')]).toEqual([{ app: 'value' }, { app: 'value' }]);
    expect(sidecar.logged(/no answer within 15s/)).toHaveLength(2);
  });
});

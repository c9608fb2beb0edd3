import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import type { AwsOrigin } from '../../../config/spec.ts';
import { quote } from '../../../lib/errors.ts';
import { readingOfValue } from '../json/fields.ts';
import { failure, garbled, isError } from './aws-errors.ts';
import { absent, type Answer, type Service } from './service.ts';

const CURRENT = 'AWSCURRENT';

/** It is AWS's default too, but a policy's condition on the stage matches only a request that names one. */
const stageOf = ({ stage, version }: AwsOrigin): string | undefined => stage ?? (version ? undefined : CURRENT);

function hint({ id }: AwsOrigin): string | undefined {
  const [, ending] = /^arn:.*(-[^/:]{6})$/.exec(id) ?? [];
  return (
    ending &&
    `If ${quote(ending)} ends the secret's name, AWS takes it for the ARN's six-character suffix: write the complete ARN, or the name`
  );
}

function absence(error: unknown, origin: AwsOrigin): Answer | undefined {
  if (isError(error, 'InvalidRequestException', /(marked|scheduled) (for )?delet/i))
    return absent('was deleted, and can still be restored. Restore it');
  if (isError(error, 'ResourceNotFoundException', /secret value for/)) {
    return absent(
      stageOf(origin) === CURRENT
        ? 'exists, but has no value yet. Store one with put-secret-value'
        : 'exists, but has no value with that stage or version. Correct the reference',
    );
  }
  if (!isError(error, 'ResourceNotFoundException')) return undefined;
  const partialArn = hint(origin);
  return absent(partialArn && `does not exist, or was deleted. ${partialArn}. Otherwise create it`);
}

export const service: Service<SecretsManagerClient> = {
  noun: 'secret',
  Client: SecretsManagerClient,
  actions: 'secretsmanager:GetSecretValue',
  intervals: 1,
  hint,

  async read(client, origin) {
    try {
      const request = { SecretId: origin.id, VersionStage: stageOf(origin), VersionId: origin.version };
      const reply = await client.send(new GetSecretValueCommand(request));
      const { Name: name, VersionId: id, CreatedDate: created } = reply;
      const value = reply.SecretString ?? reply.SecretBinary;
      if (!name || !id || value === undefined) throw garbled();
      return { reading: readingOfValue(name, id, value, origin), revision: { id, createdAt: created?.getTime() ?? 0 } };
    } catch (error) {
      const answer = absence(error, origin);
      if (!answer) throw error;
      return answer;
    }
  },

  async revisionState(client, origin, { id }) {
    try {
      const reply = await client.send(new GetSecretValueCommand({ SecretId: origin.id, VersionId: id }));
      const has = (stage = ''): boolean => reply.VersionStages?.includes(stage) === true;
      // A rotation's version is pending before it is current, and previous after.
      const isAwaited = stageOf(origin) === CURRENT && has('AWSPENDING') && !has('AWSPREVIOUS');
      return isAwaited || has(stageOf(origin)) ? 'unseen' : 'replaced';
    } catch (error) {
      if (isError(error, 'ResourceNotFoundException')) return 'unseen';
      throw error;
    }
  },

  explain(error) {
    if (!isError(error, 'InvalidRequestException', /default KMS service key/)) return undefined;
    return failure(
      'AwsKeyUnusable',
      "it is in another account and under that account's default KMS key, which cannot be shared. " +
        'Encrypt it with a customer managed key, or set ROLE_ARN to a role in its account',
    );
  },
};

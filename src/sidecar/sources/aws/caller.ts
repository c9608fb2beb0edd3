import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { garbled, isIdentityArn } from './aws-errors.ts';
import type { ClientConfig, Credentials } from './transport.ts';

/** Asks STS whose credentials these are. That needs no permission. */
export async function callerArn(credentials: Credentials, config: ClientConfig): Promise<string> {
  const { Arn: arn } = await new STSClient({ ...config, credentials }).send(new GetCallerIdentityCommand({}));
  if (!arn || !isIdentityArn(arn)) throw garbled();
  return arn;
}

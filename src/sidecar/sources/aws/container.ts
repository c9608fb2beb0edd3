// The container credentials endpoint: on EKS, the Pod Identity agent. It is never reached through a proxy.
import { fromHttp } from '@aws-sdk/credential-providers';
import type { Fault } from '../../../lib/errors.ts';
import { failure } from './aws-errors.ts';
import type { Credentials } from './session.ts';

/** The provider gives every failure one name, and keeps the cause only in its message. */
function faultOfEndpoint(error: unknown): Fault {
  const message = error instanceof Error ? error.message : '';
  if (/^(URL not accepted|Invalid URL)/.test(message)) {
    const allowed = "an HTTPS URL, or an HTTP one on loopback or at the agent's address";
    return failure('AwsSettingsWrong', `AWS_CONTAINER_CREDENTIALS_FULL_URI must be ${allowed}`);
  }
  const [, status] = /^Server responded with status: (\d{3})$/.exec(message) ?? [];
  if (status) {
    const fix = "Check the Pod Identity association, the role's trust in pods.eks.amazonaws.com, and the agent's log";
    return failure('AwsIdentityMissing', `it answered ${status}. ${fix}`);
  }
  const [cause] =
    /\bE(CONNREFUSED|CONNRESET|HOSTUNREACH|NETUNREACH|TIMEDOUT)\b|TimeoutError|socket hang up/.exec(message) ?? [];
  if (!cause) return failure('AwsIdentityMissing', 'it gave no credentials');
  return failure(
    'AwsIdentityAgentDown',
    `it does not answer (${cause}). On EKS, check that the Pod Identity agent (eks-pod-identity-agent) runs on this node`,
  );
}

/** The token is handed over, since the provider would send its file's line end too. */
export async function containerCredentials(token: string | undefined): Promise<Credentials> {
  const authorization = { awsContainerAuthorizationToken: token, awsContainerAuthorizationTokenFile: '' };
  try {
    return await fromHttp({ ...authorization, maxRetries: 0, timeout: 5000 })();
  } catch (error) {
    throw faultOfEndpoint(error);
  }
}

// The pod's own AWS identity is the first one that is configured. Its failure never selects the next.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { fromEnv, fromHttp, fromIni, fromInstanceMetadata, fromWebToken } from '@aws-sdk/credential-providers';
import { parseKnownFiles } from '@smithy/core/config';
import { explain, quote, type Fault } from '../../../lib/errors.ts';
import type { Environment } from '../../../lib/runtime.ts';
import type { SourceContext } from '../source.ts';
import { failure, isError } from './aws-errors.ts';
import type { ClientConfig, Credentials } from './transport.ts';

export interface OwnIdentity {
  readonly kind: 'keys' | 'profile' | 'web identity' | 'container credentials' | 'node role';
  /** Where it comes from, for messages. */
  readonly origin: string;
  /** Its role, where that is known without asking. */
  readonly arn?: string;
  fetch(): Promise<Credentials>;
  /** Trades the pod's web identity token for another role. */
  exchange?(roleArn: string): Promise<Credentials>;
}

/** Settings for one STS client. They are asked for each time, since they hold the clock's correction. */
type StsConfig = () => ClientConfig;

const noIdentity = (message: string): Fault => failure('AwsIdentityMissing', message);

function ownNamespace(environment: Environment): string | undefined {
  try {
    return environment.POD_NAMESPACE || readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/namespace', 'utf8');
  } catch {
    return undefined;
  }
}

/** Names the pod in CloudTrail. A long name loses its middle, since a pod's name ends in what makes it unique. */
export function sessionName(environment: Environment, chosen?: string): string {
  const parts = ['certferry', ownNamespace(environment)?.trim(), environment.POD_NAME || hostname()];
  const name = (chosen || parts.filter(Boolean).join('.')).replace(/[^\w+=,.@-]/g, '-');
  return name.length <= 64 ? name : `${name.slice(0, 40)}..${name.slice(-22)}`;
}

function readToken(file: string): string {
  let token: string;
  try {
    token = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw noIdentity(
      `cannot read the token file ${file} (${explain(error)}). Check its mount, and that fsGroup is set`,
    );
  }
  if (!token) throw noIdentity(`the token file ${file} is empty`);
  return token;
}

function keys({ AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret }: Environment): OwnIdentity {
  if (!id || !secret) throw noIdentity('set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither');
  return { kind: 'keys', origin: 'the keys in AWS_ACCESS_KEY_ID', fetch: fromEnv() };
}

function checkNodeRoleIsReachable(environment: Environment): void {
  if (environment.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true') {
    throw noIdentity("the node's role is allowed, but AWS_EC2_METADATA_DISABLED forbids asking for it");
  }
}

function profileIdentity(profile: Profile, context: SourceContext, stsConfig: StsConfig): OwnIdentity {
  const origin = `the profile ${quote(profile.name)}`;
  if (profile.usesNodeRole) {
    if (!context.allowNodeRole)
      throw noIdentity(`${origin} uses the node's role. To allow that, set CERTFERRY_ALLOW_NODE_ROLE`);
    checkNodeRoleIsReachable(context.environment);
  }
  const fetch = async (): Promise<Credentials> => {
    // The region is only the fallback: an SSO portal has a region of its own.
    const configs = { clientConfig: { ...stsConfig(), region: undefined }, parentClientConfig: { ...stsConfig() } };
    try {
      return await fromIni({ profile: profile.name, ignoreCache: true, ...configs })();
    } catch (error) {
      if (!profile.usesProcess || !isError(error, 'CredentialsProviderError')) throw error;
      throw noIdentity(
        "its credential_process failed. That needs /bin/sh and the program, and certferry's image has neither. " +
          'Use IRSA or Pod Identity, or build an image that has them',
      );
    }
  };
  return { kind: 'profile', origin, fetch };
}

function webIdentity(environment: Environment, stsConfig: StsConfig): OwnIdentity {
  const { AWS_WEB_IDENTITY_TOKEN_FILE: file, AWS_ROLE_ARN: arn } = environment;
  if (!file)
    throw noIdentity(
      'AWS_ROLE_ARN is set without AWS_WEB_IDENTITY_TOKEN_FILE. To assume a role, set CERTFERRY_ROLE_ARN',
    );
  const exchange = async (roleArn: string): Promise<Credentials> =>
    fromWebToken({
      roleArn,
      webIdentityToken: readToken(file),
      // AWS_ROLE_SESSION_NAME belongs to AWS_ROLE_ARN, whose trust policy may ask for that name.
      roleSessionName: sessionName(
        environment,
        roleArn === arn ? environment.AWS_ROLE_SESSION_NAME?.trim() : undefined,
      ),
      clientConfig: stsConfig(),
    })();
  return {
    kind: 'web identity',
    origin: 'the web identity token',
    arn: arn || undefined,
    exchange,
    fetch: () => (arn ? exchange(arn) : Promise.reject(noIdentity('AWS_ROLE_ARN does not name a role for the token'))),
  };
}

function container({ AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file }: Environment): OwnIdentity {
  const fetch = async (): Promise<Credentials> => containerCredentials(file ? readToken(file) : undefined);
  return { kind: 'container credentials', origin: 'the container credentials endpoint', fetch };
}

export async function chooseOwnIdentity(context: SourceContext, stsConfig: StsConfig): Promise<OwnIdentity> {
  const { environment } = context;
  if (environment.AWS_ACCESS_KEY_ID || environment.AWS_SECRET_ACCESS_KEY) return keys(environment);
  const profile = await readProfile(environment);
  if (profile.isIdentity) return profileIdentity(profile, context, stsConfig);
  if (environment.AWS_WEB_IDENTITY_TOKEN_FILE || environment.AWS_ROLE_ARN) return webIdentity(environment, stsConfig);
  if (environment.AWS_CONTAINER_CREDENTIALS_FULL_URI || environment.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI) {
    return container(environment);
  }
  if (!context.allowNodeRole) {
    throw noIdentity(
      "the pod has no AWS identity. Check the service account's role annotation or Pod Identity association, then " +
        "recreate the pod: identities are injected only at creation. The node's role needs CERTFERRY_ALLOW_NODE_ROLE",
    );
  }
  checkNodeRoleIsReachable(environment);
  return {
    kind: 'node role',
    origin: "the node's instance role",
    fetch: () => fromInstanceMetadata({ timeout: 2000 })(),
  };
}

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

/**
 * Asks the container credentials endpoint, which on EKS is the Pod Identity agent, and never through a proxy.
 * The token is passed as text, because the provider would also send the line end of its file.
 */
async function containerCredentials(token: string | undefined): Promise<Credentials> {
  const authorization = { awsContainerAuthorizationToken: token, awsContainerAuthorizationTokenFile: '' };
  try {
    return await fromHttp({ ...authorization, maxRetries: 0, timeout: 5000 })();
  } catch (error) {
    throw faultOfEndpoint(error);
  }
}

interface Profile {
  readonly name: string;
  readonly region?: string;
  /** Whether it is meant to give credentials. A default profile that only sets a region is not. */
  readonly isIdentity: boolean;
  /** Whether its chain of source profiles ends at the node's instance role. */
  readonly usesNodeRole: boolean;
  /** Whether that chain runs a `credential_process`. */
  readonly usesProcess: boolean;
}

const CREDENTIAL_KEYS = [
  'aws_access_key_id',
  'role_arn',
  'credential_process',
  'credential_source',
  'sso_session',
  'sso_start_url',
  'login_session',
];

export async function readProfile(environment: Environment): Promise<Profile> {
  const profiles = await parseKnownFiles({ ignoreCache: true });
  const name = environment.AWS_PROFILE || 'default';
  const chain = new Set([name]);
  for (const link of chain) {
    const next = profiles[link]?.source_profile;
    if (next) chain.add(next);
  }
  return {
    name,
    region: profiles[name]?.region,
    isIdentity: Boolean(environment.AWS_PROFILE) || CREDENTIAL_KEYS.some((key) => profiles[name]?.[key]),
    usesNodeRole: [...chain].some((link) => profiles[link]?.credential_source === 'Ec2InstanceMetadata'),
    usesProcess: [...chain].some((link) => profiles[link]?.credential_process),
  };
}

// The SDK's messages can quote a reply, and so a secret. Only names that are known here are passed on.
import type { Reason } from '../../../api/reasons/reason-table.ts';
import { Fault, codeOf } from '../../../lib/errors.ts';
import { explainNetwork } from '../../../lib/net/network-errors.ts';

export const failure = (reason: Reason, message: string): Fault => new Fault('failed', message, reason);

export const garbled = (): Fault => failure('AwsRequestRefused', "AWS's reply is garbled");

/** Each row is a reason, what to say, and AWS's error codes. */
const KNOWN: readonly (readonly [Reason, string, ...string[]])[] = [
  ['AwsAccessDenied', 'access is denied', 'AccessDenied', 'AccessDeniedException'],
  [
    'AwsIdentityTokenRejected',
    'STS does not accept the web identity token',
    'InvalidIdentityToken',
    'InvalidIdentityTokenException',
    'IDPRejectedClaimException',
  ],
  ['AwsIdentityTokenRejected', "STS cannot reach the cluster's OIDC provider", 'IDPCommunicationErrorException'],
  [
    'AwsCredentialsRejected',
    'AWS does not accept the credentials',
    'ExpiredToken',
    'ExpiredTokenException',
    'InvalidClientTokenId',
    'UnrecognizedClientException',
    'InvalidSignatureException',
    'SignatureDoesNotMatch',
  ],
  ['AwsThrottled', 'AWS is throttling requests', 'Throttling', 'ThrottlingException'],
  [
    'AwsKeyUnusable',
    'its KMS key cannot decrypt it; check that the key is enabled',
    'DecryptionFailure',
    'InvalidKeyId',
  ],
  ['AwsRequestRefused', "AWS refuses the request in the secret's current state", 'InvalidRequestException'],
  [
    'AwsRequestRefused',
    'AWS refuses the name, stage or version',
    'InvalidParameterException',
    'InvalidArnException',
    'ValidationException',
  ],
  ['AwsRequestRefused', 'ACM is still issuing it', 'RequestInProgressException'],
  ['AwsUnavailable', 'AWS has an internal error', 'InternalServiceError', 'InternalServerError'],
  ['AwsSettingsWrong', 'STS is not enabled in this region', 'RegionDisabledException'],
  ['AwsSettingsWrong', 'the AWS_ variables that choose an endpoint contradict each other', 'EndpointError'],
  ['AwsIdentityMissing', 'it gave no credentials', 'CredentialsProviderError', 'TokenProviderError'],
];

const UNTRUSTED = /^(UNABLE_TO_(GET_ISSUER|VERIFY)|(DEPTH_ZERO_)?SELF_SIGNED|CERT_|ERR_TLS_CERT_ALTNAME)/;

/** Whether this is AWS's error of that code, and its message matches. The message itself goes no further. */
export const isError = (error: unknown, code: string, message = /(?:)/): boolean =>
  error instanceof Error && error.name === code && message.test(error.message);

function networkFault(error: unknown, code: string): Fault {
  if (code === 'ERR_INVALID_URL')
    return failure('AwsSettingsWrong', 'an endpoint is not a URL. Write AWS_ENDPOINT_URL as https://HOST');
  if (code === 'ERR_INVALID_CHAR')
    return failure('AwsSettingsWrong', 'a key or token holds a line break. Check the AWS_ variables');
  if (!UNTRUSTED.test(code)) return failure('AwsUnavailable', explainNetwork(error));
  return failure(
    'AwsCertificateUntrusted',
    `the server's certificate is not trusted (${code}). If a proxy inspects TLS, name its CA's file in AWS_CA_BUNDLE`,
  );
}

/** What went wrong in a call to AWS, in words that are safe to show. A bug is thrown again. */
export function faultOf(error: unknown): Fault {
  // Only a deadline gives a failure with no reason.
  if (error instanceof Fault)
    return error.reason
      ? error
      : failure(error.code === 'failed' ? 'AwsUnavailable' : 'AwsRequestRefused', explainNetwork(error));
  const { name = '', $metadata: reply } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
  const [reason, text] = KNOWN.find(([, , ...codes]) => codes.includes(name)) ?? [];
  if (reason) return failure(reason, `${text} (${name})`);
  const status = reply?.httpStatusCode ?? 0;
  if (status >= 500) return failure('AwsUnavailable', `AWS answered ${status}`);
  if (status === 403) return failure('AwsRequestRefused', 'AWS answered 403, or a proxy did in its place');
  if (status >= 300) return failure(status === 429 ? 'AwsThrottled' : 'AwsRequestRefused', `AWS answered ${status}`);
  const code = codeOf(error);
  if (code) return networkFault(error, code);
  if (!reply && (error instanceof TypeError || error instanceof RangeError)) throw error;
  return garbled();
}

/** Whether the region did not answer, or answered with an error of its own. A refusal is an answer. */
export const isOutage = ({ reason }: Fault): boolean => reason === 'AwsUnavailable';

const IDENTITY = String.raw`arn:[a-z-]+:(?:iam|sts)::\d{12}:[\w+=,.@/-]{1,600}`;

export const isIdentityArn = (text: string): boolean => new RegExp(`^${IDENTITY}$`).test(text);

/** Whom a refusal names. That saves asking STS. */
export const refusedIdentity = (error: unknown): string | undefined =>
  error instanceof Error ? new RegExp(`^User: (${IDENTITY}) is not authorized`).exec(error.message)?.[1] : undefined;

/** Whether it is KMS that refuses. No name holds a space, so none can pass for these words. */
export const isRefusedByKms = (error: unknown): boolean =>
  isError(error, 'AccessDeniedException', /Access to KMS is not allowed|to perform: kms:|\(Service: AWSKMS/i);

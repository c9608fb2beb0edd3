// The SDK's messages can quote a reply, and so a secret. Only names that are known here are passed on.
import { Fault, codeOf } from '../../core/errors.ts';
import { explainNetwork } from '../../net/errors.ts';

const DENIED = [
  'AccessDenied',
  'AccessDeniedException',
  'InvalidIdentityToken',
  'InvalidIdentityTokenException',
  'IDPRejectedClaimException',
];
const STALE = [
  'ExpiredToken',
  'ExpiredTokenException',
  'InvalidClientTokenId',
  'UnrecognizedClientException',
  'InvalidSignatureException',
  'SignatureDoesNotMatch',
];
const OTHERS: Readonly<Record<string, string>> = {
  Throttling: 'AWS is throttling requests',
  ThrottlingException: 'AWS is throttling requests',
  DecryptionFailure: "the secret's KMS key cannot decrypt it",
  InvalidRequestException: "AWS refuses the request in the secret's current state",
  InvalidParameterException: 'AWS refuses the name, stage or version',
  ValidationException: 'AWS refuses the name, stage or version',
  RegionDisabledException: 'STS is not enabled in this region',
  IDPCommunicationErrorException: "STS cannot reach the cluster's OIDC provider",
  CredentialsProviderError: 'it gave no credentials',
};

const nameOf = (error: unknown): string => (error instanceof Error ? error.name : '');

/** Whether AWS's message mentions something. The message itself goes no further. */
export const mentions = (error: unknown, pattern: RegExp): boolean =>
  error instanceof Error && pattern.test(error.message);

export const isDenied = (error: unknown): boolean => DENIED.includes(nameOf(error));

export const isStale = (error: unknown): boolean => STALE.includes(nameOf(error));

export const isDeleted = (error: unknown): boolean =>
  nameOf(error) === 'ResourceNotFoundException' ||
  (nameOf(error) === 'InvalidRequestException' && mentions(error, /delet/i));

export function explainAws(error: unknown): string {
  const name = nameOf(error);
  if (error instanceof Fault) return explainNetwork(error);
  if (isDenied(error)) return `access is denied (${name})`;
  if (isStale(error)) return `AWS does not accept the credentials (${name})`;
  if (Object.hasOwn(OTHERS, name)) return `${OTHERS[name]} (${name})`;
  const status = (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
  if (status && status >= 300) return `AWS answered ${status}`;
  return codeOf(error) ? explainNetwork(error) : "AWS's reply is garbled";
}

import type { ReasonTable } from './reason-entry.ts';

/** Why AWS did not give a value. */
export const AWS_REASONS = {
  AwsSettingsWrong: {
    means: 'The region, the endpoint or the CA bundle in the `AWS_` variables is missing or cannot be used.',
    fix: 'Correct the variable that the message names.',
  },
  AwsIdentityMissing: {
    means: 'The pod has no AWS identity, or the one that is configured gives no credentials.',
    fix: "Check the service account's role annotation or Pod Identity association, then recreate the pod.",
  },
  AwsIdentityAgentDown: {
    means: 'The container credentials endpoint, which on EKS is the Pod Identity agent, does not answer.',
    fix: "Check that the `eks-pod-identity-agent` add-on has a ready pod on this pod's node.",
  },
  AwsIdentityTokenRejected: {
    means: "STS does not accept the pod's web identity token.",
    fix: "Register the cluster's OIDC provider in the role's account, with the audience `sts.amazonaws.com`.",
  },
  AwsCredentialsRejected: {
    means: 'AWS does not accept the credentials.',
    fix: 'Replace keys that were revoked or have expired. certferry replaces a session by itself.',
  },
  AwsRoleRefused: {
    means: 'STS refuses the role, so nothing is read.',
    fix: "Let the role's trust policy allow the identity and the actions that the message names.",
  },
  AwsAccessDenied: {
    means: 'AWS refuses the read. Under a narrow policy, it also answers so for a name that does not exist.',
    fix: 'Check the name, then allow the action that the message names.',
  },
  AwsKeyUnusable: {
    means: "The value's KMS key does not decrypt it for this identity.",
    fix: 'Enable the key and allow `kms:Decrypt` on it. Across accounts, use a key of your own or set `ROLE_ARN`.',
  },
  AwsNotExportable: {
    means: 'ACM does not export this certificate.',
    fix: 'Request a public certificate with export enabled, or a private one. Keep an imported one in a secret.',
  },
  AwsRequestRefused: {
    means: 'AWS refuses the request itself, or its reply cannot be read.',
    fix: 'Check the reference, and any `AWS_ENDPOINT_URL`.',
  },
  AwsThrottled: {
    means: "The account is over AWS's quota of requests. certferry backs off and tries again.",
    fix: 'Raise `POLL_INTERVAL`, or the quota.',
  },
  AwsUnavailable: {
    means: 'AWS does not answer, or answers with a server error. The files stay as they are.',
    fix: 'Check network policies, VPC endpoints and `HTTPS_PROXY`. For a secret with a replica, add `?failover`.',
  },
  AwsProxyFailed: {
    means: 'The proxy in `HTTPS_PROXY` cannot be reached, or refuses the connection to AWS.',
    fix: "Check its address and password, and let it connect to AWS's hosts. List hosts that need no proxy in `NO_PROXY`.",
  },
  AwsCertificateUntrusted: {
    means: "The certificate that was presented for AWS's host is not trusted.",
    fix: 'If a proxy inspects TLS, mount its CA and name the file in `AWS_CA_BUNDLE`.',
  },
  AwsVersionBehind: {
    means: 'A region gives an older version than the one in the files, and nothing shows a rollback. The files stay.',
    fix: "Wait for the region to catch up, or check the secret's replication. To go back, store the old value anew.",
  },
} as const satisfies ReasonTable;

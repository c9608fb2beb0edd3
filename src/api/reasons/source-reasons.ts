import type { ReasonTable } from './reason-entry.ts';

/** Why a source was or was not read. */
export const READ_REASONS = {
  SourcesRead: { means: 'Every source has answered.' },
  AwaitingSource: {
    means: 'A source has not answered yet.',
    fix: 'If it lasts, check network policies. In a service mesh, the proxy must start before certferry.',
  },
  Refreshing: { means: 'A refresh was asked for, and the sources have not answered it yet.' },
  SourceForbidden: {
    means: 'The service account may not read a Secret or ConfigMap. The files stay as they are.',
    fix: "Grant `get`, `list` and `watch` on that name, in the object's namespace.",
  },
  CredentialsRejected: {
    means: "The API server does not accept the pod's token.",
    fix: 'Check that the service account still exists. If it was made anew, recreate the pod.',
  },
  SourceFailed: {
    means: 'A source could not be read. The files stay as they are, and certferry tries again.',
    fix: 'If the server is unreachable, check network policies, and let a mesh proxy start before certferry. If there is no token, project one into the sidecar.',
  },
} as const satisfies ReasonTable;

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
  AwsExportPending: {
    means: 'ACM refuses for now to export a certificate that is exportable. That happens for a moment after a renewal.',
    fix: 'Wait. The files stay as they are, and certferry tries again.',
    transient: true,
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
  AwsReplicaInUse: {
    means:
      "The secret's own region does not answer, so its replica is read. New values still arrive, but a replica can lag, so the pod is not settled.",
    fix: 'Wait for the region before you revoke a credential.',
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

/** Why SELECTOR does not give every bundle. */
export const DISCOVERY_REASONS = {
  DiscoveryPending: {
    means: 'The API server has not answered the first list of Secrets yet.',
    fix: 'If it lasts, check network policies. In a service mesh, the proxy must start before certferry.',
  },
  DiscoveryForbidden: {
    means: 'The service account may not list or watch the Secrets of a namespace. Its folders stay as they are.',
    fix: 'Grant `list` and `watch` on all Secrets there, with `rbac.discovery` in the chart or `inject --grant`. Or take the namespace out of `NAMESPACES`.',
  },
  DiscoveryFailed: {
    means: 'The list or the watch of a namespace failed. Its folders stay as they are, and certferry tries again.',
    fix: 'The message has the cause. If the server is unreachable, check network policies.',
  },
  DiscoveryLimitReached: {
    means: 'A Secret matches, but would pass a limit on bundles or bytes, and so has no folder.',
    fix: 'Take the label off Secrets that are not needed, or share the namespaces among several workloads.',
  },
  BundleNameTaken: {
    means: 'A Secret matches, but a bundle in the config has the name of its folder, and keeps it.',
    fix: 'Rename the bundle in the config. A name without `_` never clashes.',
  },
  BundleNameTooLong: {
    means: 'A Secret matches, but its namespace and name are too long for the name of a folder.',
    fix: 'Give the Secret a shorter name. The two may have 246 characters together.',
  },
  RemovalPending: {
    means: "A Secret's folder is due to go, and it has not gone yet or the application has not been told.",
    fix: 'If it lasts, the message has the cause.',
  },
} as const satisfies ReasonTable;

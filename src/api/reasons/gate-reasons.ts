import type { ReasonTable } from './reason-entry.ts';

/** Where the CAs stand with the targets of PUBLISH_CA. */
export const PUBLISHED_REASONS = {
  CaPublished: { means: 'Every target holds the CA of the leaf.' },
  CaTargetAbsent: {
    means: 'A target does not exist, or has no webhooks yet. That holds up nothing, and it is filled when it appears.',
    fix: 'If the object should exist by now, compare its name with `PUBLISH_CA`.',
  },
  CaPending: {
    means: 'A CA is being added to a target, or has been there for less than `PUBLISH_DELAY`. Its leaf waits.',
    fix: 'Wait a few seconds.',
  },
  NoCaToPublish: {
    means: 'The bundle has no CA to publish yet.',
    fix: 'See the `Read` and `Accepted` conditions. If they are true, add `ca.crt` to the source or set `CA`.',
  },
  CaTargetForbidden: {
    means: 'The service account may not read or patch a target. A leaf from a new CA waits.',
    fix: 'Grant `get`, `list`, `watch` and `patch` on that name in a ClusterRole. In the chart, set `rbac.publishCa`.',
  },
  CaTargetUnreadable: {
    means: 'A target could not be read. A leaf from a new CA waits.',
    fix: 'Check that the pod can reach the API server. certferry keeps trying.',
  },
  CaTargetInvalid: {
    means:
      'A target has no place for a CA, or its `caBundle` holds something other than PEM certificates. certferry leaves it as it is, and a leaf from a new CA waits.',
    fix: 'Correct the object as the message says, or take it out of `PUBLISH_CA`.',
  },
  CaPatchFailed: {
    means: 'A target could not be patched. A leaf is still written if every target already holds its CA.',
    fix: 'Check the API server, and any admission policy that covers the target. certferry keeps trying.',
  },
  CaContested: {
    means:
      'Something else keeps undoing what certferry writes to a target, so certferry repairs it less and less often.',
    fix: "Look at the target with `kubectl get --show-managed-fields -o yaml`. Take `caBundle` out of its manifest, and remove any other injector's annotation, such as `cert-manager.io/inject-ca-from`.",
  },
} as const satisfies ReasonTable;

/** Where a new set stands with the servers of TRY_UPSTREAM. */
export const UPSTREAM_REASONS = {
  UpstreamsCleared: { means: 'No set is waiting for a server of `TRY_UPSTREAM`.' },
  TryingUpstream: {
    means: 'certferry is connecting to the servers of `TRY_UPSTREAM` with a new set.',
    fix: 'Wait a few seconds.',
    transient: true,
  },
  UpstreamRefused: {
    means: 'A connection with the new set fails where one with the present set does not, so the new set waits.',
    fix: "Have the server trust the new leaf's CA, or keep the server's CA among the bundle's. `fleet --force` ends the wait.",
  },
  UpstreamUnreachable: {
    means: 'A server of `TRY_UPSTREAM` cannot be reached or is failing, so the new set waits.',
    fix: 'Check the address, the server and network policies. `fleet --force` ends the wait.',
  },
  UpstreamRefusesBoth: {
    means: 'A server refused the new set, and the one before it too, so the new set went in unproven.',
    fix: 'See whether the application can connect. If it can, correct `TRY_UPSTREAM`: as it is, it protects nothing.',
  },
} as const satisfies ReasonTable;

/** Where the newest set stands with the Lease of CANARY. */
export const CANARY_REASONS = {
  CanaryNotNeeded: { means: 'No new set is waiting, or this pod has no working files to keep.' },
  CanaryClaimed: { means: 'This pod is the canary for the newest set.' },
  CanaryPassed: { means: 'The newest set passed its trial in the canary.' },
  AwaitingCanary: {
    means: 'The newest set waits until one pod has tried it.',
    fix: 'Wait for the length of a trial. If it lasts, see the `Proven` condition of the pod that the message names.',
    transient: true,
  },
  CanaryFailed: {
    means: 'The newest set failed in the canary, or two pods tried it and gave no verdict. This pod keeps its files.',
    fix: 'Correct the source. If the set is good after all, end the hold with `certferry fleet --force`.',
  },
  ReadingKeptSet: {
    means: 'A new pod is finding out whether to start on the newest set or on the last proven one.',
    fix: 'Wait a few seconds.',
    transient: true,
  },
  KeptSetUnavailable: {
    means:
      'The pod cannot put its proven set into the Secret `certferry-NAME`. The canary works, but new pods start on the newest set even if that has failed.',
    fix: 'Create the Secret, empty, and grant `get` and `patch` on its name. The chart and `certferry inject` do both.',
  },
  KeptSetUnused: {
    means: 'The last proven set could not be read or no longer passes its checks, so this pod started on the newest.',
    fix: 'The message names the cause. If the newest set has failed in the canary, correct the source.',
  },
  CanaryLeaseMissing: {
    means:
      'The Lease that `CANARY` names does not exist, and the pod may not create it. A pod with proven files keeps them.',
    fix: 'Grant `create` on that name in `leases.coordination.k8s.io`. The chart and `certferry inject` do.',
  },
  CanaryLeaseForbidden: {
    means: 'The service account may not read or patch the Lease. A pod with proven files keeps them.',
    fix: 'Grant `get`, `list`, `watch`, `patch` and `create` on that name in `leases.coordination.k8s.io`.',
  },
  CanaryLeaseUnreachable: {
    means: 'The Lease could not be read or patched. A pod with proven files keeps them.',
    fix: 'Check that the pod can reach the API server. certferry keeps trying.',
    transient: true,
  },
} as const satisfies ReasonTable;

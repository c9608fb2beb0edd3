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
    means: 'Something else keeps undoing what certferry writes to a target, so certferry mends it less and less often.',
    fix: "Look at the target with `kubectl get --show-managed-fields -o yaml`. Take `caBundle` out of its manifest, and remove any other injector's annotation, such as `cert-manager.io/inject-ca-from`.",
  },
} as const satisfies ReasonTable;

import type { ReasonTable } from './reason-entry.ts';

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

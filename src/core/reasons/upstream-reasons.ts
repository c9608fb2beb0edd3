import type { ReasonTable } from './reason-entry.ts';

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

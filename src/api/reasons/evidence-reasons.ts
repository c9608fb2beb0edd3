import type { ReasonTable } from './reason-entry.ts';

export const VERIFIED_REASONS = {
  LeafServed: { means: 'The application presents the leaf in the volume.' },
  CasAccepted: { means: 'A listener accepts the clients of the CAs in the volume.' },
  NotListening: {
    means: 'No port of the pod presents the leaf yet, or nothing listens at a given address.',
    fix: "If the application is up, check that it serves TLS from the volume, and check `VERIFY_ADDRESS`. For a leaf that is only a client's, set that to `off`.",
    transient: true,
  },
  AwaitingReload: { means: 'The application does not present the new leaf yet.', transient: true },
  OtherLeafServed: {
    means: 'The application presents another leaf. certferry repeats the reload, less and less often.',
    fix: 'It did not reload, reads another path, mounts one file by `subPath`, or needs `VERIFY_SERVER_NAME`. Its log may say which.',
  },
  ListenerNotReloaded: {
    means: 'A port that no reload reaches still presents an earlier leaf, such as that of a second container.',
    fix: 'Restart the container that the message names, or have it watch its files.',
  },
  OldCasAccepted: {
    means: 'A listener still accepts the clients of the CAs that the volume held before.',
    fix: 'Restart its container. Some servers, such as etcd, read their CAs only when they start.',
  },
  NoLeafServed: {
    means: "A known server listens, but no port of the pod presents any of the pod's leaves.",
    fix: "Point the server at the files in the volume. For a leaf that is only a client's, set `VERIFY_ADDRESS` to `off`.",
  },
  ListenersUnknown: {
    means: '`VERIFY_ADDRESS` is `auto`, but there are too many open ports, or they are not those of a pod.',
    fix: 'List the TLS ports in `VERIFY_ADDRESS`.',
  },
  OtherChainServed: {
    means: 'The application presents the leaf with other intermediates.',
    fix: 'Make it read the chain from the same file as the leaf.',
  },
  HandshakeFailed: {
    means: 'The TLS handshake fails at a given address, or at a port that presented the leaf before.',
    fix: "Check that the port speaks TLS. The server's log may say why it refuses.",
  },
  NoLeafToVerify: {
    means: '`VERIFY_ADDRESS` is set, but certferry knows of no leaf in the bundle.',
    fix: 'If the leaf is in a keystore, give the password in `PASSPHRASE_FROM`. If there is none, set `VERIFY_ADDRESS` to `off`.',
  },
  ChainNotServed: {
    means: 'A warning: the application presents the leaf without its intermediates, which clients may need.',
    fix: 'Make it send the whole of `tls.crt`.',
  },
} as const satisfies ReasonTable;

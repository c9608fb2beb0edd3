import type { ReasonTable } from './reason-entry.ts';

export const VERIFIED_REASONS = {
  LeafServed: { means: 'The application presents the leaf in the volume.' },
  NotListening: {
    means: 'Nothing listens at `VERIFY_ADDRESS`.',
    fix: 'If the application is up, check the address.',
    transient: true,
  },
  AwaitingReload: { means: 'The application does not present the new leaf yet.', transient: true },
  OtherLeafServed: {
    means: 'The application presents another leaf. certferry repeats the reload, less and less often.',
    fix: 'It did not reload, reads another path, mounts one file by `subPath`, or needs `VERIFY_SERVER_NAME`. Its log may say which.',
  },
  OtherChainServed: {
    means: 'The application presents the leaf with other intermediates.',
    fix: 'Make it read the chain from the same file as the leaf.',
  },
  HandshakeFailed: {
    means: 'The TLS handshake at `VERIFY_ADDRESS` fails.',
    fix: 'Check that the port speaks TLS. For PostgreSQL, MySQL or NATS, start with `postgres://`, `mysql://` or `nats://`.',
  },
  NoLeafToVerify: {
    means: '`VERIFY_ADDRESS` is set, but certferry knows of no leaf in the bundle.',
    fix: 'Name the fields of the certificate and the key in `CERT` and `KEY`.',
  },
  ChainNotServed: {
    means: 'A warning: the application presents the leaf without its intermediates, which clients may need.',
    fix: 'Make it send the whole of `tls.crt`.',
  },
} as const satisfies ReasonTable;

import type { ReasonTable } from './reason-entry.ts';

/** What is worth knowing about a set that was accepted. */
export const WARNING_REASONS = {
  FormatUnused: {
    means: 'A format gives no file, because the bundle has no certificate.',
    fix: 'Remove it from `FORMATS`, or give the bundle a certificate.',
  },
  RenameUnused: { means: '`RENAME` names a file that the bundle does not have.', fix: 'Correct the old name.' },
  CertificateDropped: {
    means: 'A certificate beside the leaf is not part of its chain, and was left out.',
    fix: 'Remove it from the source, or name it in `CA`.',
  },
  CertificateExpired: {
    means: 'A certificate in the set has expired.',
    fix: 'Renew it, or remove it from the source.',
  },
  CryptographyWeak: {
    means:
      "A certificate in the chain has a key or a signature that today's TLS libraries refuse, such as RSA-1024 or SHA-1.",
    fix: 'Reissue it with RSA-2048 or ECDSA, and SHA-256. `TRIAL` takes back a set that the application refuses.',
  },
  PathInvalid: {
    means: "One of the pod's CAs signed the chain, but a strict client would refuse it, as when that CA has expired.",
    fix: 'Reissue the certificate that the message names. `EXPECT_ISSUER` refuses such a set.',
  },
  ChainIncomplete: {
    means: 'The chain stops below an issuer that is known to be an intermediate.',
    fix: 'Store the whole chain in `tls.crt`.',
  },
  CertificateUnchecked: {
    means: 'A field is copied without checks, because its key is encrypted or it cannot be read.',
    fix: 'Set `PASSPHRASE_FROM` to its password, or store the field again.',
  },
  ValueIgnored: {
    means:
      'A field that certferry checks holds something that the set leaves out, such as DH parameters or a second key.',
    fix: 'Remove it, or pick the right field with `#FIELD`. If the application needs it, give it a field of `SOURCE`.',
  },
  CaIgnored: {
    means: 'A source of CAs has `ca.crt`, so the CA in another of its fields is not trusted.',
    fix: 'Add `?match=*.crt` to trust both, or `#ca.crt` to say that one is meant.',
  },
  NameLost: {
    means: 'The leaf is not valid for a name that the one before it was valid for.',
    fix: 'Reissue it with that name if clients still use it. `EXPECT_NAMES` refuses such a leaf.',
  },
  UsageLost: {
    means: 'The leaf may not be used as a server, or as a client, and the one before it could.',
    fix: 'Reissue it with that usage if it is needed. `EXPECT_USAGE` refuses such a leaf.',
  },
  IntermediatesLost: {
    means: 'The leaf comes without intermediates that the one before it had.',
    fix: 'Store the whole chain in `tls.crt`. `EXPECT_ISSUER` refuses a chain that does not reach its CA.',
  },
  RootChanged: {
    means: "The chain ends at another CA than the one before it, and the pod's CAs vouch for neither.",
    fix: 'Make sure that peers trust that CA. `EXPECT_ISSUER` refuses a leaf from a CA that it does not name.',
  },
  KeyTypeChanged: {
    means: 'The key is of another type than the one before it, such as EC after RSA.',
    fix: 'Make sure that peers and cipher lists allow that type.',
  },
  TrustLost: {
    means: "The leaf led to the pod's CAs and no longer does, because a CA was removed or a hold was ended.",
    fix: 'Add its CA, or reissue it. `EXPECT_ISSUER`, set to the source of the CAs, refuses such a set.',
  },
  FieldLost: {
    means: 'A source in `SOURCE` no longer has a field, so its file is gone.',
    fix: 'Restore the field if the application reads it. `EXPECT_FIELDS` refuses such a set.',
  },
  FieldEmptied: {
    means: 'A field in `SOURCE` had a value and is now blank.',
    fix: 'Fill it again. `EXPECT_FIELDS` refuses such a set.',
  },
  CaKept: {
    means:
      'A field that gave CAs has become blank, so the CAs that it gave stay in the volume. A new pod has none, and `fleet` counts this one as behind.',
    fix: 'Store the CAs to trust in the field. To trust none, do as the message says.',
  },
  SourceLooksWrong: {
    means: 'An AWS value in `SOURCE` is written as one file, but looks like a failed attempt to store a JSON object.',
    fix: 'Store the JSON object as the message says. If the value is right, add `?raw` to the reference.',
  },
} as const satisfies ReasonTable;

import type { ReasonTable } from './reason-entry.ts';

/** Why a set of files was accepted or refused. */
export const ACCEPTED_REASONS = {
  SetAccepted: { means: 'The newest values passed every check.' },
  SourceMissing: {
    means: 'A source does not exist, or was deleted.',
    fix: 'Create it, correct its name, or add `?optional` to the reference.',
  },
  SourceEmpty: {
    means: 'A source has no fields, or it gave files before and would now give none.',
    fix: 'Fill it. If it may be empty, add `?optional` to the reference.',
  },
  SourceNotJson: {
    means: 'An AWS value in `SOURCE` was a JSON object and no longer is, so one file would replace all its files.',
    fix: 'Store a JSON object again. If the value is meant to be one file, add `?raw` to the reference.',
  },
  FieldMissing: {
    means: 'A reference or a template names a field that does not exist, or `?match` matches none.',
    fix: 'Add the field or correct the name. Names are case-sensitive.',
  },
  FieldEmpty: {
    means: 'A field that must hold a certificate or a key is blank, or a value has become `null`.',
    fix: 'Wait for the issuer to fill it, or fill it yourself.',
  },
  FieldAmbiguous: {
    means: 'The reference of a password picks several fields.',
    fix: 'Name one with `#FIELD`.',
  },
  FieldNotText: {
    means: 'A template passes binary data to a filter that takes text.',
    fix: 'Put the `base64` filter first.',
  },
  ValueUnusable: {
    means: 'A source was read, but its value cannot be split into fields.',
    fix: 'Correct the value as the message says.',
  },
  ValueDamaged: {
    means: 'A certificate, key or keystore is cut short or corrupt.',
    fix: 'Store it again from the original file.',
  },
  ValueUnsupported: {
    means: 'A value is in a format, or uses a cipher, that certferry does not read.',
    fix: 'Export it as PEM in UTF-8, or as PKCS#12 with AES.',
  },
  ValueEncrypted: {
    means: 'A key or keystore is encrypted, and certferry has no passphrase that opens it.',
    fix: 'Set `PASSPHRASE_FROM` to the field that holds the passphrase.',
  },
  ValueNotBase64: {
    means: 'A reference has `?base64`, but a field that it picks is not base64.',
    fix: 'Remove `?base64`, or pick the encoded field with `#FIELD`.',
  },
  LimitExceeded: {
    means: 'The values pass one of the limits in the settings reference.',
    fix: 'Make the value smaller, or split the bundle.',
  },
  CertificateMissing: {
    means: 'A field or source that should hold a certificate holds none.',
    fix: 'Add the certificate, or correct `CERT`. For a key with no certificate, set `KEY` alone.',
  },
  CaMissing: {
    means: 'A reference in `CA` or `EXPECT_ISSUER` gives no CA.',
    fix: 'Add `ca.crt` to that source, or name the field with `#FIELD`.',
  },
  KeyMissing: {
    means: 'There is no private key where one is needed.',
    fix: 'Add the key, or set `KEY`. Certificates that are only to be trusted belong in `CA`.',
  },
  KeyAmbiguous: {
    means: 'There are several different private keys.',
    fix: 'Name the right one with `KEY=REFERENCE#FIELD`.',
  },
  KeyMismatch: {
    means: 'A private key does not belong to the certificate that it is stored with.',
    fix: 'Store the matching pair. If the two are updated one after the other, this ends when both are.',
  },
  FormsDisagree: {
    means: 'Two files hold forms of one leaf, such as a PEM pair and a keystore, and their certificates differ.',
    fix: 'Store both from the same certificate. If they are two identities, put them in separate volumes.',
  },
  CryptographyBroken: {
    means:
      'The new chain has a key or a signature that no TLS library takes, such as RSA-512 or MD5, and the last one did not.',
    fix: 'Reissue it with RSA-2048 or ECDSA, and SHA-256.',
  },
  LeafExpired: { means: 'The leaf certificate has expired.', fix: 'Renew it, or set `ALLOW_EXPIRED`.' },
  LeafNotYetValid: {
    means: 'The leaf certificate is not valid yet. certferry installs it when it becomes valid.',
    fix: "Wait. If the time in the message has passed, correct the node's clock.",
  },
  LeafLost: {
    means: 'The source that gave the leaf no longer has its certificate.',
    fix: 'Restore the field. To go on without a leaf, recreate the pod.',
  },
  LeafUntrusted: {
    means: "`PUBLISH_CA` is set, and the leaf leads to none of the bundle's CAs by a path that the API server takes.",
    fix: 'Add its CA to `ca.crt` or `CA`, and any intermediate to `tls.crt`. If the message names a fault in an issuer, reissue the leaf under a sound one.',
  },
  LeafNotForServers: {
    means: 'The application serves the present leaf, and the new one may not be used by a server. The set is held.',
    fix: 'Reissue it for servers (`server auth` in cert-manager). If nothing serves it any more, use `fleet --force`.',
  },
  LeafNotTrusted: {
    means: "The present leaf leads to the pod's CAs, and the new one does not. The set is held.",
    fix: "Add its CA to the pod's CAs, store its whole chain, or reissue it. If peers trust its CA some other way, name that CA in `EXPECT_ISSUER`, or use `fleet --force`.",
  },
  ExpectedNameMissing: {
    means: 'The leaf is not valid for a name in `EXPECT_NAMES`.',
    fix: 'Reissue it with that subject alternative name, or change the setting.',
  },
  ExpectedIssuerMissing: {
    means: 'The leaf and its chain do not lead to a CA in `EXPECT_ISSUER`.',
    fix: 'Store the whole chain, reissue the leaf from an allowed CA, or add its CA to the source of `EXPECT_ISSUER`.',
  },
  ExpectedUsageMissing: {
    means: 'The leaf, or an issuer in its chain, rules out a use in `EXPECT_USAGE`.',
    fix: 'Reissue it with that usage (`server auth` or `client auth` in cert-manager), or change the setting.',
  },
  ExpectedFieldMissing: {
    means: 'A field in `EXPECT_FIELDS` is missing or empty.',
    fix: 'Restore the field, or change the setting.',
  },
  FileNameInvalid: {
    means: 'The name of a field cannot be the name of a file.',
    fix: 'Rename the field in the source, or with `RENAME`.',
  },
  NameConflict: {
    means: 'Two fields would become one file, or one variable in `secrets.env`.',
    fix: 'Pick fields with `#FIELD` or `?match`, or rename one.',
  },
  EnvNameReserved: {
    means:
      'With the format `env`, a field would become a variable that steers the shell or the loader, such as `PATH` or `LD_PRELOAD`.',
    fix: 'Rename the field, leave it out with `?match` or `#FIELD`, or write the file with a template.',
  },
  KeystorePasswordInvalid: {
    means: 'Java cannot use the password in `KEYSTORE_PASSWORD_FROM`.',
    fix: 'Use 1 to 1024 printable ASCII characters.',
  },
} as const satisfies ReasonTable;

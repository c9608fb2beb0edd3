// What each file of a bundle holds, judged by its content and never by its name.
import type { CertificateStatus } from './status-schema.ts';

/** Why a file may hold certificates that are not listed. */
export type Opacity =
  /** It is being inspected. Ask again. */
  | 'opening'
  /** A PKCS#12 store that no known password opens. */
  | 'locked'
  /** It has the form of certificates, but they cannot all be read. */
  | 'unreadable'
  /** Binary data of an unknown kind, large enough to hold a certificate. */
  | 'unrecognised';

export interface FileStatus {
  readonly name: string;
  /** Of every certificate that was found in it. */
  readonly fingerprints: readonly string[];
  /** certferry made it from the bundle's leaf and key, and it holds nothing else. */
  readonly isIdentity?: boolean;
  readonly opaque?: Opacity;
  /** When its content last changed, or a later time if that is not known. */
  readonly changedAt: string;
}

/** A leaf in a file that is copied unchecked. */
export interface CopiedLeaf {
  readonly file: string;
  /** Whether the bundle has its private key. */
  readonly hasKey: boolean;
  /** The leaf first, and then its issuers as far as the bundle has them. */
  readonly chain: readonly CertificateStatus[];
}

export interface Inventory {
  readonly files: readonly FileStatus[];
  /** The CAs that are not among the bundle's `certificates`, each with its file. */
  readonly cas: readonly CertificateStatus[];
  readonly leaves: readonly CopiedLeaf[];
  /** No file has left the bundle since this time. It is the epoch if none ever has. */
  readonly noFileRemovedSince: string;
  /** When a set was written that came before the application was allowed to start. */
  readonly writtenBeforeStartAt?: string;
  /** The bundle's signal ends the application, so the bundle is taken only once a newer process runs. */
  readonly restartsApplication: boolean;
}

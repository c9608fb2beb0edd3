// The document that /status serves and `fleet` reads. Times are ISO 8601 in UTC.
import type { Condition, Warning } from './conditions.ts';

export const STATUS_SCHEMA = 1;

export type Stage = 'waiting' | 'written' | 'notified' | 'verified';

export interface CertificateStatus {
  /** `served` is a leaf that a listener presents in place of the file's. */
  readonly kind: 'leaf' | 'chain' | 'ca' | 'served';
  readonly subject: string;
  readonly issuer: string;
  readonly names: readonly string[];
  readonly serial: string;
  readonly notBefore: string;
  readonly notAfter: string;
  readonly fingerprint: string;
  /** For the leaf and its chain, so that `fleet --issued-by` can check signatures. */
  readonly pem?: string;
  /** For a CA outside the bundle's CA file: the file that holds it. */
  readonly file?: string;
  /** For a CA that only CA_OVERLAP keeps: when it left its source. */
  readonly retiringSince?: string;
}

export interface SourceStatus {
  readonly reference: string;
  readonly version: string | null;
  readonly lastContact: string | null;
  readonly error: string | null;
  readonly errors: number;
  /** For a mounted source: the pod's `certferry/refreshed-at`, as it came with the files that were last read. */
  readonly refreshedAt?: string;
  /** When this sidecar first saw the values that the source has now. */
  readonly changedAt?: string;
}

/** Where a listener is, and whose it is as far as the sidecar can see. */
export interface ListenerOwner {
  readonly port?: number;
  /** Known only where the pod shares its processes. */
  readonly container?: string;
  /** The user that opened the socket. */
  readonly uid?: number;
}

/** One fact about whether some of a bundle's files, as they are now, are in use. */
export interface Evidence extends ListenerOwner {
  /**
   * - `handshake`: a listener presents a leaf of the bundle, or did.
   * - `ca-list`: a listener names the CAs whose clients it accepts.
   * - `reload`: what a known server did when it was told to reload.
   * - `hook`, `command`, `signal`: what another application did when it was told.
   */
  readonly kind: 'handshake' | 'ca-list' | 'reload' | 'hook' | 'command' | 'signal';
  /** `unknown` will stay so. `pending` is worth asking again. */
  readonly result: 'new' | 'old' | 'unknown' | 'pending';
  readonly files: readonly string[];
  /** A clause for people. Unless the result is `new`, it ends with what to do. */
  readonly detail: string;
}

/** A TCP port that is open in the pod, or an address in VERIFY_ADDRESS. */
export interface ListenerStatus extends ListenerOwner {
  readonly address: string;
  readonly port: number;
  /** `silent` takes a connection and never answers. `closed` is a given address at which nothing listens. */
  readonly state: 'pending' | 'tls' | 'plain' | 'silent' | 'closed';
  /** For TLS: what comes before the handshake, such as `postgres` or `proxy`. It is `tls` if nothing does. */
  readonly protocol?: string;
  /** The subjects of the CAs whose clients it accepts, if it says. It is asked once a file of CAs has changed. */
  readonly acceptableCas?: readonly string[];
}

export interface NotificationCount {
  readonly notifier: string;
  readonly succeeded: number;
  readonly failed: number;
}

export interface BundleStatus {
  readonly name: string;
  readonly required: boolean;
  readonly stage: Stage;
  /** The application has the files that are in the volume, as far as this bundle's settings can tell. */
  readonly taken: boolean;
  /** Taken, and the files reflect the newest values that were read. */
  readonly settled: boolean;
  readonly error: string | null;
  /** Those of the steps that its settings call for. */
  readonly conditions?: readonly Condition[];
  readonly warnings?: readonly Warning[];
  /** A set that is kept out of the volume, by a failed trial or a gate. */
  readonly held?: {
    /** What `certferry/force` must name to end the hold. */
    readonly set: string;
    /** When the hold ends by itself. A bundle with no leaf has no such time. */
    readonly until: string | null;
    /** Whether the sidecar can see that annotation. */
    readonly forceable: boolean;
  };
  /** With APP: its name as `app`, and what each setting that a row can give came to. */
  readonly appSettings?: Readonly<Record<string, string>>;
  readonly writtenAt: string | null;
  readonly files: readonly string[];
  readonly certificates: readonly CertificateStatus[];
  /** What each file holds. Absent while there are no files. */
  readonly inventory?: Inventory;
  /** What shows that the files are in use, or that they are not. Older sidecars do not give it. */
  readonly evidence?: readonly Evidence[];
  readonly sources: readonly (SourceStatus & { readonly appliedVersion: string | null })[];
  readonly swaps: number;
  readonly refusals: number;
  /** The sets that failed their trial and were taken back. */
  readonly rollbacks?: number;
  readonly notifications: readonly NotificationCount[];
  /** The changes that were carried through, and the time from reading each until the bundle had settled. */
  readonly changes?: { readonly count: number; readonly totalSeconds: number; readonly lastSeconds: number | null };
}

export interface Status {
  readonly schema: typeof STATUS_SCHEMA;
  /** Of certferry. */
  readonly version?: string;
  readonly ready: boolean;
  /** The pod that answers, as far as POD_NAME, POD_NAMESPACE and POD_UID tell. */
  readonly pod?: { readonly name: string | null; readonly namespace: string | null; readonly uid: string | null };
  readonly config: SourceStatus | null;
  /** What keeps the list of bundles from being complete and current, such as a refused config. */
  readonly problems?: readonly Warning[];
  /** Absent unless some bundle has a VERIFY_ADDRESS. */
  readonly listeners?: readonly ListenerStatus[];
  readonly bundles: readonly BundleStatus[];
  /** In a reply to `?continue=`: the value that gives the next page, if there is one. */
  readonly continue?: string;
}

/** The status with each bundle still to be described, so that a reply never holds them all at once. */
export interface LazyStatus extends Omit<Status, 'bundles' | 'continue'> {
  readonly bundles: readonly { readonly name: string; status(): BundleStatus }[];
}

// What each file of a bundle holds, judged by its content and never by its name.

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
  /** It holds one of the bundle's leaves or its key, in whatever form, and no list of CAs. */
  readonly isIdentity?: boolean;
  readonly opaque?: Opacity;
  /** For a locked store: it shows no private key, so it is a truststore and holds no leaf to serve. */
  readonly hasNoKey?: boolean;
  /**
   * When its content last changed, or a later time if that is not known. If the clock was set back, this time is not:
   * no container that started before the change has a later start.
   */
  readonly changedAt: string;
}

/** A leaf inside some other file, such as a kubeconfig. */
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

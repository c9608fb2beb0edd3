// The document that /status serves and `fleet` reads. Times are ISO 8601 in UTC.

export const STATUS_SCHEMA = 1;

export type Stage = 'waiting' | 'written' | 'notified' | 'verified';

export interface CertificateStatus {
  readonly kind: 'leaf' | 'chain' | 'ca';
  readonly subject: string;
  readonly issuer: string;
  readonly names: readonly string[];
  readonly serial: string;
  readonly notBefore: string;
  readonly notAfter: string;
  readonly fingerprint: string;
  /** For the leaf and its chain, so that `fleet --issued-by` can check signatures. */
  readonly pem?: string;
  /** For a CA that only CA_OVERLAP keeps: when it left its source. */
  readonly retiringSince?: string;
}

export interface SourceStatus {
  readonly reference: string;
  readonly version: string | null;
  readonly lastContact: string | null;
  readonly error: string | null;
  readonly errors: number;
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
  readonly writtenAt: string | null;
  readonly files: readonly string[];
  readonly certificates: readonly CertificateStatus[];
  readonly sources: readonly (SourceStatus & { readonly appliedVersion: string | null })[];
  readonly swaps: number;
  readonly refusals: number;
  readonly notifications: readonly NotificationCount[];
}

export interface Status {
  readonly schema: typeof STATUS_SCHEMA;
  readonly ready: boolean;
  readonly config: SourceStatus | null;
  readonly bundles: readonly BundleStatus[];
}

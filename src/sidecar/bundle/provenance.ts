// What one plan leaves for the next, through the state file. It holds names, fingerprints and certificates, never
// a secret value. It is stored data: a field that a release wrote stays readable.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import { WARNING_REASONS } from '../../api/reasons/warning-reasons.ts';
import type { BundleSpec } from '../../config/spec.ts';

export interface SourceRecord {
  readonly label: string;
  /** The fields that the set took from it, and those of them that were blank. */
  readonly fields: readonly string[];
  readonly blank: readonly string[];
  /** False for a value that was one field as a whole. */
  readonly structured: boolean;
}

export interface CaRecord {
  /** The source, and its field if the CAs came from one. */
  readonly from: string;
  readonly ids: readonly string[];
}

/** The version that a secret with `?failover` gave. */
export interface ReplicatedRecord {
  readonly label: string;
  readonly createdAt: number;
  readonly fromReplica: boolean;
}

export interface Regression extends Warning {
  /** The names, usages or fields of the set before. Going back to those loses nothing that matters. */
  readonly baseline?: readonly string[];
  /** The first file of the leaf that it is about, unless that is the set's first leaf. */
  readonly leafFile?: string;
}

export interface LeafRecord {
  /** IDs, the leaf's first. */
  readonly chain: readonly string[];
  readonly files: readonly string[];
  readonly certFile?: string;
  readonly keyFile?: string;
  readonly hasKey: boolean;
  /** Whether it led to the pod's CAs when it was last planned. */
  readonly isAnchored?: boolean;
}

/** Where a set has its certificates, so that nobody has to search its files or open a keystore again. */
export interface ContentsRecord {
  readonly leaves: readonly LeafRecord[];
  readonly cas: readonly { readonly file: string; readonly ids: readonly string[] }[];
  /** As base64: those of the certificates that none of these files holds as PEM. */
  readonly embedded: readonly string[];
  readonly hasOnlyWorkableLeaves?: boolean;
}

export interface Provenance {
  /** Absent in a volume that was written before leaves were known by content. */
  readonly contents?: ContentsRecord;
  /** One for each source in SOURCE that exists. */
  readonly sources: readonly SourceRecord[];
  readonly cas: readonly CaRecord[];
  /** Those of ca.crt, in its order. */
  readonly caOrder?: readonly string[];
  /** See `profileOf`. */
  readonly profile?: string;
  readonly rename: readonly (readonly [string, string])[];
  /** How the set is worse than the one that it replaced, which cannot be worked out again later. */
  readonly regressions: readonly Regression[];
  readonly replicated?: readonly ReplicatedRecord[];
  /** Those of tls.crt, tls.key and ca.crt that are written as they are stored, which only ADOPTED does. */
  readonly verbatim?: readonly string[];
  /** With ADOPTED: the modes of the fields that were files on a disk. */
  readonly sourceModes?: readonly (readonly [string, number])[];
  readonly keyWasEncrypted?: boolean;
}

/** Long enough to tell the CAs of one bundle apart, and short enough that a whole root store adds little to a swap. */
export const idOf = (ca: X509Certificate): string => ca.fingerprint256.slice(0, 23).replaceAll(':', '');

/** The name under which the volume has a field's file, by the RENAME that was in force when it was written. */
export const nameInVolume = (field: string, { rename }: BundleSpec, before: Provenance | undefined): string =>
  (before ? new Map(before.rename) : rename).get(field) ?? field;

// Every sidecar reads this record, so it is checked without a library, which would add to an idle one's memory.
type Test = (value: unknown) => boolean;

const isText: Test = (value) => typeof value === 'string';
const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test);
const shaped =
  (tests: Record<string, Test>): Test =>
  (value) =>
    Object.entries(tests).every(([key, test]) => test((value as Record<string, unknown> | undefined)?.[key]));

const optional =
  (test: Test): Test =>
  (value) =>
    value === undefined || test(value);

const isContents = shaped({
  leaves: listOf(
    shaped({ chain: listOf(isText), files: listOf(isText), certFile: optional(isText), keyFile: optional(isText) }),
  ),
  cas: listOf(shaped({ file: isText, ids: listOf(isText) })),
  embedded: listOf(isText),
});

const isProvenance = shaped({
  contents: optional(isContents),
  sources: listOf(
    shaped({
      label: isText,
      fields: listOf(isText),
      blank: listOf(isText),
      structured: (value) => typeof value === 'boolean',
    }),
  ),
  cas: listOf(shaped({ from: isText, ids: listOf(isText) })),
  replicated: optional(listOf(shaped({ label: isText, createdAt: Number.isFinite }))),
  caOrder: optional(listOf(isText)),
  verbatim: optional(listOf(isText)),
  sourceModes: optional(listOf((pair) => Array.isArray(pair) && isText(pair[0]) && Number.isInteger(pair[1]))),
  rename: listOf((pair) => Array.isArray(pair) && isText(pair[0]) && isText(pair[1])),
  regressions: listOf(
    shaped({
      reason: (value) => Object.hasOwn(WARNING_REASONS, String(value)),
      message: isText,
      baseline: optional(listOf(isText)),
    }),
  ),
});

/** Nothing for a volume with no such record, as when its state was lost. Then only its files tell its history. */
export const readProvenance = (stored: unknown): Provenance | undefined =>
  isProvenance(stored) ? (stored as Provenance) : undefined;

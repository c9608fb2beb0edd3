// What one plan leaves for the next, through the state file. It holds names and fingerprints, never a value.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import { WARNING_REASONS } from '../../api/reasons/warning-reasons.ts';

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
}

export interface LeafRecord {
  /** IDs, the leaf's first. */
  readonly chain: readonly string[];
  readonly files: readonly string[];
  readonly certFile?: string;
  readonly keyFile?: string;
}

/** Where a set has its certificates, so that nobody has to search its files or open a keystore again. */
export interface ContentsRecord {
  readonly leaves: readonly LeafRecord[];
  readonly cas: readonly { readonly file: string; readonly ids: readonly string[] }[];
  /** As base64: those of the certificates that none of these files holds as PEM. */
  readonly embedded: readonly string[];
}

export interface Provenance {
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
  /** With ADOPTED: those of tls.crt, tls.key and ca.crt that are written as they are stored. */
  readonly verbatim?: readonly string[];
  readonly keyWasEncrypted?: boolean;
}

/** Long enough to tell the CAs of one bundle apart, and short enough that a whole root store adds little to a swap. */
export const idOf = (ca: X509Certificate): string => ca.fingerprint256.slice(0, 23).replaceAll(':', '');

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

const isProvenance = shaped({
  sources: listOf(
    shaped({
      label: isText,
      fields: listOf(isText),
      blank: listOf(isText),
      structured: (value) => typeof value === 'boolean',
    }),
  ),
  cas: listOf(shaped({ from: isText, ids: listOf(isText) })),
  replicated: (value) => value === undefined || listOf(shaped({ label: isText, createdAt: Number.isFinite }))(value),
  caOrder: (value) => listOf(isText)(value ?? []),
  verbatim: (value) => listOf(isText)(value ?? []),
  rename: listOf((pair) => Array.isArray(pair) && isText(pair[0]) && isText(pair[1])),
  regressions: listOf(
    shaped({
      reason: (value) => Object.hasOwn(WARNING_REASONS, String(value)),
      message: isText,
      baseline: (value) => listOf(isText)(value ?? []),
    }),
  ),
});

/** Nothing for a volume of version 0.1, or one whose state was lost: then only its files tell its history. */
export const readProvenance = (stored: unknown): Provenance | undefined =>
  isProvenance(stored) ? (stored as Provenance) : undefined;

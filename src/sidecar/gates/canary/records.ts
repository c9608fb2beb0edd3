// What the Lease holds: one annotation, with a record for each recent set. The Lease's manifest does not have the
// annotation, so `helm upgrade` and `kubectl apply` leave it alone.
import * as v from 'valibot';
import { isoTime } from '../../../lib/clock.ts';

export const CANARY_ANNOTATION = 'certferry/canary';

/** With these, the annotation stays well under the 256 KiB that Kubernetes allows. */
export const MOST_RECORDS = 64;
export const MOST_NAMES = 16;
const MOST_RECORDS_OF_A_BUNDLE = 8;
const LONGEST_TEXT = 300;

/** One pod's try. Times are the API server's, in milliseconds. */
export interface Claim {
  readonly pod: string;
  /** A StatefulSet gives a new pod the name of an old one. */
  readonly uid?: string;
  readonly from: number;
  readonly until: number;
}

export interface CanaryVerdict {
  readonly passed: boolean;
  readonly pod: string;
  readonly uid?: string;
  readonly cause?: string;
}

export interface SetRecord {
  /** Counts up over the whole Lease. A pod that lags adds a record of its own, and so overwrites none. */
  readonly counter: number;
  readonly bundle: string;
  /** Stands for the settings that shape the files. Pods that differ in those do not write the same set. */
  readonly settings: string;
  /** One for each version of the sources that gave this content, the newest last. */
  readonly names: readonly string[];
  readonly claims: readonly Claim[];
  readonly verdict?: CanaryVerdict;
}

/** Anyone who may patch the Lease can write these, and they end up in logs and terminals. */
export const asLine = (text: string): string => text.slice(0, LONGEST_TEXT).replace(/\p{C}/gu, ' ');

/** A list without the items that do not fit. */
const listOf = <Item>(schema: v.GenericSchema<unknown, Item>): v.GenericSchema<unknown, Item[]> =>
  v.pipe(
    v.fallback(v.array(v.fallback(v.optional(schema), undefined)), []),
    v.transform((items) => items.filter((item) => item !== undefined)),
  );

const TEXT = v.pipe(v.string(), v.transform(asLine));
const OPTIONAL_TEXT = v.fallback(v.optional(TEXT), undefined);
const TIME = v.pipe(v.string(), v.transform(Date.parse), v.number());

const CLAIM = v.object({ pod: TEXT, uid: OPTIONAL_TEXT, from: TIME, until: TIME });

const VERDICT = v.object({
  passed: v.boolean(),
  pod: v.fallback(TEXT, 'unknown'),
  uid: OPTIONAL_TEXT,
  cause: OPTIONAL_TEXT,
});

const RECORDS = listOf(
  v.object({
    counter: v.pipe(v.number(), v.safeInteger()),
    bundle: v.string(),
    settings: v.string(),
    names: v.pipe(
      v.optional(listOf(TEXT), []),
      v.transform((names) => names.slice(-MOST_NAMES)),
    ),
    claims: v.optional(listOf(CLAIM), []),
    verdict: v.fallback(v.optional(VERDICT), undefined),
  }),
);

/** The oldest first. What cannot be understood, as after an edit by hand, is left out: that costs another trial. */
export function parseRecords(annotation: unknown): SetRecord[] {
  try {
    return v.parse(RECORDS, JSON.parse(String(annotation))).sort((one, other) => one.counter - other.counter);
  } catch {
    return [];
  }
}

export function formatRecords(records: readonly SetRecord[]): string {
  const isTime = (key: string): boolean => key === 'from' || key === 'until';
  return JSON.stringify(records, (key, value: unknown) => (isTime(key) ? isoTime(value as number) : value));
}

/** Adds a record as the newest, and drops the oldest to make room. */
export function withNewRecord(records: readonly SetRecord[], record: Omit<SetRecord, 'counter'>): SetRecord[] {
  const all = [...records, { counter: (records.at(-1)?.counter ?? 0) + 1, ...record }];
  const surplus = all.filter(({ bundle }) => bundle === record.bundle).slice(0, -MOST_RECORDS_OF_A_BUNDLE);
  const kept = all.filter((other) => !surplus.includes(other));
  if (kept.length <= MOST_RECORDS) return kept;
  // To forget a pass costs one more trial of a good set. To forget a failure exposes another pod.
  const oldestPass = kept.findIndex(({ verdict }) => verdict?.passed);
  return kept.toSpliced(Math.max(oldestPass, 0), 1);
}

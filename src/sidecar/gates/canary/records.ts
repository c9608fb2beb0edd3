// What the Lease holds: one annotation, with a record for each recent set. The Lease's manifest does not have the
// annotation, so `helm upgrade` and `kubectl apply` leave it alone.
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

type Fields = Partial<Record<string, unknown>>;

const fieldsOf = (value: unknown): Fields => (typeof value === 'object' && value !== null ? value : {});

/** Anyone who may patch the Lease can write these, and they end up in logs and terminals. */
export const asLine = (text: string): string => text.slice(0, LONGEST_TEXT).replace(/\p{C}/gu, ' ');

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? asLine(value) : undefined);

const listOf = <T>(value: unknown, read: (item: unknown) => T | undefined): T[] =>
  Array.isArray(value) ? value.flatMap((item) => read(item) ?? []) : [];

function readClaim(value: unknown): Claim | undefined {
  const fields = fieldsOf(value);
  const pod = textOf(fields.pod);
  const from = Date.parse(textOf(fields.from) ?? '');
  const until = Date.parse(textOf(fields.until) ?? '');
  return pod && from && until ? { pod, uid: textOf(fields.uid), from, until } : undefined;
}

function readVerdict(value: unknown): CanaryVerdict | undefined {
  const { passed, pod, uid, cause } = fieldsOf(value);
  if (typeof passed !== 'boolean') return undefined;
  return { passed, pod: textOf(pod) ?? 'unknown', uid: textOf(uid), cause: textOf(cause) };
}

function readRecord(value: unknown): SetRecord | undefined {
  const fields = fieldsOf(value);
  const { counter, bundle, settings } = fields;
  if (typeof bundle !== 'string' || typeof settings !== 'string') return undefined;
  if (typeof counter !== 'number' || !Number.isSafeInteger(counter)) return undefined;
  const names = listOf(fields.names, textOf).slice(-MOST_NAMES);
  const claims = listOf(fields.claims, readClaim);
  return { counter, bundle, settings, names, claims, verdict: readVerdict(fields.verdict) };
}

/** The oldest first. What cannot be understood, as after an edit by hand, is left out: that costs another trial. */
export function parseRecords(annotation: unknown): SetRecord[] {
  try {
    return listOf(JSON.parse(String(annotation)), readRecord).sort((one, other) => one.counter - other.counter);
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

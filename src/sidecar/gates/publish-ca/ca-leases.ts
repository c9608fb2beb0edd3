// The annotation through which replicas tell each other which CAs they need. Its times are on the API server's clock.
import { isoTime } from '../../../lib/clock.ts';

export const LEASES_ANNOTATION = 'certferry/ca-leases';

export interface Lease {
  /** Any replica may move this on, and any may remove the CA once it has passed. */
  readonly neededUntil: number;
  /** Since when every caBundle of the target has held the CA. It is written by a replica that has seen it there. */
  readonly heldSince?: number;
}

/** By the CA's SHA-256 fingerprint. */
export type Leases = ReadonlyMap<string, Lease>;

type StoredLease = Partial<Record<keyof Lease, unknown>> | null;

const FINGERPRINT = /^[\dA-F]{2}(:[\dA-F]{2}){31}$/;

const timeOf = (text: unknown): number | undefined => (typeof text === 'string' && Date.parse(text)) || undefined;

/** An annotation or an entry that cannot be read counts as missing, which only ever keeps a CA for longer. */
export function parseLeases(annotation: string | undefined): Leases | undefined {
  let entries: [string, StoredLease][];
  try {
    entries = Object.entries(JSON.parse(annotation ?? '') as Record<string, StoredLease>);
  } catch {
    return undefined;
  }
  const leases = new Map<string, Lease>();
  for (const [fingerprint, entry] of entries) {
    const neededUntil = timeOf(entry?.neededUntil);
    if (neededUntil && FINGERPRINT.test(fingerprint))
      leases.set(fingerprint, { neededUntil, heldSince: timeOf(entry?.heldSince) });
  }
  return leases;
}

export function formatLeases(leases: Leases): string {
  const entries = [...leases].map(([fingerprint, { neededUntil, heldSince }]) => [
    fingerprint,
    { heldSince: heldSince && isoTime(heldSince), neededUntil: isoTime(neededUntil) },
  ]);
  return JSON.stringify(Object.fromEntries(entries));
}

import type { X509Certificate } from 'node:crypto';
import type { Retiring } from '../../lib/data.ts';
import { distinct } from '../../pki/certificate.ts';
import type { Remarks } from './remarks.ts';

interface CasInFile {
  readonly cas: readonly X509Certificate[];
  readonly retiring: Retiring;
}

/** The wanted CAs, plus those of the previous set that were removed less than `overlap` ago. */
export function withOverlap(
  wanted: readonly X509Certificate[],
  previous: CasInFile,
  overlap: number,
  now: number,
): CasInFile {
  const wantedPrints = new Set(wanted.map((ca) => ca.fingerprint256));
  // A removal in the future means that the clock was set back, which must not prolong the trust.
  const removedAt = (ca: X509Certificate): number => Math.min(previous.retiring[ca.fingerprint256] ?? now, now);
  const isRetiring = (ca: X509Certificate): boolean =>
    !wantedPrints.has(ca.fingerprint256) && removedAt(ca) + overlap > now;
  // The previous order is kept, so that the mere start of an overlap changes no file.
  const kept = previous.cas.filter((ca) => wantedPrints.has(ca.fingerprint256) || isRetiring(ca));
  return {
    cas: distinct([...kept, ...wanted]),
    retiring: Object.fromEntries(kept.filter(isRetiring).map((ca) => [ca.fingerprint256, removedAt(ca)])),
  };
}

/** A removal in the future means that the clock was set back, and the record needs correcting. */
export const isAnyOverlapOver = (retiring: Retiring, overlap: number, now: number): boolean =>
  Object.values(retiring).some((removedAt) => removedAt + overlap <= now || removedAt > now);

export function noteOverlapEnds(retiring: Retiring, overlap: number, now: number, remarks: Remarks): void {
  for (const removedAt of Object.values(retiring)) remarks.changesAt(Math.min(removedAt, now) + overlap);
}

// The lifetime of the leaf in the volume.
import type { X509Certificate } from 'node:crypto';
import { failed, type StepResult, type Warning } from '../../api/conditions.ts';
import { isoTime } from '../../lib/clock.ts';
import { notAfter, notBefore } from '../../pki/certificate.ts';

// Issuers renew with a third of the life left, and ACM over a month ahead. Past both, a renewal is overdue.
const OVERDUE_SHARE = 1 / 5;
const LONGEST_WARNING = 30 * 86_400_000;

export interface Lifetime {
  readonly start: number;
  readonly overdueAt: number;
  readonly end: number;
}

export interface ExpiryStatus {
  readonly failure?: StepResult;
  readonly warnings: readonly Warning[];
  readonly requeueAt?: number;
}

export function lifetimeOf(leaf: X509Certificate): Lifetime {
  const [start, end] = [notBefore(leaf), notAfter(leaf)];
  return { start, end, overdueAt: end - Math.min((end - start) * OVERDUE_SHARE, LONGEST_WARNING) };
}

/** Whether the leaf in the volume is overdue or has expired, and when that next changes. */
export function judgeExpiry(lifetime: Lifetime | undefined, now: number, allowExpired: boolean): ExpiryStatus {
  if (!lifetime || now < lifetime.overdueAt) return { warnings: [], requeueAt: lifetime?.overdueAt };
  const end = isoTime(lifetime.end);
  if (now <= lifetime.end) {
    const message = `the leaf expires at ${end} and has no successor. Check its issuer`;
    return { warnings: [{ reason: 'RenewalOverdue', message }], requeueAt: lifetime.end + 1 };
  }
  const message = `the leaf in the volume expired at ${end}`;
  return allowExpired
    ? { warnings: [{ reason: 'ServedLeafExpired', message }] }
    : { warnings: [], failure: failed('ServedLeafExpired', message) };
}

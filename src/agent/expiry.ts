import type { X509Certificate } from 'node:crypto';
import { at, isoTime, type Cancel, type Clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import { notAfter, notBefore } from '../pki/certificate.ts';

// Issuers renew with a third of the life left, and ACM over a month ahead. Past both, a renewal is overdue.
const OVERDUE_SHARE = 1 / 5;
const LONGEST_WARNING = 30 * 86_400_000;

/** Warns when a leaf's successor is overdue, and again when the leaf expires. */
export function watchExpiry(leaf: X509Certificate, clock: Clock, log: Log): Cancel {
  const end = notAfter(leaf);
  const details = { notAfter: isoTime(end) };
  let cancel = at(clock, end - Math.min((end - notBefore(leaf)) * OVERDUE_SHARE, LONGEST_WARNING), () => {
    if (clock.now() < end)
      log.warn(details, `the leaf expires at ${details.notAfter} and has no successor. Check its issuer`);
    cancel = at(clock, end, () => log.error(details, `the leaf in the volume expired at ${details.notAfter}`));
  });
  return () => cancel();
}

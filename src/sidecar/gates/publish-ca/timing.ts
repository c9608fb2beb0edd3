// Every period that follows from the settings.
import { LIST_DEADLINE, longestRetry } from '../../../kube/list-watch.ts';
import type { PublisherSettings } from './publisher-types.ts';

export interface Timing {
  readonly resync: number;
  readonly publishDelay: number;
  /** How far ahead a renewal puts a lease. With one resync to notice its end, a CA leaves within ten. */
  readonly lease: number;
  /** A lease with less than this left is renewed. So a target is patched once in two resyncs, by any one replica. */
  readonly renewBelow: number;
  /** For one request. */
  readonly deadline: number;
  readonly longestRetry: number;
  /** How long after an outage every replica has had its turn: a request that hung, the pause after it, and to spare. */
  readonly grace: number;
  /** How long a target must be left alone for a fight over it to be over. */
  readonly calm: number;
}

export function timingOf({ publishDelay, caOverlap }: PublisherSettings, resync: number): Timing {
  const deadline = Math.min(Math.max(resync, 5000), LIST_DEADLINE);
  return {
    resync,
    publishDelay,
    lease: caOverlap + 7 * resync,
    renewBelow: caOverlap + 5 * resync,
    deadline,
    longestRetry: longestRetry(resync),
    grace: deadline + longestRetry(resync) + resync,
    calm: Math.min(5 * resync, 60_000),
  };
}

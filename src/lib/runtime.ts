import type { Random } from './backoff.ts';
import type { Clock } from './clock.ts';
import type { Log } from './logger.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

/** What long-running code needs from the outside world. Tests bring their own. */
export interface Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
}

import type { BundleSettings } from '../../config/spec.ts';
import { withDeadline, type Clock } from '../../lib/clock.ts';
import { within, type Fault } from '../../lib/errors.ts';
import type { AskHealth } from './health-url.ts';

const DEADLINE = 3000;

/** Nothing if the application is healthy, or there is no HEALTH_URL. */
export async function checkHealth(
  { clock, askHealth }: { readonly clock: Clock; readonly askHealth: AskHealth },
  { healthUrl, healthHeaders }: BundleSettings,
): Promise<Fault | undefined> {
  if (healthUrl === undefined) return undefined;
  try {
    await withDeadline(clock, DEADLINE, (deadline) => askHealth(healthUrl, healthHeaders, deadline));
    return undefined;
  } catch (error) {
    // The user part and the query may hold a token.
    const { origin, pathname } = new URL(healthUrl);
    return within(`${origin}${pathname} is unhealthy`, error);
  }
}

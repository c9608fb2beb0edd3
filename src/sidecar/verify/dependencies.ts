import type { Probe } from '../../lib/net/tls-probe.ts';
import type { AskHealth } from './health-url.ts';

/** How the sidecar observes the application. */
export interface VerifyDependencies {
  readonly probe: Probe;
  readonly askHealth: AskHealth;
}

import type { Address } from '../../config/spec.ts';
import type { KeyPair, Probe, Question } from '../../lib/net/tls-question.ts';
import type { AskHealth } from './health-url.ts';
import type { PodNetwork } from './sockets.ts';

/** How the sidecar observes the application. A simulated one needs only the first two. */
export interface VerifyDependencies {
  readonly probe: Probe;
  readonly askHealth: AskHealth;
  readonly askAcceptableCas?: (
    address: Address,
    question: Question,
    signal: AbortSignal,
    own?: KeyPair,
  ) => Promise<Buffer[]>;
  readonly network?: PodNetwork;
}

// What an AWS service must supply to become a source. It is handed its client, and never sees credentials.
import type { AwsOrigin } from '../../../config/spec.ts';
import type { Reading } from '../../../lib/data.ts';
import type { Fault } from '../../../lib/errors.ts';
import type { ClientConfig, Credentials } from './transport.ts';

export interface SdkClient {
  readonly config: { systemClockOffset: number };
}

/** One stored value among those that a name has had. */
export interface Revision {
  readonly id: string;
  /** By AWS's clock. */
  readonly createdAt: number;
}

export interface Answer {
  readonly reading: Reading;
  /** Unset if there is no value. */
  readonly revision?: Revision;
}

/** What a region knows of a revision that it no longer gives: that it was replaced, or too little to have it yet. */
export type RevisionState = 'replaced' | 'unseen' | 'unknown';

export interface Service<Client extends SdkClient = SdkClient> {
  readonly noun: string;
  readonly Client: new (config: ClientConfig & { credentials: () => Promise<Credentials> }) => Client;
  /** The IAM actions that a read needs. */
  readonly actions: string;
  /** How many poll intervals lie between two reads. */
  readonly intervals: number;
  /** `last` is the answer that was last taken. */
  read(client: Client, origin: AwsOrigin, last?: Answer): Promise<Answer>;
  revisionState?(client: Client, origin: AwsOrigin, revision: Revision): Promise<RevisionState>;
  /** Advice for an error that only this service gives. */
  explain?(error: unknown): Fault | undefined;
  /** Why a name that looks right may not be found. */
  hint?(origin: AwsOrigin): string | undefined;
}

export const absent = (advice?: string): Answer => ({ reading: { state: 'absent', ...(advice && { advice }) } });

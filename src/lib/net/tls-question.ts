// How a port is asked for its certificates, and how that can fail. It is apart so that using it does not load TLS.
import type { X509Certificate } from 'node:crypto';
import type { Address } from '../../config/spec.ts';
import { Fault } from '../errors.ts';
import type { Protocol } from './preambles.ts';

export const KEY_TYPES = ['rsa', 'ec', 'ed25519'] as const;
export type KeyType = (typeof KEY_TYPES)[number];

/** One way to ask a port for a certificate. */
export interface Question {
  readonly protocol: Protocol;
  readonly serverName?: string;
  /** Asks for a leaf with this type of key. Unset, the server chooses. */
  readonly keyType?: KeyType;
}

/** As PEM. */
export interface KeyPair {
  readonly cert: Buffer | string;
  readonly key: Buffer;
}

/** The certificates that an address presents, the leaf first. `own` is presented if the server asks for one. */
export type Probe = (
  address: Address,
  question: Question,
  signal: AbortSignal,
  own?: KeyPair,
) => Promise<X509Certificate[]>;

/**
 * What a port did instead of presenting a certificate. `refuses` is said in TLS, and `plain` in another protocol. A
 * protocol's name means that the port greeted in it.
 */
export type Reaction = 'closed' | 'silent' | 'hangs up' | 'refuses' | 'plain' | Protocol;

export class HandshakeFault extends Fault {
  readonly reaction: Reaction;

  constructor(message: string, reaction: Reaction) {
    super('failed', message, 'HandshakeFailed');
    this.reaction = reaction;
  }
}

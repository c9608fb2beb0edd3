import type { X509Certificate } from 'node:crypto';
import type { Socket } from 'node:net';
import tls from 'node:tls';
import type { VerifyAddress } from '../../config/spec.ts';
import { Fault, codeOf, explain } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { PREAMBLES } from './preambles.ts';
import { serverNameOf, withSocket } from './with-socket.ts';

/** As PEM. */
interface KeyPair {
  readonly cert?: Buffer;
  readonly key?: Buffer;
}

/** The certificates that an address presents, the leaf first. `own` is presented if the server asks for one. */
export type Probe = (
  address: VerifyAddress,
  serverName: string | undefined,
  signal: AbortSignal,
  own?: KeyPair,
) => Promise<X509Certificate[]>;

/** A key that this OpenSSL will not use is no reason not to look at the server. */
function contextFor(own: KeyPair | undefined): tls.SecureContext | undefined {
  try {
    return own?.cert && own.key && tls.createSecureContext(own);
  } catch {
    return undefined;
  }
}

function handshake(socket: Socket, servername: string | undefined, own?: KeyPair): Promise<X509Certificate[]> {
  return new Promise((resolve, reject) => {
    // Trust does not matter here: the leaf is compared byte for byte, and nothing is sent.
    const session = tls.connect({ socket, servername, rejectUnauthorized: false, secureContext: contextFor(own) });
    const presented: X509Certificate[] = [];
    const look = (): void => {
      // This gives the list as it was sent. getPeerCertificate leaves out whatever does not belong to the leaf.
      let next = presented.length === 0 ? session.getPeerX509Certificate() : undefined;
      for (; next && presented.length <= LIMITS.chain.most; next = next.issuerCertificate) presented.push(next);
    };
    const finish = (error?: Error): void =>
      presented.length > 0 ? resolve(presented) : reject(error ?? new Fault('failed', 'it presents no certificate'));
    // A TLS 1.2 server that refuses the client fails the handshake, but only after keys were derived.
    session
      .on('keylog', look)
      .on('error', finish)
      .on('close', () => finish());
    session.on('secureConnect', () => {
      look();
      session.end(() => finish());
    });
  });
}

export const probeTls: Probe = async (address, serverName, signal, own) => {
  try {
    return await withSocket(address, signal, async (socket) => {
      await PREAMBLES[address.protocol](socket, signal);
      return handshake(socket, serverName ?? serverNameOf(address), own);
    });
  } catch (error) {
    if (codeOf(error) === 'ECONNREFUSED') throw new Fault('waiting', 'nothing listens there', 'NotListening');
    throw new Fault('failed', `the TLS handshake fails (${explain(error)})`, 'HandshakeFailed');
  }
};

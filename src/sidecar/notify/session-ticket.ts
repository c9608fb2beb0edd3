// OpenSSL makes a random key for session tickets along with each set of TLS files that a server loads, and starts
// every ticket with that key's name. So a new name shows that the server has loaded its files again.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import type { BundleSettings, VerifyAddress } from '../../config/spec.ts';
import { CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { PREAMBLES } from '../../lib/net/preambles.ts';
import { withSocket } from '../../lib/net/with-socket.ts';

const KEY_NAME_BYTES = 16;

/** A server that asks for a client certificate gives no ticket without one. */
function ownPair({ dir = '', rename }: BundleSettings & { readonly dir?: string }): tls.SecureContextOptions {
  const read = (name: string): Buffer => readFileSync(join(dir, rename.get(name) ?? name));
  try {
    return { cert: read(CERT_FILE), key: read(KEY_FILE) };
  } catch {
    return {};
  }
}

export function ticketKeyName(
  address: VerifyAddress,
  spec: BundleSettings,
  signal: AbortSignal,
): Promise<string | undefined> {
  return withSocket(address, signal, async (socket) => {
    await PREAMBLES[address.protocol](socket, signal);
    // Under TLS 1.2 the ticket is part of the handshake. No data is sent, so trust does not matter.
    const session = tls.connect({ socket, maxVersion: 'TLSv1.2', ca: [], rejectUnauthorized: false, ...ownPair(spec) });
    try {
      await once(session, 'secureConnect', { signal });
      return session.getTLSTicket()?.toString('hex', 0, KEY_NAME_BYTES);
    } finally {
      session.on('error', () => undefined).end();
    }
  });
}

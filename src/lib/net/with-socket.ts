import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { Address } from '../../config/spec.ts';

/** Connects, and closes the connection when the work ends or the signal aborts. */
export async function withSocket<T>(
  { host, port }: Address,
  signal: AbortSignal,
  work: (socket: Socket) => Promise<T>,
): Promise<T> {
  const socket = connect({ host, port }).on('error', () => undefined);
  signal.addEventListener('abort', () => socket.destroy());
  try {
    await once(socket, 'connect', { signal });
    return await work(socket);
  } finally {
    socket.destroy();
  }
}

/** TLS allows no address as a server name. */
export const serverNameOf = ({ host }: Address): string | undefined => (isIP(host) ? undefined : host);

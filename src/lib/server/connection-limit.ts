import type { IncomingMessage, Server } from 'node:http';
import type { Socket } from 'node:net';
import { LIMITS } from '../limits.ts';

type Peer = string | Socket;

/**
 * Under TLS, a request's socket is not the one that was accepted, but it has the same remote address.
 * A Unix socket has no such address, and stands for itself.
 */
const peerOf = (socket: Socket): Peer =>
  socket.remotePort === undefined ? socket : `${socket.remoteAddress} ${socket.remotePort}`;

/**
 * Bounds a server's connections by closing the oldest. Refusing the newest would lock out the probes.
 * Those that have sent a request are counted apart, so that a crowd which sends none cannot cut a reply short.
 */
export function limitConnections(server: Server): void {
  const silent = new Map<Peer, Socket>();
  const active = new Map<Peer, Socket>();

  function add(pool: Map<Peer, Socket>, peer: Peer, socket: Socket): void {
    silent.delete(peer);
    active.delete(peer);
    pool.set(peer, socket);
    for (const [oldest, connection] of pool) {
      if (pool.size <= LIMITS.connections.most) return;
      pool.delete(oldest);
      connection.destroy();
    }
  }

  server.on('connection', (socket: Socket) => {
    const peer = peerOf(socket);
    add(silent, peer, socket);
    socket.once('close', () => {
      for (const pool of [silent, active]) if (pool.get(peer) === socket) pool.delete(peer);
    });
  });
  server.on('request', (request: IncomingMessage) => {
    const peer = peerOf(request.socket);
    const socket = silent.get(peer) ?? active.get(peer);
    if (socket) add(active, peer, socket);
  });
}

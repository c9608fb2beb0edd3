// A connection to a pod's port through pods/portforward. The kubelet connects from inside the pod, past firewalls and a
// mesh's mTLS.
import { once } from 'node:events';
import { request, type ClientRequest, type IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { Fault } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readReply, succeeded, type Reply } from '../../lib/net/http.ts';
import { podPath, refusalIn, withRetries, type Api, type PodPort, type PodRequest } from './api-request.ts';

// Each message starts with its channel: 0 for data, 1 for an error. The first on each holds only the port.
const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;
// A tunnel takes new connections from here to the API server, the kubelet and the container runtime.
export const TUNNEL_DEADLINE = 15_000;
// From Kubernetes 1.35, a WebSocket needs both.
const RIGHT = '"get" and "create" on pods/portforward';

function streamOver(socket: WebSocket): Duplex {
  const openChannels = new Set<number | undefined>();
  const stream = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    if (!openChannels.has(channel)) openChannels.add(channel);
    else if (channel === DATA_CHANNEL) stream.push(message.subarray(1));
    // An error can also follow a whole reply, so it only ends the stream.
    else socket.terminate();
  });
  socket.on('close', () => stream.push(null));
  return stream;
}

/**
 * Throws if the API server refuses. If nothing listens on the port, the stream ends without data. The tunnel closes
 * when the stream is destroyed or the signal aborts.
 */
export async function forwardPort({ connection }: Api, { pod, port }: PodPort, signal: AbortSignal): Promise<Duplex> {
  signal.throwIfAborted();
  const path = `${podPath(pod)}/portforward`;
  const { url, options } = connection.locate(path, { ports: String(port) });
  const socket = new WebSocket(url, [PROTOCOL], {
    ...options,
    perMessageDeflate: false,
    maxPayload: LIMITS.replyBytes.most,
  });
  const stream = streamOver(socket);
  signal.addEventListener('abort', () => socket.terminate());
  await new Promise((resolve, reject) => {
    socket.on('open', resolve).on('error', reject);
    socket.on('unexpected-response', (refused: ClientRequest, reply: IncomingMessage) => {
      // Ending the tunnel destroys its connection, which by then would carry another pod's request.
      refused.shouldKeepAlive = false;
      void refusalIn(reply, { path, right: RIGHT })
        .then(reject, reject)
        .finally(() => socket.terminate());
    });
  });
  return stream;
}

export function requestByPortForward(api: Api, wanted: PodRequest): Promise<Reply> {
  const { method, route, query, deadline, mostBytes } = wanted;
  return withRetries(api.clock, deadline + TUNNEL_DEADLINE, async (signal) => {
    const stream = await forwardPort(api, wanted, signal);
    try {
      const path = `/${route}${query ? `?${new URLSearchParams(query).toString()}` : ''}`;
      const outgoing = request({ method, path, createConnection: () => stream }).on('error', () => undefined);
      const [reply] = (await once(outgoing.end(), 'response').catch(() => {
        throw new Fault('failed', 'nothing answers in the pod');
      })) as [IncomingMessage];
      if (!succeeded(reply)) throw new Fault('failed', `the answer was ${reply.statusCode}`);
      return await readReply(reply, mostBytes);
    } finally {
      stream.destroy();
    }
  });
}

// One connection to a server that the application calls, made with a set's leaf and CAs.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import tls, { type SecureContext, type TLSSocket } from 'node:tls';
import type { Upstream } from '../../config/spec.ts';
import { sleep, withDeadline, type Clock } from '../../lib/clock.ts';
import { codeOf, explain } from '../../lib/errors.ts';
import { send } from '../../lib/net/http.ts';
import { PREAMBLES } from '../../lib/net/preambles.ts';
import { checkServerIdentity } from '../../lib/net/tls.ts';
import { serverNameOf, withSocket } from '../../lib/net/with-socket.ts';

const DEADLINE = 10_000;
/** Under TLS 1.3 a server refuses a client only after the handshake, and says nothing if it accepts. */
const TIME_TO_REFUSE = 1000;

/** As PEM. With no `ca`, the public roots are trusted. */
export interface Credentials {
  readonly cert?: string;
  readonly key?: Buffer;
  readonly ca?: string;
  /** Trusts an intermediate without its root, and takes any name, as some clients do. */
  readonly isLenient?: boolean;
}

export interface Failure {
  /** `refused` is in TLS, `denied` in the answer to a URL, and `unreachable` says nothing about the set. */
  readonly kind: 'refused' | 'denied' | 'unreachable';
  readonly why: string;
}

/** Resolves to nothing if the server accepts. */
export type TryUpstream = (upstream: Upstream, credentials: Credentials, clock: Clock) => Promise<Failure | undefined>;

const refused = (why: string): Failure => ({ kind: 'refused', why });
const unreachable = (why: string): Failure => ({ kind: 'unreachable', why });

function alertIn(error: unknown): Failure | undefined {
  // Node gives an alert that arrives during a write only in the message, of which just the alert's number is used.
  const number = error instanceof Error ? /SSL alert number (\d{1,3})/.exec(error.message)?.[1] : undefined;
  const name = /_ALERT_(\w+)$/.exec(codeOf(error) ?? '')?.[1]?.toLowerCase() ?? number;
  return name === undefined ? undefined : refused(`it refuses the client with the TLS alert ${name}`);
}

async function askUrl(session: TLSSocket, url: string, signal: AbortSignal): Promise<Failure | undefined> {
  const headers = { 'user-agent': 'certferry' };
  const reply = await send(new URL(url), { createConnection: () => session, defaultPort: 443, headers, signal });
  const { statusCode = 0 } = reply.on('error', () => undefined);
  if (statusCode < 400) return undefined;
  const isServersFault = statusCode >= 500 || statusCode === 408 || statusCode === 429;
  return { kind: isServersFault ? 'unreachable' : 'denied', why: `it answers ${statusCode}` };
}

/** Listens for a while, and then hangs up and waits for the server to do the same, so that a slow one is heard too. */
async function awaitRefusal(session: TLSSocket, clock: Clock): Promise<Failure | undefined> {
  const closed = new AbortController();
  let alert: Failure | undefined;
  session.on('error', (error) => (alert ??= alertIn(error))).on('close', () => closed.abort());
  session.resume();
  await sleep(clock, TIME_TO_REFUSE, closed.signal);
  if (closed.signal.aborted) return alert ?? refused('it hangs up after the handshake');
  session.end();
  await sleep(clock, 3 * TIME_TO_REFUSE, closed.signal);
  return alert;
}

export const tryUpstream: TryUpstream = async (upstream, { isLenient, ...pem }, clock) => {
  let secureContext: SecureContext;
  try {
    secureContext = tls.createSecureContext({ ...pem, allowPartialTrustChain: isLenient });
  } catch (error) {
    return refused(`OpenSSL cannot use the set (${explain(error)})`);
  }

  async function converse(socket: Socket, signal: AbortSignal): Promise<Failure | undefined> {
    const { protocol, host, url } = upstream;
    await PREAMBLES[protocol](socket, signal);
    const session = tls.connect({
      socket,
      secureContext,
      servername: serverNameOf(upstream),
      rejectUnauthorized: true,
      checkServerIdentity: (_, certificate) => (isLenient ? undefined : checkServerIdentity(host, certificate)),
    });
    session.on('error', () => undefined);
    try {
      await once(session, 'secureConnect', { signal });
      return await (url ? askUrl(session, url, signal) : awaitRefusal(session, clock));
    } catch (error) {
      // Node leaves it unset while the certificate is trusted, whatever its types say.
      if (!(session.authorizationError as Error | null)) throw error;
      return refused(`its certificate is not trusted (${explain(error)})`);
    } finally {
      session.destroy();
    }
  }

  return withDeadline(clock, DEADLINE, (signal) =>
    withSocket(upstream, signal, (socket) => converse(socket, signal)),
  ).catch((error: unknown) => alertIn(error) ?? unreachable(explain(error)));
};

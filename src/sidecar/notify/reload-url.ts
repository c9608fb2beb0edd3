// RELOAD_URL: calls the application's hook. An answer of 2xx confirms the reload.
import { showAddress, type Address } from '../../config/spec.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import { send, succeeded } from '../../lib/net/http.ts';
import { withSocket } from '../../lib/net/with-socket.ts';
import { CONFIRMED, type Notifier } from './notifier.ts';

/** Connects, and sends nothing. */
const tryConnecting = (address: Address, signal: AbortSignal): Promise<void> =>
  withSocket(address, signal, () => Promise.resolve());

export function httpNotifier(text: string, method: string): Notifier {
  const url = new URL(text);
  const address = {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port) || (url.protocol === 'https:' ? 443 : 80),
  };
  let hasAnswered = false;

  /** A refused connection does not prove that the application has yet to start, so it never ends a delivery. */
  async function reach<T>(attempt: Promise<T>): Promise<T> {
    try {
      const result = await attempt;
      hasAnswered = true;
      return result;
    } catch (error) {
      if (codeOf(error) !== 'ECONNREFUSED') throw error;
      throw new Fault(
        'waiting',
        'nothing listens there (ECONNREFUSED)',
        hasAnswered ? 'HookNotListening' : 'ApplicationNotStarted',
      );
    }
  }

  return {
    kind: 'http',
    key: `${method} ${url.href}`,
    // The user part and the query may hold a token.
    target: `${method} ${url.origin}${url.pathname}`,
    repeatable: true,
    async deliver(_, signal) {
      const reply = await reach(send(url, { method, signal, agent: false }));
      reply.destroy();
      if (!succeeded(reply)) throw new Fault('failed', `the hook answered ${reply.statusCode}`);
      return CONFIRMED;
    },
    confirm: (_, signal) => reach(tryConnecting(address, signal)),
    async check(signal) {
      try {
        await tryConnecting(address, signal);
        return [{ result: 'ok', check: 'hook', detail: `${showAddress(address)} accepts connections` }];
      } catch (error) {
        const detail = `cannot connect to ${showAddress(address)} (${explain(error)}). Check the application's port`;
        return [{ result: 'fail', check: 'hook', detail }];
      }
    },
  };
}

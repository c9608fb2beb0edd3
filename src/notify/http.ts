import { Fault, codeOf } from '../core/errors.ts';
import { send, succeeded } from '../net/http.ts';
import type { Notifier } from './notifier.ts';
import { checkReachable } from './reachable.ts';

export function httpNotifier(address: string, method: string): Notifier {
  const url = new URL(address);
  return {
    kind: 'http',
    key: `${method} ${url.href}`,
    // The user part and the query may hold a token.
    target: `${method} ${url.origin}${url.pathname}`,
    repeatable: true,
    async deliver({ first }, signal) {
      try {
        const reply = await send(url, { method, signal, agent: false });
        reply.destroy();
        if (!succeeded(reply)) throw new Fault('failed', `the hook answered ${reply.statusCode}`);
        return 'delivered';
      } catch (error) {
        if (codeOf(error) !== 'ECONNREFUSED') throw error;
        if (first) return 'unneeded';
        throw new Fault('not-running', 'nothing listens there (ECONNREFUSED)');
      }
    },
    async check(signal) {
      const port = Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
      return [await checkReachable('hook', { host: url.hostname.replace(/^\[|\]$/g, ''), port }, signal)];
    },
  };
}

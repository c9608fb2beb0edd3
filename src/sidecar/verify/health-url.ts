// Asks HEALTH_URL as the kubelet asks an httpGet probe.
import type { BundleSettings } from '../../config/spec.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import { send } from '../../lib/net/http.ts';

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

/** Throws unless the application is healthy: with the code `waiting` if nothing listens. */
export type AskHealth = (url: string, headers: BundleSettings['healthHeaders'], signal: AbortSignal) => Promise<void>;

function headersOf(lines: BundleSettings['healthHeaders']): Record<string, string | string[]> {
  const given: Record<string, string | string[]> = Object.create(null) as Record<string, string | string[]>;
  for (const [name, value] of lines) {
    const earlier = given[name.toLowerCase()];
    given[name.toLowerCase()] = earlier === undefined ? value : [earlier, value].flat();
  }
  return { accept: '*/*', 'user-agent': 'certferry', ...given };
}

export const askHealth: AskHealth = async (text, lines, signal) => {
  const options = { headers: headersOf(lines), signal, agent: false, rejectUnauthorized: false };
  let url = new URL(text);
  for (let redirects = 0; redirects < MOST_REDIRECTS; redirects++) {
    const reply = await send(url, options).catch((error: unknown) => {
      if (codeOf(error) === 'ECONNREFUSED') throw new Fault('waiting', 'nothing listens there');
      throw new Fault('failed', `the request fails (${explain(error)})`);
    });
    reply.destroy();
    const { statusCode = 0, headers } = reply;
    if (statusCode < 200 || statusCode >= 400) throw new Fault('failed', `it answers ${statusCode}`);
    const location = REDIRECTS.includes(statusCode) ? headers.location : undefined;
    const next = location !== undefined && URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    // A redirect to another host is not followed, and counts as healthy.
    if (next?.hostname !== url.hostname || !/^https?:$/.test(next.protocol)) return;
    url = next;
  }
  throw new Fault('failed', `it redirects ${MOST_REDIRECTS} times`);
};

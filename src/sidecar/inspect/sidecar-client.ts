// Talks to the sidecar that keeps a folder, through its lock.
import { readStatusPages } from '../../api/status-pages.ts';
import type { Status } from '../../api/status-schema.ts';
import { Fault } from '../../lib/errors.ts';
import { readBody, send, succeeded } from '../../lib/net/http.ts';
import { lockAddress } from '../volume/lock.ts';

const DEADLINE = 5000;

async function ask(dir: string, method: string, route: string): Promise<unknown> {
  const options = { method, socketPath: lockAddress(dir), agent: false, signal: AbortSignal.timeout(DEADLINE) };
  const reply = await send(new URL(route, 'http://localhost'), options);
  if (!succeeded(reply)) throw new Fault('failed', `the sidecar answered ${reply.statusCode}`);
  return JSON.parse((await readBody(reply)).toString());
}

/** False if no sidecar keeps the folder. */
export const requestRefresh = (dir: string): Promise<boolean> =>
  ask(dir, 'POST', '/refresh').then(
    () => true,
    () => false,
  );

/** Nothing if no sidecar keeps the folder, or it does not answer. */
export async function sidecarStatus(dir: string): Promise<Status | undefined> {
  try {
    return await readStatusPages(
      (next) => ask(dir, 'GET', `/status?continue=${encodeURIComponent(next)}`) as Promise<Status>,
    );
  } catch {
    return undefined;
  }
}

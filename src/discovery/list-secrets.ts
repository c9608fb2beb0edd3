// Lists the Secrets that a label selector matches.
import { withDeadline, type Clock } from '../core/clock.ts';
import { isFault } from '../core/errors.ts';
import { LIMITS } from '../core/limits.ts';
import type { Connection } from '../kube/connection.ts';
import { asObject, type KubeObject } from '../kube/watch-events.ts';
import { garbled, hasStatus, open, parseObject } from '../kube/request.ts';
import { readBody } from '../net/http.ts';
import { LIST_DEADLINE } from '../kube/list-watch.ts';

const PAGE_SIZE = 100;
const SHRINK = 4;
const RESTARTS = 2;

export interface SecretQuery {
  readonly path: string;
  readonly labelSelector: string;
}

export interface ListListener {
  /** The list starts, or starts over. What earlier pages held then says nothing of what it lacks. */
  onStart(): void;
  onSecret(object: KubeObject): void;
}

function parsePage(body: Buffer): { items: KubeObject[]; version: string; next: string } {
  const page = parseObject(body) as { items?: unknown; metadata?: { continue?: unknown } };
  const next = page.metadata?.continue ?? '';
  if (!Array.isArray(page.items) || typeof next !== 'string') throw garbled();
  return { items: page.items.map(asObject), version: asObject(page).metadata.resourceVersion, next };
}

/**
 * Hands over each page as it comes, so that only one is in memory, and resolves to the version from which to watch.
 * It names no resourceVersion, so the list is current even if the API server's cache lags.
 */
export async function listSecrets(
  connection: Connection,
  { path, labelSelector }: SecretQuery,
  clock: Clock,
  listener: ListListener,
): Promise<string> {
  let [limit, token, restarts] = [PAGE_SIZE, '', 0];
  listener.onStart();
  for (;;) {
    const query = { labelSelector, limit: String(limit), ...(token && { continue: token }) };
    let body: Buffer;
    try {
      body = await withDeadline(clock, LIST_DEADLINE, async (signal) =>
        readBody(await open(connection, { path, query, signal })),
      );
    } catch (error) {
      if (isFault(error, 'refused') && limit > 1) {
        limit = Math.floor(limit / SHRINK) || 1;
      } else if (hasStatus(error, 410) && token && restarts++ < RESTARTS) {
        // The snapshot behind the token is gone, and pages of two snapshots could miss a Secret between them.
        token = '';
        listener.onStart();
      } else throw error;
      continue;
    }
    const { items, version, next } = parsePage(body);
    for (const item of items) listener.onSecret(item);
    if (!next) return version;
    if (next === token) throw garbled();
    token = next;
    // One team's large Secrets must not leave everybody else's to be fetched one by one.
    if (body.length * SHRINK < LIMITS.replyBytes.most) limit = Math.min(limit * 2, PAGE_SIZE);
  }
}

// Lists the Secrets that a label selector matches.
import type { Connection } from '../../kube/connection.ts';
import { listPages, type Paging } from '../../kube/list-pages.ts';
import { LIST_DEADLINE } from '../../kube/list-watch.ts';
import { open } from '../../kube/request.ts';
import { asObject, type KubeObject } from '../../kube/watch-events.ts';
import { withDeadline, type Clock } from '../../lib/clock.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readReply } from '../../lib/net/http.ts';

const PAGE_SIZE = 100;

export interface SecretQuery {
  readonly path: string;
  readonly labelSelector: string;
}

export interface ListListener {
  /** The list starts, or starts over. What earlier pages held then says nothing of what it lacks. */
  onStart(): void;
  onSecret(object: KubeObject): void;
}

/**
 * Hands over each page as it comes, and resolves to the version from which to watch.
 * It names no resourceVersion, so the list is current even if the API server's cache lags.
 */
export async function listSecrets(
  connection: Connection,
  { path, labelSelector }: SecretQuery,
  clock: Clock,
  listener: ListListener,
): Promise<string> {
  const paging: Paging = {
    size: PAGE_SIZE,
    mostBytes: LIMITS.replyBytes.most,
    read: (page) =>
      withDeadline(clock, LIST_DEADLINE, async (signal) =>
        readReply(await open(connection, { path, query: { labelSelector, ...page }, signal })),
      ),
    onRestart: () => listener.onStart(),
  };
  let version = '';
  listener.onStart();
  for await (const page of listPages(paging)) {
    version = asObject(page).metadata.resourceVersion;
    for (const item of page.items.map(asObject)) listener.onSecret(item);
  }
  return version;
}

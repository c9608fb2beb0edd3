// A long list, a page at a time, so that only one page is in memory.
import { isTooLarge, type Reply } from '../lib/net/http.ts';
import { garbled, hasStatus, parseList, type List } from './request.ts';

const SHRINK = 4;
const RESTARTS = 2;

export interface Paging {
  /** The most items to ask for. A page that is too large is asked for again with fewer. */
  readonly size: number;
  /** Above this, `read` refuses a page. */
  readonly mostBytes: number;
  read(query: { readonly limit: string; readonly continue?: string }): Promise<Reply>;
  /** With this, a list whose snapshot has expired starts over. Pages of two snapshots could miss an item between them. */
  onRestart?(): void;
}

export async function* listPages(paging: Paging): AsyncGenerator<List & Pick<Reply, 'date'>> {
  let limit = paging.size;
  let token = '';
  let restarts = 0;
  for (;;) {
    let reply: Reply;
    try {
      reply = await paging.read({ limit: String(limit), ...(token && { continue: token }) });
    } catch (error) {
      if (isTooLarge(error) && limit > 1) {
        limit = Math.floor(limit / SHRINK) || 1;
      } else if (hasStatus(error, 410) && token && paging.onRestart && restarts++ < RESTARTS) {
        token = '';
        paging.onRestart();
      } else throw error;
      continue;
    }
    const page = parseList(reply.body);
    const next = page.metadata?.continue ?? '';
    if (typeof next !== 'string' || (next && next === token)) throw garbled();
    yield { ...page, date: reply.date };
    if (!next) return;
    token = next;
    // A few large items must not leave all the others to be fetched one by one.
    if (reply.body.length * SHRINK < paging.mostBytes) limit = Math.min(limit * 2, paging.size);
  }
}

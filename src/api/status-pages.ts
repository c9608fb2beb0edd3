import { Fault } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Status } from './status-schema.ts';

// A page holds at least one bundle, and bundles may come and go between pages.
const MOST_PAGES = 2 * LIMITS.bundles.most;

/** A sidecar's whole status. `readPage` takes the value of `?continue=`, which is empty for the first page. */
export async function readStatusPages(readPage: (next: string) => Promise<Status>): Promise<Status> {
  const first = await readPage('');
  const pages = [first];
  for (let next = first.continue; next; next = pages.at(-1)?.continue) {
    if (pages.length >= MOST_PAGES || next === pages.at(-2)?.continue)
      throw new Fault('failed', 'the pages of its status do not end', 'StatusUnreadable');
    pages.push(await readPage(next));
  }
  if (pages.length === 1) return first;
  if (pages.some((page) => page.pod?.uid !== first.pod?.uid))
    throw new Fault('failed', 'another pod took over while it was being asked', 'WrongPodAnswered');
  const problems = pages.findLast((page) => page.problems?.length)?.problems ?? first.problems;
  return { ...first, problems, bundles: pages.flatMap(({ bundles }) => bundles), continue: undefined };
}

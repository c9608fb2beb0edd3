// What became of a reload, for a server whose master starts new workers once it has loaded its files.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Application } from '../../apps/known-servers.ts';
import type { ReloadOutcome } from './notifier.ts';
import { handles, isRunning, readProcessTable, receiptFor, sleepsUntil } from './proc.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';

/** A master with thousands of certificates takes many seconds, and must not be signalled again meanwhile. */
const LONGEST_RELOAD = 60_000;
export const WORKERS_DEADLINE = LONGEST_RELOAD + 10_000;
const PAUSE = 50;
/** An outcome counts once it has shown this many times in a row. A refusal undoes a change, so it gets more. */
const TIMES_SEEN = { confirmed: 2, refused: 10 };

const workersOf = (master: ProcessEntry, table: ProcessTable): ProcessEntry[] =>
  [...table.values()].filter(({ parent }) => parent === master.pid);

/**
 * nginx blocks its signal while it reloads, and HAProxy ignores its own. So a master that sleeps until the next signal
 * has finished. From HAProxy 3.1 on, it is the new worker that loads the files, and it sets its handlers only then.
 */
function outcomeNow(master: ProcessEntry, before: ProcessTable, row: Application): ReloadOutcome {
  if (!row.signal || !sleepsUntil(master.pid, row.signal)) return 'sent';
  const newWorkers = workersOf(master, readProcessTable(before)).filter(({ pid }) => !before.has(pid));
  if (newWorkers.length > 0) return newWorkers.every(({ pid }) => handles(pid, 'SIGHUP')) ? 'confirmed' : 'sent';
  // A server that exits on a refusal is only slow if it still runs.
  return row.onRefusal === 'exits' ? 'sent' : 'refused';
}

/** `before` is the process table from just before the master was signalled. */
export async function awaitNewWorkers(
  master: ProcessEntry,
  before: ProcessTable,
  row: Application,
  deadline: AbortSignal,
): Promise<ReloadOutcome> {
  // It runs as one process, or has yet to start its first workers, which then show nothing about this reload.
  if (workersOf(master, before).length === 0) return 'sent';
  let last: ReloadOutcome = 'sent';
  let timesSeen = 0;
  for (let waited = 0; waited < LONGEST_RELOAD && isRunning(receiptFor(master)); waited += PAUSE) {
    await sleep(PAUSE, undefined, { signal: deadline });
    const outcome = outcomeNow(master, before, row);
    timesSeen = outcome === last ? timesSeen + 1 : 1;
    last = outcome;
    if (outcome !== 'sent' && timesSeen >= TIMES_SEEN[outcome]) return outcome;
  }
  return 'sent';
}

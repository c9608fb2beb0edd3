// What became of a signal to a known server: its workers are new or old, or it reports a reload.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Application, ReloadReport } from '../../apps/known-servers.ts';
import type { ReloadOutcome } from './notifier.ts';
import { handles, isRunning, readProcessTable, receiptFor, sleepsUntil } from './proc.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';

/** A master with thousands of certificates takes many seconds, and must not be signalled again meanwhile. */
const LONGEST_RELOAD = 60_000;
export const RELOAD_DEADLINE = LONGEST_RELOAD + 10_000;
const PAUSE = 50;
const REPORT_PAUSE = 250;
const REPORT_DEADLINE = 1000;
const LONGEST_REPORT = 2 ** 20;
/** An outcome counts once it has shown this many times in a row. A refusal undoes a change, so it gets more. */
const TIMES_SEEN = { confirmed: 2, refused: 10 };

const workersOf = (master: ProcessEntry, table: ProcessTable): ProcessEntry[] =>
  [...table.values()].filter(({ parent }) => parent === master.pid);

/**
 * nginx blocks its signal while it reloads, and HAProxy ignores its own. So a master that sleeps until the next signal
 * has finished. From HAProxy 3.1 on, it is the new worker that loads the files, and it sets its handlers only then.
 */
function outcomeByWorkers(master: ProcessEntry, before: ProcessTable, row: Application): ReloadOutcome {
  if (!row.signal || !sleepsUntil(master.pid, row.signal)) return 'sent';
  const newWorkers = workersOf(master, readProcessTable(before)).filter(({ pid }) => !before.has(pid));
  if (newWorkers.length > 0) return newWorkers.every(({ pid }) => handles(pid, 'SIGHUP')) ? 'confirmed' : 'sent';
  // A server that exits on a refusal is only slow if it still runs.
  return row.onRefusal === 'exits' ? 'sent' : 'refused';
}

/** `before` is the process table from just before the master was signalled. */
async function awaitNewWorkers(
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
    const outcome = outcomeByWorkers(master, before, row);
    timesSeen = outcome === last ? timesSeen + 1 : 1;
    last = outcome;
    if (outcome !== 'sent' && timesSeen >= TIMES_SEEN[outcome]) return outcome;
  }
  return 'sent';
}

/** The time of the last reload, or nothing if the page is turned off or does not have one. */
async function readReport({ url, pattern }: ReloadReport): Promise<string | undefined> {
  const { readBody, send } = await import('../../lib/net/http.ts');
  try {
    const reply = await send(new URL(url), { agent: false, signal: AbortSignal.timeout(REPORT_DEADLINE) });
    return pattern.exec(String(await readBody(reply, LONGEST_REPORT)))?.[1];
  } catch {
    return undefined;
  }
}

/** A time that stays the same may mean a slow server, so it never counts as a refusal. */
async function awaitNewReport(report: ReloadReport, before: string, seconds: number): Promise<ReloadOutcome> {
  for (let waited = 0; waited < seconds * 1000; waited += REPORT_PAUSE) {
    await sleep(REPORT_PAUSE);
    if (((await readReport(report)) ?? before) !== before) return 'confirmed';
  }
  return 'sent';
}

/** Notes how the server is before the signal. Call the function that this gives once the signal has been sent. */
export async function watchReload(
  row: Application | undefined,
  master: ProcessEntry,
  table: ProcessTable,
  deadline: AbortSignal,
): Promise<() => Promise<ReloadOutcome>> {
  if (row?.confirmedBy === 'workers') return () => awaitNewWorkers(master, table, row, deadline);
  const report = row?.reloadReport;
  const before = report && (await readReport(report));
  if (report && before) return () => awaitNewReport(report, before, row.reloadSeconds);
  return () => Promise.resolve('sent');
}

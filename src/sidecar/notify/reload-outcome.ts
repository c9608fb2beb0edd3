// What became of a signal to a known server: its workers are new or old, or it shows a mark of its last reload.
import { setTimeout as sleep } from 'node:timers/promises';
import { rowOf, type Application } from '../../apps/known-servers.ts';
import type { BundleSettings } from '../../config/spec.ts';
import { serverAddressOf, type ReloadOutcome } from './notifier.ts';
import { handles, isRunning, readProcessTable, identityOf, sleepsUntil } from './proc.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';

/** A master with thousands of certificates takes many seconds, and must not be signalled again meanwhile. */
const LONGEST_RELOAD = 60_000;
export const RELOAD_DEADLINE = LONGEST_RELOAD + 10_000;
const PAUSE = 50;
const MARK_PAUSE = 250;
const MARK_DEADLINE = 2000;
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
  for (let waited = 0; waited < LONGEST_RELOAD && isRunning(identityOf(master)); waited += PAUSE) {
    await sleep(PAUSE, undefined, { signal: deadline });
    const outcome = outcomeByWorkers(master, before, row);
    timesSeen = outcome === last ? timesSeen + 1 : 1;
    last = outcome;
    if (outcome !== 'sent' && timesSeen >= TIMES_SEEN[outcome]) return outcome;
  }
  return 'sent';
}

/** Gives a value that the server changes with each reload that works, or nothing if it does not show one. */
type ReadMark = (signal: AbortSignal) => Promise<string | undefined>;

function markReaderOf({ confirmedBy, reloadReport }: Application, spec: BundleSettings): ReadMark | undefined {
  if (confirmedBy === 'ticket')
    return async (signal) => (await import('./session-ticket.ts')).ticketKeyName(serverAddressOf(spec), spec, signal);
  if (!reloadReport) return undefined;
  return async (signal) => {
    const { readBody, send } = await import('../../lib/net/http.ts');
    const reply = await send(new URL(reloadReport.url), { agent: false, signal });
    return reloadReport.pattern.exec(String(await readBody(reply, LONGEST_REPORT)))?.[1];
  };
}

/** The port may be turned off, which only means that nothing confirms the reload. */
const tryReading = (readMark: ReadMark): Promise<string | undefined> =>
  readMark(AbortSignal.timeout(MARK_DEADLINE)).catch(() => undefined);

/** A mark that stays the same may mean a slow server, so it never counts as a refusal. */
async function awaitNewMark(readMark: ReadMark, before: string, seconds: number): Promise<ReloadOutcome> {
  for (let waited = 0; waited < seconds * 1000; waited += MARK_PAUSE) {
    await sleep(MARK_PAUSE);
    if (((await tryReading(readMark)) ?? before) !== before) return 'confirmed';
  }
  return 'sent';
}

/** Notes how the server is before the signal. Call the function that this gives once the signal has been sent. */
export async function watchReload(
  spec: BundleSettings,
  master: ProcessEntry,
  table: ProcessTable,
  deadline: AbortSignal,
): Promise<() => Promise<ReloadOutcome>> {
  const nothingShows = (): Promise<ReloadOutcome> => Promise.resolve('sent');
  const row = rowOf(spec.app);
  // A row says nothing about what another signal does to its server.
  if (row?.signal !== spec.signal) return nothingShows;
  if (row.confirmedBy === 'workers') return () => awaitNewWorkers(master, table, row, deadline);
  const readMark = markReaderOf(row, spec);
  const before = readMark && (await tryReading(readMark));
  return readMark && before ? () => awaitNewMark(readMark, before, row.reloadSeconds) : nothingShows;
}

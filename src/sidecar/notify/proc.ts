// The process table, from /proc.
import { readFileSync, readdirSync } from 'node:fs';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  /** The kernel's name for it, cut at 15 bytes. */
  readonly comm: string;
  readonly argv: readonly string[];
  readonly startTicks: number;
}

export type ProcessTable = ReadonlyMap<number, ProcessEntry>;

export function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    // A process may end at any moment.
    return undefined;
  }
}

export function listProc(path: string): string[] {
  try {
    return readdirSync(`/proc/${path}`);
  } catch {
    return [];
  }
}

/** The process, unless it has ended. */
function readProcess(pid: number): ProcessEntry | undefined {
  const stat = readProc(`${pid}/stat`);
  if (!stat) return undefined;
  // The name may itself hold spaces and parentheses.
  const end = stat.lastIndexOf(')');
  const [state, parent, ...rest] = stat.slice(end + 2).split(' ');
  if (state === 'Z' || state === 'X') return undefined;
  const comm = stat.slice(stat.indexOf('(') + 1, end);
  const argv = readProc(`${pid}/cmdline`)?.split('\0') ?? [];
  return { pid, parent: Number(parent), comm, argv, startTicks: Number(rest[17]) };
}

/** The processes in `known` are not read again. */
export function readProcessTable(known?: ProcessTable): ProcessTable {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  const entries = pids.flatMap((pid) => known?.get(pid) ?? readProcess(pid) ?? []);
  return new Map(entries.map((entry) => [entry.pid, entry]));
}

/** Now, in the 10 ms ticks of process start times. Turning those into wall time would be half a second out. */
export function ticksSinceBoot(): number {
  const uptime = readProc('uptime');
  return uptime ? Math.round(parseFloat(uptime) * 100) : 0;
}

/** An ID alone may be used again. */
export const receiptFor = ({ pid, startTicks }: ProcessEntry): string => `${pid}@${startTicks}`;

export function isRunning(receipt: string): boolean {
  const entry = readProcess(parseInt(receipt));
  return entry !== undefined && receiptFor(entry) === receipt;
}

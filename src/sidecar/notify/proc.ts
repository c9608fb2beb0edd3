// What /proc shows of the pod's processes: who they are, when they started, and what a signal would do to them.
import { readFileSync, readdirSync } from 'node:fs';
import { constants } from 'node:os';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  /** The kernel's name for it, cut at 15 bytes. */
  readonly comm: string;
  readonly argv: readonly string[];
  readonly startTicks: number;
}

export type ProcessTable = ReadonlyMap<number, ProcessEntry>;

/** A file under /proc, or nothing, since a process may end at any moment. */
export function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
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

/** Names one process for good. It has the start time too, since the kernel uses an ID again. A signal's receipt begins with it. */
export const identityOf = ({ pid, startTicks }: ProcessEntry): string => `${pid}@${startTicks}`;

export function startTicksIn(identity: string): number | undefined {
  const ticks = /^\d+@(\d+)/.exec(identity)?.[1];
  return ticks === undefined ? undefined : Number(ticks);
}

export function isRunning(identity: string): boolean {
  const entry = readProcess(parseInt(identity));
  return entry !== undefined && entry.startTicks === startTicksIn(identity);
}

/** Whether a mask in the text of a file of /proc holds the signal. A mask that is not there holds none. */
function inMask(text: string | undefined, mask: string, signal: NodeJS.Signals): boolean {
  const bits = new RegExp(`^${mask}:\\s*([\\da-f]+)$`, 'm').exec(text ?? '')?.[1] ?? '0';
  return ((BigInt(`0x${bits}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

/** While a thread is in sigwait, the signals that it waits for show as unblocked in that thread alone. */
function waitsFor(pid: number, signal: NodeJS.Signals): boolean {
  const threads = listProc(`${pid}/task`).map((id) => `${pid}/task/${id}`);
  const unblocked = threads.filter((thread) => !inMask(readProc(`${thread}/status`), 'SigBlk', signal));
  if (unblocked.length > 0)
    return unblocked.every((thread) => /sig(timed)?wait/.test(readProc(`${thread}/wchan`) ?? ''));
  const descriptors = listProc(`${pid}/fdinfo`).map((descriptor) => `${pid}/fdinfo/${descriptor}`);
  return descriptors.some((descriptor) => inMask(readProc(descriptor), 'sigmask', signal));
}

/** Whether the process takes the signal by a handler, by sigwait or by a signalfd. */
export function handles(pid: number, signal: NodeJS.Signals): boolean {
  return inMask(readProc(`${pid}/status`), 'SigCgt', signal) || waitsFor(pid, signal);
}

/** The signal was sent, and the process has not taken it: it is stopped, or blocks the signal. */
export const isUndelivered = (pid: number, signal: NodeJS.Signals): boolean =>
  inMask(readProc(`${pid}/status`), 'ShdPnd', signal);

/** Whether the process is asleep, and would handle the signal at once. */
export function sleepsUntil(pid: number, signal: NodeJS.Signals): boolean {
  const status = readProc(`${pid}/status`);
  const isHeldBack = inMask(status, 'SigBlk', signal) || inMask(status, 'ShdPnd', signal);
  return /^State:\s*S/m.test(status ?? '') && inMask(status, 'SigCgt', signal) && !isHeldBack;
}

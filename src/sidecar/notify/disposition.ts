// What a signal would do to a process, as far as /proc shows it.
import { constants } from 'node:os';
import { listProc, readProc } from './proc.ts';

/** Whether a mask in a file of /proc holds the signal. A mask that is not there holds none. */
function inMask(path: string, mask: string, signal: NodeJS.Signals): boolean {
  const bits = new RegExp(`^${mask}:\\s*([\\da-f]+)$`, 'm').exec(readProc(path) ?? '')?.[1] ?? '0';
  return ((BigInt(`0x${bits}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

/** While a thread is in sigwait, the signals that it waits for show as unblocked in that thread alone. */
function waitsFor(pid: number, signal: NodeJS.Signals): boolean {
  const threads = listProc(`${pid}/task`).map((id) => `${pid}/task/${id}`);
  const unblocked = threads.filter((thread) => !inMask(`${thread}/status`, 'SigBlk', signal));
  if (unblocked.length > 0)
    return unblocked.every((thread) => /sig(timed)?wait/.test(readProc(`${thread}/wchan`) ?? ''));
  return listProc(`${pid}/fdinfo`).some((descriptor) => inMask(`${pid}/fdinfo/${descriptor}`, 'sigmask', signal));
}

/** By a handler, by sigwait or by a signalfd. */
export function handles(pid: number, signal: NodeJS.Signals): boolean {
  return inMask(`${pid}/status`, 'SigCgt', signal) || waitsFor(pid, signal);
}

/** It was sent, and the process has not taken it: it is stopped, or blocks the signal. */
export const isUndelivered = (pid: number, signal: NodeJS.Signals): boolean =>
  inMask(`${pid}/status`, 'ShdPnd', signal);

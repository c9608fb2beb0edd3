import { setTimeout as sleep } from 'node:timers/promises';
import { RESTART_SIGNALS } from '../../config/variables.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import { handles, isUndelivered } from './disposition.ts';
import { findTarget, type SignalTarget } from './find.ts';
import { UNNEEDED, type Change, type Delivery, type Notifier } from './notifier.ts';
import { isRunning, readProcessTable, receiptFor, type ProcessEntry, type ProcessTable } from './proc.ts';
import { watchRestart } from './restart-watch.ts';
import { containerStartTicks } from './target.ts';

// On a busy machine, a healthy process may wait this long for a processor.
const TIME_TO_TAKE = 3000;
const PAUSE = 20;

function kill({ pid }: ProcessEntry, signal: NodeJS.Signals | 0): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) === 'ESRCH') throw new Fault('waiting', `the process ${pid} has just ended`, 'ProcessGone');
    throw new Fault(
      'failed',
      `user ${process.getuid?.()} may not signal the process ${pid} (${explain(error)}). Give certferry the application's runAsUser`,
      'SignalForbidden',
    );
  }
}

export function signalNotifier(target: SignalTarget, signal: NodeJS.Signals, unchecked: boolean): Notifier {
  const restarts = RESTART_SIGNALS.includes(signal);
  const label = `${signal} to ${'name' in target ? target.name : `the process in ${target.pidFile}`}`;
  let wasSeen = false;

  function find(table: ProcessTable): ProcessEntry {
    try {
      const entry = findTarget(target, table);
      wasSeen = true;
      return entry;
    } catch (error) {
      if (!wasSeen || !(error instanceof Fault) || error.reason !== 'ProcessNotFound') throw error;
      throw new Fault('waiting', `the application has ended: ${error.message.split('. ')[0]}`, 'ProcessGone');
    }
  }

  function lookFor(table: ProcessTable): ProcessEntry | undefined {
    try {
      return find(table);
    } catch (error) {
      if (error instanceof Fault) return undefined;
      throw error;
    }
  }

  function checkReady(entry: ProcessEntry): void {
    kill(entry, 0);
    // Unhandled, a reload signal would end the process.
    if (restarts || unchecked || handles(entry.pid, signal)) return;
    throw new Fault(
      'waiting',
      `the process ${entry.pid} has no handler for ${signal} yet. If it never gets one, choose another SIGNAL; if /proc cannot show it, set SIGNAL_UNCHECKED=true`,
      'NoSignalHandler',
    );
  }

  function deliver({ first, swapTicks }: Change): Delivery {
    const table = readProcessTable();
    const entry = find(table);
    // On a tie the order is unknown, so the signal is sent.
    if ((first ?? restarts) && containerStartTicks(entry, table, process.pid) > swapTicks) return UNNEEDED;
    checkReady(entry);
    kill(entry, signal);
    return { sent: true, receipt: receiptFor(entry) };
  }

  async function confirm(receipt: string): Promise<void> {
    const entry = find(readProcessTable());
    if (restarts && isRunning(receipt))
      throw new Fault(
        'waiting',
        `the process ${parseInt(receipt)} got the signal, and has not been replaced`,
        'RestartPending',
      );
    checkReady(entry);
    for (let waited = 0; waited < TIME_TO_TAKE && isUndelivered(entry.pid, signal); waited += PAUSE) await sleep(PAUSE);
    if (isUndelivered(entry.pid, signal))
      throw new Fault('waiting', `the process ${entry.pid} is stopped, or blocks the signal`, 'SignalNotHandled');
  }

  function warningFor({ comm }: ProcessEntry): string | undefined {
    if (comm === 'java' && signal === 'SIGHUP')
      return 'a JVM exits on SIGHUP unless the application handles it. Prefer a hook or ROLLOUT';
    if (comm === 'node' && signal === 'SIGUSR1')
      return 'Node opens its debugger on SIGUSR1 unless the application handles it. Prefer SIGHUP or SIGUSR2';
    return undefined;
  }

  function check(): Finding[] {
    const entry = find(readProcessTable());
    checkReady(entry);
    const warning = warningFor(entry);
    const detail = warning ?? `${label} would reach the process ${entry.pid}`;
    return [{ result: warning ? 'warn' : 'ok', check: 'signal', detail }];
  }

  return {
    kind: 'signal',
    key: unchecked ? `${label}, unchecked` : label,
    target: label,
    repeatable: !restarts,
    deliver: (change) => Promise.resolve(change).then(deliver),
    confirm,
    hasEnded: (receipt) => !isRunning(receipt),
    isRunning: () => lookFor(readProcessTable()) !== undefined,
    watchRestart: (receipt, swapTicks) => watchRestart(lookFor, receipt, swapTicks),
    check: () => Promise.resolve().then(check),
  };
}

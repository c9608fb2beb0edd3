// PROCESS and PID_FILE: sends a signal, once the process can take it.
import { setTimeout as sleep } from 'node:timers/promises';
import { rowOf } from '../../apps/known-servers.ts';
import type { BundleSettings } from '../../config/spec.ts';
import { RESTART_SIGNALS } from '../../config/variables.ts';
import type { Finding } from '../../lib/data.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import { HandshakeFault } from '../../lib/net/tls-question.ts';
import {
  UNNEEDED,
  deliveryWith,
  serverAddressOf,
  throwIfRefused,
  type Change,
  type Delivery,
  type Notifier,
} from './notifier.ts';
import {
  handles,
  isRunning,
  isUndelivered,
  readProcessTable,
  identityOf,
  type ProcessEntry,
  type ProcessTable,
} from './proc.ts';
import { RELOAD_DEADLINE, watchReload } from './reload-outcome.ts';
import { watchRestart } from './restart-watch.ts';
import { containerStartTicks, findTarget, type SignalTarget } from './target.ts';

/** On a busy machine, a healthy process may wait this long for a processor. */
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

function warningFor({ comm }: ProcessEntry, signal: NodeJS.Signals): string | undefined {
  if (comm === 'java' && signal === 'SIGHUP')
    return 'a JVM exits on SIGHUP unless the application handles it. Prefer a hook or ROLLOUT';
  if (comm === 'node' && signal === 'SIGUSR1')
    return 'Node opens its debugger on SIGUSR1 unless the application handles it. Prefer SIGHUP or SIGUSR2';
  return undefined;
}

/** /proc cannot show this for a Go program, which catches every signal. */
async function wouldEndKnownServer(spec: BundleSettings, deadline: AbortSignal): Promise<boolean> {
  const row = rowOf(spec.app);
  if (!row?.signalNeedsTls || row.signal !== spec.signal) return false;
  const { probeTls } = await import('../../lib/net/tls-handshake.ts');
  try {
    await probeTls(serverAddressOf(spec), { protocol: 'tls' }, deadline);
    return false;
  } catch (error) {
    return error instanceof HandshakeFault && error.reaction === 'plain';
  }
}

export function signalNotifier(target: SignalTarget, spec: BundleSettings): Notifier {
  const { signal, signalUnchecked: unchecked } = spec;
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

  function findIfRunning(table: ProcessTable): ProcessEntry | undefined {
    try {
      return find(table);
    } catch (error) {
      if (error instanceof Fault) return undefined;
      throw error;
    }
  }

  function requireHandler(entry: ProcessEntry): void {
    kill(entry, 0);
    // Unhandled, a reload signal would end the process.
    if (restarts || unchecked || handles(entry.pid, signal)) return;
    throw new Fault(
      'waiting',
      `the process ${entry.pid} has no handler for ${signal} yet. If it never gets one, choose another SIGNAL; if /proc cannot show it, set SIGNAL_UNCHECKED=true`,
      'NoSignalHandler',
    );
  }

  async function deliver({ swapTicks }: Change, deadline: AbortSignal): Promise<Delivery> {
    const table = readProcessTable();
    const entry = find(table);
    // A container that started after the swap has the files. On a tie the order is unknown, so the signal is sent.
    if (containerStartTicks(entry, table, process.pid) > swapTicks) return UNNEEDED;
    requireHandler(entry);
    if (await wouldEndKnownServer(spec, deadline)) return UNNEEDED;
    const awaitOutcome = await watchReload(spec, entry, table, deadline);
    kill(entry, signal);
    return deliveryWith(await awaitOutcome(), identityOf(entry));
  }

  async function confirm(receipt: string): Promise<void> {
    const entry = find(readProcessTable());
    if (isRunning(receipt)) throwIfRefused(receipt, 'it kept its old workers');
    if (restarts && isRunning(receipt))
      throw new Fault(
        'waiting',
        `the process ${parseInt(receipt)} got the signal, and has not been replaced`,
        'RestartPending',
      );
    requireHandler(entry);
    for (let waited = 0; waited < TIME_TO_TAKE && isUndelivered(entry.pid, signal); waited += PAUSE) await sleep(PAUSE);
    if (isUndelivered(entry.pid, signal))
      throw new Fault('waiting', `the process ${entry.pid} is stopped, or blocks the signal`, 'SignalNotHandled');
  }

  function check(): Finding[] {
    const entry = find(readProcessTable());
    requireHandler(entry);
    const warning = warningFor(entry, signal);
    const detail = warning ?? `${label} would reach the process ${entry.pid}`;
    return [{ result: warning ? 'warn' : 'ok', check: 'signal', detail }];
  }

  return {
    kind: 'signal',
    key: unchecked ? `${label}, unchecked` : label,
    target: label,
    repeatable: !restarts,
    ...(spec.app !== undefined && { deadline: RELOAD_DEADLINE }),
    deliver,
    confirm,
    hasEnded: (receipt) => !isRunning(receipt),
    isRunning: () => findIfRunning(readProcessTable()) !== undefined,
    watchRestart: (receipt, swapTicks) => watchRestart(findIfRunning, receipt, swapTicks),
    check: () => Promise.resolve().then(check),
  };
}

import { readFileSync } from 'node:fs';
import type { Finding } from '../core/data.ts';
import { Fault, codeOf, explain, isFault } from '../core/errors.ts';
import type { Change, Notifier, Outcome } from './notifier.ts';
import { hasHandler, readProcessTable, type ProcessEntry, type ProcessTable } from './proc.ts';
import { containerStartTicks, findByName, isCertferry } from './target.ts';

type Target = { readonly name: string } | { readonly pidFile: string };

const RESTART_SIGNALS: readonly NodeJS.Signals[] = ['SIGTERM', 'SIGINT', 'SIGQUIT'];

function findByPidFile(file: string, table: ProcessTable): ProcessEntry {
  let text: string;
  try {
    text = readFileSync(file, 'utf8').trim();
  } catch (error) {
    const code = codeOf(error) === 'ENOENT' ? 'not-running' : 'failed';
    throw new Fault(code, `cannot read ${file} (${explain(error)}). It must be on a volume that both containers mount`);
  }
  // PostgreSQL's file has more lines after the ID.
  const pid = /^(\d{1,9})[^\S\n]*(\n|$)/.exec(text)?.[1];
  if (!pid) throw new Fault(text ? 'failed' : 'not-running', `${file} does not hold a process ID`);
  const entry = table.get(Number(pid));
  if (!entry || isCertferry(entry, table, process.pid))
    throw new Fault('not-running', `the process ${pid} in ${file} is not running`);
  return entry;
}

function find(target: Target, table: ProcessTable): ProcessEntry {
  const first = table.get(1);
  // In a shared namespace, process 1 is the pod's pause container.
  if (first && isCertferry(first, table, process.pid)) {
    throw new Fault(
      'failed',
      "this container cannot see the application's processes. Set shareProcessNamespace: true in the pod",
    );
  }
  return 'name' in target ? findByName(target.name, table, process.pid) : findByPidFile(target.pidFile, table);
}

function kill({ pid }: ProcessEntry, signal: NodeJS.Signals | 0): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) === 'ESRCH') throw new Fault('not-running', `the process ${pid} has just ended`);
    throw new Fault(
      'failed',
      `user ${process.getuid?.()} may not signal the process ${pid} (${explain(error)}). Give certferry the application's runAsUser`,
    );
  }
}

export function signalNotifier(target: Target, signal: NodeJS.Signals): Notifier {
  const restarts = RESTART_SIGNALS.includes(signal);
  const label = `${signal} to ${'name' in target ? target.name : `the process in ${target.pidFile}`}`;

  function checkReady(entry: ProcessEntry): void {
    kill(entry, 0);
    // Without a handler, a reload signal would kill the process.
    if (!restarts && !hasHandler(entry.pid, signal)) {
      throw new Fault(
        'not-running',
        `the process ${entry.pid} has no handler for ${signal} yet. If it never gets one, choose another SIGNAL`,
      );
    }
  }

  function deliver({ first, swapTicks }: Change): Outcome {
    const table = readProcessTable();
    let entry: ProcessEntry;
    try {
      entry = find(target, table);
    } catch (error) {
      if (first && isFault(error, 'not-running')) return 'unneeded';
      throw error;
    }
    // On a tie the order is unknown, so the signal is sent.
    if ((first || restarts) && containerStartTicks(entry, table, process.pid) > swapTicks) return 'unneeded';
    checkReady(entry);
    kill(entry, signal);
    return 'delivered';
  }

  function check(): Finding {
    try {
      const entry = find(target, readProcessTable());
      checkReady(entry);
      if (entry.comm === 'java' && signal === 'SIGHUP') {
        return {
          result: 'warn',
          check: 'signal',
          detail: 'a JVM exits on SIGHUP unless the application handles it. Prefer a hook or ROLLOUT',
        };
      }
      return { result: 'ok', check: 'signal', detail: `${label} would reach the process ${entry.pid}` };
    } catch (error) {
      return { result: 'fail', check: 'signal', detail: explain(error) };
    }
  }

  return {
    kind: 'signal',
    key: label,
    target: label,
    repeatable: !restarts,
    deliver: (change) => Promise.resolve(change).then(deliver),
    check: () => Promise.resolve([check()]),
  };
}

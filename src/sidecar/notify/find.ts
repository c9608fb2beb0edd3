import { readFileSync } from 'node:fs';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';
import { findByName, isCertferry } from './target.ts';

/** The process that a signal is for. */
export type SignalTarget = { readonly name: string } | { readonly pidFile: string };

const notFound = (message: string): Fault => new Fault('waiting', message, 'ProcessNotFound');

function findByPidFile(file: string, table: ProcessTable): ProcessEntry {
  let text: string;
  try {
    text = readFileSync(file, 'utf8').trim();
  } catch (error) {
    const message = `cannot read ${file} (${explain(error)}). It must be on a volume that both containers mount`;
    throw codeOf(error) === 'ENOENT' ? notFound(message) : new Fault('failed', message);
  }
  // PostgreSQL's file has more lines after the ID.
  const pid = /^(\d{1,9})[^\S\n]*(\n|$)/.exec(text)?.[1];
  if (!pid) throw text ? new Fault('failed', `${file} does not hold a process ID`) : notFound(`${file} is empty`);
  const entry = table.get(Number(pid));
  if (!entry || isCertferry(entry, table, process.pid)) throw notFound(`the process ${pid} in ${file} is not running`);
  return entry;
}

export function findTarget(target: SignalTarget, table: ProcessTable): ProcessEntry {
  const first = table.get(1);
  // In a shared namespace, process 1 is the pod's pause container.
  if (first && isCertferry(first, table, process.pid)) {
    throw new Fault(
      'failed',
      "this container cannot see the application's processes. Set shareProcessNamespace: true in the pod",
      'ProcessNamespaceNotShared',
    );
  }
  return 'name' in target ? findByName(target.name, table, process.pid) : findByPidFile(target.pidFile, table);
}

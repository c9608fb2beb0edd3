// Which process a signal is for. These are functions of the process table.
import { basename } from 'node:path';
import { Fault, quote } from '../../lib/errors.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';

export const OWN_TITLE = 'certferry';
const COMM_LENGTH = 15;

function ancestorsOf(entry: ProcessEntry | undefined, table: ProcessTable): ProcessEntry[] {
  const ancestors: ProcessEntry[] = [];
  for (
    let parent = table.get(entry?.parent ?? 0);
    parent && !ancestors.includes(parent);
    parent = table.get(parent.parent)
  ) {
    ancestors.push(parent);
  }
  return ancestors;
}

function isNamed({ comm, argv }: ProcessEntry, name: string): boolean {
  if (comm === name || argv[0] === name || basename(argv[0] ?? '') === name) return true;
  return (
    comm.length === COMM_LENGTH &&
    name.startsWith(comm) &&
    argv.some((word) => basename(word).split(/[\s:]/)[0] === name)
  );
}

/** This process, another certferry such as one under `kubectl exec`, or a hook that one of them started. */
export function isCertferry(entry: ProcessEntry, table: ProcessTable, ownPid: number): boolean {
  return [entry, ...ancestorsOf(entry, table)].some(
    ({ pid, comm, argv }) =>
      pid === ownPid ||
      comm === OWN_TITLE ||
      (/^node/.test(basename(argv[0] ?? '')) && argv.slice(1, 4).some((word) => /(^|\/)certferry(\.js)?$/.test(word))),
  );
}

/** The topmost process of that name. Its workers, which often share the name, are left to it. */
export function findByName(name: string, table: ProcessTable, ownPid: number): ProcessEntry {
  const names = name.split('|').map((one) => one.trim());
  const matches = [...table.values()].filter(
    (entry) => names.some((one) => one && isNamed(entry, one)) && !isCertferry(entry, table, ownPid),
  );
  const topmost = matches.filter((entry) => !ancestorsOf(entry, table).some((ancestor) => matches.includes(ancestor)));
  if (topmost.length > 1) {
    const pids = topmost.map(({ pid }) => pid).join(', ');
    throw new Fault(
      'failed',
      `several unrelated processes are named ${quote(name)} (${pids}). Use PID_FILE`,
      'ProcessAmbiguous',
    );
  }
  if (!topmost[0])
    throw new Fault(
      'waiting',
      `no process is named ${quote(name)}. If the application is up, check its name`,
      'ProcessNotFound',
    );
  return topmost[0];
}

/** The first process of the container that a process is in. */
export function containerProcess(entry: ProcessEntry, table: ProcessTable, ownPid: number): ProcessEntry {
  const root = ancestorsOf(entry, table).at(-1);
  const isEntrypoint = root && root.pid !== 1 && !ancestorsOf(table.get(ownPid), table).includes(root);
  return isEntrypoint ? root : entry;
}

/** An entrypoint may have read the files before it started the process. */
export const containerStartTicks = (entry: ProcessEntry, table: ProcessTable, ownPid: number): number =>
  containerProcess(entry, table, ownPid).startTicks;

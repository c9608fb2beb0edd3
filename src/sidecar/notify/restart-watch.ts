// Follows an application through a restart. One that refuses its files may live for only a moment.
import type { RestartPhase } from './notifier.ts';
import { isRunning, readProc, readProcessTable, receiptFor } from './proc.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';
import { containerProcess } from './target.ts';

/** The first process of a container has no parent in the pod, and unlike one of `exec`, no older one in its cgroup. */
function startsContainer(entry: ProcessEntry, table: ProcessTable): boolean {
  // The runtime's own helper has not joined its cgroup yet.
  if (entry.parent !== 0 || entry.comm.startsWith('runc:')) return false;
  const cgroup = readProc(`${entry.pid}/cgroup`);
  const isOlderBeside = (other: ProcessEntry): boolean =>
    other !== entry &&
    other.startTicks <= entry.startTicks &&
    other.parent !== entry.pid &&
    readProc(`${other.pid}/cgroup`) === cgroup;
  return Boolean(cgroup) && ![...table.values()].some(isOlderBeside);
}

/** Gives a function to poll. `signalled` is the receipt of the process that was told to end. */
export function watchRestart(
  find: (table: ProcessTable) => ProcessEntry | undefined,
  signalled: string,
  swapTicks: number,
): () => RestartPhase {
  let older: ProcessTable | undefined;
  let containers: string[] = [];
  let successor: string | undefined;
  const isNew = ({ startTicks }: ProcessEntry): boolean => startTicks >= swapTicks;

  return () => {
    if (successor) return isRunning(successor) ? 'running' : 'ended';
    if (isRunning(signalled)) return 'stopping';
    // Only the new processes are read again, since this runs many times a second.
    const table = readProcessTable(older);
    older = new Map([...table].filter(([, entry]) => !isNew(entry)));
    const found = find(table);
    // A worker may outlive the process that was signalled.
    if (found && isNew(found)) {
      // An entrypoint may run the program briefly before it starts it for good.
      const first = containerProcess(found, table, process.pid);
      successor = receiptFor(isNew(first) ? first : found);
      return 'running';
    }
    if (!containers.every(isRunning)) return 'ended';
    containers = [...table.values()].filter((entry) => isNew(entry) && startsContainer(entry, table)).map(receiptFor);
    return 'absent';
  };
}

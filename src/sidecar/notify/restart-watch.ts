// Follows an application through a restart. One that refuses its files may live for only a moment.
import type { RestartPhase } from './notifier.ts';
import { isRunning, readProc, readProcessTable, identityOf } from './proc.ts';
import type { ProcessEntry, ProcessTable } from './proc.ts';
import { containerProcess } from './target.ts';

/** The ID of a process's root mount, which only those of one container share. Any user may read it. */
const rootMountOf = ({ pid }: ProcessEntry): string | undefined => readProc(`${pid}/mountinfo`)?.split(' ', 1)[0];

/**
 * The first process of a container has no parent in the pod, and unlike one of `exec`, no older one on its root mount.
 * It exists while the runtime still sets the container up, and so is seen even if the program ends at once.
 */
function startsContainer(entry: ProcessEntry, table: ProcessTable): boolean {
  if (entry.parent !== 0) return false;
  const root = rootMountOf(entry);
  const isOlderBeside = (other: ProcessEntry): boolean =>
    other !== entry &&
    other.startTicks <= entry.startTicks &&
    other.parent !== entry.pid &&
    rootMountOf(other) === root;
  return Boolean(root) && ![...table.values()].some(isOlderBeside);
}

/** Gives a function to poll. `signalled` is the receipt of the process that was told to end. */
export function watchRestart(
  find: (table: ProcessTable) => ProcessEntry | undefined,
  signalled: string,
  swapTicks: number,
): () => RestartPhase {
  let older: ProcessTable | undefined;
  const containers = new Set<string>();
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
      successor = identityOf(isNew(first) ? first : found);
      return 'running';
    }
    if (![...containers].every(isRunning)) return 'ended';
    for (const entry of table.values())
      if (isNew(entry) && startsContainer(entry, table)) containers.add(identityOf(entry));
    return 'absent';
  };
}

// Which process a signal is for.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { Fault, codeOf, explain, quote } from '../../lib/errors.ts';
import { ticksSinceBoot, type ProcessEntry, type ProcessTable } from './proc.ts';

export const OWN_TITLE = 'certferry';
const COMM_LENGTH = 15;
/** Ten seconds. A probe such as `vault status` has the server's name, and ends sooner than this. */
const PROBE_TICKS = 1000;

/** The process that a signal is for. */
export type SignalTarget = { readonly name: string } | { readonly pidFile: string };

const notFound = (message: string): Fault => new Fault('waiting', message, 'ProcessNotFound');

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
  // OpenResty's program has a name of its own, and still calls itself "nginx: master process".
  if (argv[0]?.startsWith(`${name}: `)) return true;
  return (
    comm.length === COMM_LENGTH &&
    name.startsWith(comm) &&
    argv.some((word) => basename(word).split(/[\s:]/)[0] === name)
  );
}

/** A certferry that has yet to set its title shows as Node, with the script among its first arguments. */
function isStartingCertferry({ argv }: ProcessEntry): boolean {
  return /^node/.test(basename(argv[0] ?? '')) && argv.slice(1, 4).some((word) => /(^|\/)certferry(\.js)?$/.test(word));
}

/** This process, another certferry such as one under `kubectl exec`, or a hook that one of them started. */
function isCertferry(entry: ProcessEntry, table: ProcessTable, ownPid: number): boolean {
  return [entry, ...ancestorsOf(entry, table)].some(
    (one) => one.pid === ownPid || one.comm === OWN_TITLE || isStartingCertferry(one),
  );
}

/** The topmost process of that name. Its workers, which often share the name, are left to it. */
export function findByName(name: string, table: ProcessTable, ownPid: number, nowTicks = Infinity): ProcessEntry {
  const names = name.split('|').map((one) => one.trim());
  const matches = [...table.values()].filter(
    (entry) => names.some((one) => one && isNamed(entry, one)) && !isCertferry(entry, table, ownPid),
  );
  const unrelated = matches.filter(
    (entry) => !ancestorsOf(entry, table).some((ancestor) => matches.includes(ancestor)),
  );
  const lasting = unrelated.filter(({ startTicks }) => startTicks < nowTicks - PROBE_TICKS);
  const topmost = lasting.length > 0 ? lasting : unrelated;
  if (topmost.length > 1) {
    const pids = topmost.map(({ pid }) => pid).join(', ');
    throw new Fault(
      'failed',
      `several unrelated processes are named ${quote(name)} (${pids}). Use PID_FILE`,
      'ProcessAmbiguous',
    );
  }
  if (!topmost[0]) throw notFound(`no process is named ${quote(name)}. If the application is up, check its name`);
  return topmost[0];
}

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
  return 'name' in target
    ? findByName(target.name, table, process.pid, ticksSinceBoot())
    : findByPidFile(target.pidFile, table);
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

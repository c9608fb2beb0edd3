import { wrongAt } from '../src/config/given.ts';
import { duration } from '../src/config/kinds.ts';
import { systemClock } from '../src/core/clock.ts';
import { Fault } from '../src/core/errors.ts';
import { questionFrom, type FleetFlags } from '../src/fleet/question.ts';
import { Surveyor, type PodReport } from '../src/fleet/survey.ts';
import { allTaken, waitForFleet } from '../src/fleet/wait.ts';
import { connect, type Connection } from '../src/kube/connection.ts';
import { expiryCell, printable, renderTable, wantsColour, type Cell } from '../src/observe/table.ts';
import type { Flags } from './start.ts';

function rowOf({ pod, taken, reason, bundles }: PodReport): Cell[] {
  const leaves = bundles.flatMap(({ certificates }) => certificates.filter(({ kind }) => kind === 'leaf'));
  const [soonest] = leaves.toSorted((a, b) => a.notAfter.localeCompare(b.notAfter));
  return [
    pod,
    taken ? { text: 'taken', colour: 'green' } : { text: 'behind', colour: 'red' },
    [...new Set(bundles.map(({ stage }) => stage))].join(','),
    soonest?.serial ?? '',
    soonest ? expiryCell(soonest.notAfter, Date.now()) : '',
    reason ?? bundles.find(({ error }) => error)?.error ?? '',
  ];
}

/** On a terminal, one line that is redrawn; elsewhere, a line for each change. */
function progressPrinter(): (line: string) => void {
  let last = '';
  return (line) => {
    const { stderr } = process;
    if (stderr.isTTY) stderr.write(`\r\x1b[K${printable(line).slice(0, (stderr.columns || 80) - 1)}`);
    else if (line && line !== last) stderr.write(`${printable(line)}\n`);
    last = line;
  };
}

function parseTimeout(text: string): number {
  try {
    return duration().parse(text.trim() || '?');
  } catch (error) {
    throw wrongAt('--timeout', error);
  }
}

export async function main(given: Flags): Promise<number> {
  const flags = given as unknown as FleetFlags;
  const timeout = parseTimeout(flags.timeout);
  const reconnect = (): Promise<Connection> => connect(process.env, flags.context);
  const connection = await reconnect();
  const question = await questionFrom(flags, flags.namespace ?? connection.namespace);
  const onProgress = progressPrinter();
  const vigil = {
    surveyor: new Surveyor(question, systemClock),
    connection,
    reconnect,
    timeout: flags.wait ? timeout : 0,
    onProgress,
  };
  const pods = await waitForFleet(vigil, systemClock).finally(() => onProgress(''));

  if (flags.json) process.stdout.write(`${JSON.stringify({ taken: allTaken(pods), pods }, null, 2)}\n`);
  if (pods.length === 0) throw new Fault('failed', `no pod in ${question.namespace} matches ${question.selector}`);
  const headings = ['POD', 'STATE', 'STAGE', 'LEAF', 'EXPIRES', 'DETAIL'];
  if (!flags.json) process.stdout.write(renderTable(headings, pods.map(rowOf), wantsColour(process.stdout)));
  if (allTaken(pods) || !(flags.wait ?? question.isSpecific)) return 0;
  const behind = pods.filter(({ taken }) => !taken).map(({ pod }) => pod);
  throw new Fault('failed', `${behind.length} of ${pods.length} pods are behind: ${behind.join(', ')}`);
}

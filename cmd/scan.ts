import { wrongAt } from '../src/config/given.ts';
import { parseDuration, scopeFrom, type FleetFlags } from '../src/fleet/fleet-query.ts';
import { jsonReport, textReport } from '../src/fleet/scan/print-scan.ts';
import { scan } from '../src/fleet/scan/scan.ts';
import { systemClock as clock } from '../src/lib/clock.ts';
import { printable, wantsColour } from '../src/lib/text-table.ts';
import { progressPrinter } from './fleet/text-report.ts';
import type { Flags } from './start.ts';

export async function main(given: Flags): Promise<number> {
  const flags = given as unknown as FleetFlags;
  if (flags.selector?.trim() === '') throw wrongAt('--selector', 'it is empty; write one such as app=web');
  const expiring = flags.expiring === undefined ? undefined : parseDuration('--expiring', flags.expiring);
  const query = { ...scopeFrom(flags), selector: flags.selector, expiring };
  const showProgress = process.stderr.isTTY ? progressPrinter(process.stderr) : () => undefined;
  const report = await scan(query, { clock, environment: process.env, showProgress });

  for (const { cluster, namespace, message } of report.problems)
    process.stderr.write(`certferry: ${printable(`${cluster}${namespace ? `, ${namespace}` : ''}: ${message}`)}\n`);
  const options = { now: clock.now(), colour: wantsColour(process.stdout), showsCluster: query.contexts.length > 1 };
  // A reader such as `head` may leave early, which must not change the exit code.
  process.stdout.on('error', () => undefined).write(flags.json ? jsonReport(report) : textReport(report, options));
  const failing = flags.strict ? ['stale', 'expiring', 'unknown'] : ['stale', 'expiring'];
  return report.problems.length > 0 || report.workloads.some(({ state }) => failing.includes(state)) ? 1 : 0;
}

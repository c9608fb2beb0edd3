import { once } from 'node:events';
import { askFleet } from '../src/fleet/ask-fleet.ts';
import { queryFrom, type FleetFlags, type FleetQuery } from '../src/fleet/fleet-query.ts';
import {
  certificatesInUse,
  describeScopeFinding,
  podNames,
  unheardPods,
  type CertificateUse,
  type FleetReport,
} from '../src/fleet/fleet-report.ts';
import { systemClock as clock } from '../src/lib/clock.ts';
import { Fault, codeOf } from '../src/lib/errors.ts';
import { printable } from '../src/lib/text-table.ts';
import { jsonReport } from './fleet/json-report.ts';
import {
  causesOf,
  certificateTable,
  forcedLine,
  podTable,
  podTables,
  progressPrinter,
  warningLines,
} from './fleet/text-report.ts';
import type { Flags } from './start.ts';

const MOST_NAMES = 20;

function textReport(report: FleetReport, query: FleetQuery, full?: boolean, uses?: readonly CertificateUse[]): string {
  const { pods } = report;
  const notable = query.isGate ? pods.filter(({ behind }) => behind) : unheardPods(pods);
  const tables = uses ? [certificateTable(uses, query), podTable(notable, query)] : podTables(pods, query, full);
  return [...tables, forcedLine(pods, query), warningLines(report, query, full)].filter(Boolean).join('\n');
}

/** Every reason to exit 1. */
function failuresOf(
  { pods, problems }: FleetReport,
  query: FleetQuery,
  uses: readonly CertificateUse[] = [],
): string[] {
  const behind = query.isGate ? pods.filter((pod) => pod.behind) : [];
  const state = behind.every(({ answer }) => answer === 'unverified') ? 'unverified' : 'behind';
  const unheard = query.expiring === undefined ? [] : unheardPods(pods);
  const unasked = query.force && !query.isGate ? unheardPods(pods) : [];
  const hopeless = pods.filter((pod) => pod.isHopeless && (query.wait || pod.behind?.reason === 'NotForceable'));
  const expiring = query.expiring === undefined ? 0 : uses.length;
  return [
    ...problems.map(describeScopeFinding),
    ...causesOf(hopeless, query),
    behind.length > 0 && `${behind.length} of ${pods.length} pods are ${state}: ${podNames(behind, query, MOST_NAMES)}`,
    unasked.length > 0 && `these pods could not be forced: ${podNames(unasked, query, MOST_NAMES)}`,
    unheard.length > 0 && `the certificates of these pods are not known: ${podNames(unheard, query, MOST_NAMES)}`,
    expiring > 0 && `${expiring === 1 ? '1 certificate ends' : `${expiring} certificates end`} within that time`,
  ].filter((failure) => failure !== false);
}

async function print(pieces: Iterable<string>): Promise<void> {
  // A reader such as `head` may leave early, which must not change the exit code.
  process.stdout.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error;
  });
  try {
    for (const piece of pieces) if (!process.stdout.write(piece)) await once(process.stdout, 'drain');
  } catch (error) {
    if (codeOf(error) !== 'EPIPE') throw error;
  }
}

export async function main(given: Flags): Promise<number> {
  const flags = given as unknown as FleetFlags;
  const query = await queryFrom(flags);
  const showProgress = progressPrinter(process.stderr);
  const report = await askFleet(query, { clock, environment: process.env, showProgress });

  const uses = query.listsCertificates
    ? certificatesInUse(report.pods, clock.now() + (query.expiring ?? Infinity))
    : undefined;
  await print(flags.json ? jsonReport(report, uses) : [textReport(report, query, flags.full, uses)]);
  const failures = failuresOf(report, query, uses);
  if (failures.length > 0) throw new Fault('failed', failures.map(printable).join('\ncertferry: '));
  return 0;
}

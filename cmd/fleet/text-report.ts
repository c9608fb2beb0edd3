// The report for people.
import type { FleetQuery } from '../../src/fleet/fleet-query.ts';
import {
  describeScopeFinding,
  placeOf,
  podNames,
  showsNamespace,
  spansClusters,
  type CertificateUse,
  type FleetReport,
  type PodReport,
} from '../../src/fleet/fleet-report.ts';
import { someOf, type Finding } from '../../src/fleet/judge/answer.ts';
import { expiryCell, printable, renderTable, wantsColour, type Cell } from '../../src/lib/text-table.ts';

const SCREENFUL = 40;

const table = (headings: readonly string[], rows: readonly Cell[][]): string =>
  rows.length > 0 ? renderTable(headings, rows, wantsColour(process.stdout)) : '';

const describe = ({ reason, message }: Finding): string => `${reason}: ${message}`;

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): [string, Item[]][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups].sort(([, a], [, b]) => b.length - a.length);
}

const versionsOf = ({ sidecars }: PodReport): string[] => [
  ...new Set(sidecars.flatMap(({ version }) => version ?? [])),
];

const mixesVersions = (pods: readonly PodReport[]): boolean => new Set(pods.flatMap(versionsOf)).size > 1;

function stateCell({ answer, behind }: PodReport): Cell {
  if (answer === 'unverified') return { text: 'unverified', colour: 'yellow' };
  return behind ? { text: 'behind', colour: 'red' } : { text: 'taken', colour: 'green' };
}

function podRow(report: PodReport, query: FleetQuery, showsVersion: boolean): Cell[] {
  const { pod, behind, stages, certificates } = report;
  const [soonest] = certificates
    .filter(({ kind }) => kind === 'leaf')
    .sort((a, b) => a.notAfter.localeCompare(b.notAfter));
  return [
    ...placeOf(report, query),
    pod.name,
    stateCell(report),
    ...(showsVersion ? [versionsOf(report).join(',')] : []),
    stages.join(','),
    soonest?.serial ?? '',
    soonest ? expiryCell(soonest.notAfter, Date.now()) : '',
    behind ? describe(behind) : '',
  ];
}

export function podTable(pods: readonly PodReport[], query: FleetQuery, showsVersion = mixesVersions(pods)): string {
  const places = [...(spansClusters(query) ? ['CLUSTER'] : []), ...(showsNamespace(query) ? ['NAMESPACE'] : [])];
  const rows = pods.map((pod) => podRow(pod, query, showsVersion));
  return table(
    [...places, 'POD', 'STATE', ...(showsVersion ? ['VERSION'] : []), 'STAGE', 'LEAF', 'EXPIRES', 'DETAIL'],
    rows,
  );
}

function countTable(pods: readonly PodReport[]): string {
  const showsVersions = mixesVersions(pods);
  const rows = groupBy(pods, ({ cluster }) => cluster).map(([cluster, all]) => {
    const behind = all.flatMap((pod) => pod.behind ?? []);
    const reasons = groupBy(behind, ({ reason }) => reason).map(([reason, { length }]) => `${length} ${reason}`);
    const versions = groupBy(all.flatMap(versionsOf), String).map(([version, { length }]) => `${length} of ${version}`);
    const counts = [all.length, all.length - behind.length, behind.length].map(String);
    return [cluster, ...counts, ...(showsVersions ? [versions.join(', ')] : []), reasons.join(', ')];
  });
  return table(['CLUSTER', 'PODS', 'TAKEN', 'BEHIND', ...(showsVersions ? ['VERSIONS'] : []), 'REASONS'], rows);
}

/** Past a screenful: only the pods that are behind, and counts. */
export function podTables(pods: readonly PodReport[], query: FleetQuery, full = false): string[] {
  if (full || pods.length <= SCREENFUL) return [podTable(pods, query)];
  const behind = pods.filter((pod) => pod.behind);
  return [podTable(behind, query, mixesVersions(pods)), countTable(pods)];
}

export function certificateTable(uses: readonly CertificateUse[], query: FleetQuery): string {
  const rows = uses.map(({ certificate: { notAfter, subject, names, issuer, serial }, kinds, pods }) => [
    expiryCell(notAfter, Date.now()),
    [...kinds].join(','),
    // Many leaves have only alternative names.
    subject || someOf([names].flat(), 1),
    issuer,
    serial,
    String(pods.size),
    podNames([...pods], query),
  ]);
  return table(['EXPIRES', 'KIND', 'SUBJECT', 'ISSUER', 'SERIAL', 'PODS', 'WHERE'], rows);
}

/** A line for each distinct reason why these pods are behind. */
export const causesOf = (pods: readonly PodReport[], query: FleetQuery): string[] =>
  groupBy(pods, ({ behind }) => (behind ? describe(behind) : ''))
    .slice(0, SCREENFUL)
    .map(([cause, cases]) => `${podNames(cases, query)}: ${cause}`);

export function forcedLine(pods: readonly PodReport[], query: FleetQuery): string {
  if (!query.force) return '';
  const forced = pods.filter((pod) => pod.forced.length > 0);
  return forced.length > 0 ? `forced: ${printable(podNames(forced, query, SCREENFUL))}\n` : 'no pod was forced\n';
}

/** A line for each distinct warning, with the pods that have it. */
export function warningLines({ pods, warnings }: FleetReport, query: FleetQuery, full = false): string {
  const all = pods.flatMap((pod) => pod.warnings.map((warning) => ({ pod, text: describe(warning) })));
  const lines = warnings.map(describeScopeFinding);
  for (const [text, cases] of groupBy(all, (one) => one.text)) {
    const having = cases.map(({ pod }) => pod);
    lines.push(`${podNames(having, query)}: ${text}`);
  }
  const left = full ? [] : lines.splice(SCREENFUL);
  if (left.length > 0) lines.push(`and ${left.length} more; --full prints all`);
  return lines.map((line) => `warning: ${printable(line)}\n`).join('');
}

/** On a terminal, lines that are redrawn in place; elsewhere, each line when it changes. No lines clear it. */
export function progressPrinter(stream: NodeJS.WriteStream): (lines: readonly string[]) => void {
  let shown: readonly string[] = [];
  return (lines) => {
    if (stream.isTTY) {
      // A line that wrapped or scrolled away could not be drawn over.
      lines = lines.slice(0, (stream.rows || 24) - 1).map((line) => line.slice(0, (stream.columns || 80) - 1));
      if (shown.length > 0) stream.write(`\x1b[${shown.length}F\x1b[J`);
    }
    for (const line of lines) if (stream.isTTY || !shown.includes(line)) stream.write(`${printable(line)}\n`);
    shown = lines;
  };
}

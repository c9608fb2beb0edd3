// A scan's report, for people and for programs.
import type { CertificateStatus } from '../../api/status-schema.ts';
import { printable, renderTable, showSpan, type Cell, type Colour } from '../../lib/text-table.ts';
import { STATES, type State } from './judge-pod.ts';
import type { ScanReport } from './scan.ts';
import type { WorkloadReport } from './workload-report.ts';

const WIDTH = 120;
const GAP = 2;
/** With less room than this beside the other columns, each detail goes below its row. */
const NARROWEST_DETAIL = 36;
/** For the cluster, the namespace, the workload and the Secret together. */
const NAMES_WIDTH = 78;
const BAR_LENGTH = 10;
const COLOURS: Record<State, Colour> = { stale: 'red', expiring: 'red', unknown: 'yellow', current: 'green' };

export interface TextOptions {
  readonly now: number;
  readonly colour: boolean;
  readonly showsCluster: boolean;
}

function wrap(text: string, width: number): string[] {
  return printable(text).match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S{${width}}`, 'gu')) ?? [];
}

const indented = (text: string, indent = '  '): string[] =>
  wrap(text, WIDTH - indent.length).map((line) => indent + line);

/** The time that is left, and a bar of the life that is used up. */
function lifeOf(certificate: CertificateStatus | undefined, now: number): string {
  if (!certificate) return '';
  const [start, end] = [Date.parse(certificate.notBefore), Date.parse(certificate.notAfter)];
  const used = Math.floor(BAR_LENGTH * Math.min(Math.max((now - start) / (end - start) || 0, 0), 1));
  const left = end < now ? `${showSpan(now - end)} ago` : `in ${showSpan(end - now)}`;
  return `${left.padEnd(8)} ${'▇'.repeat(used).padEnd(BAR_LENGTH, '▁')}`;
}

const widthsOf = (rows: readonly string[][]): number[] =>
  (rows[0] ?? []).map((_, column) => rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0));

const sum = (numbers: readonly number[]): number => numbers.reduce((total, one) => total + one, 0);

/** Cuts the middle out of the longest names, as little as will make them fit. */
function shortened(rows: readonly string[][]): string[][] {
  const widths = widthsOf(rows);
  let longest = Math.max(...widths);
  while (sum(widths.map((width) => Math.min(width, longest))) > NAMES_WIDTH) longest--;
  const half = Math.floor((longest - 1) / 2);
  return rows.map((row) =>
    row.map((name) => (name.length > longest ? `${name.slice(0, longest - 1 - half)}…${name.slice(-half)}` : name)),
  );
}

function table(workloads: readonly WorkloadReport[], { now, colour, showsCluster }: TextOptions): string[] {
  const namesOf = ({ cluster, namespace, kind, name, secrets }: WorkloadReport): string[] => {
    const secret = `${secrets[0]?.name ?? ''}${secrets.length > 1 ? ` +${secrets.length - 1}` : ''}`;
    return [...(showsCluster ? [cluster] : []), namespace, `${kind}/${name}`, secret];
  };
  const headings = [...(showsCluster ? ['CLUSTER'] : []), 'NAMESPACE', 'WORKLOAD', 'SECRET'];
  const [, ...names] = shortened([headings, ...workloads.map(namesOf)]);
  const rows = workloads.map(({ state, certificate }, index) => [
    ...(names[index] ?? []),
    state,
    lifeOf(certificate, now),
  ]);
  headings.push('STATE', 'EXPIRES');

  const indent = sum(widthsOf([headings, ...rows])) + GAP * headings.length;
  const isBeside = WIDTH - indent >= NARROWEST_DETAIL;
  const details = workloads.map(({ message }) => (isBeside ? wrap(message, WIDTH - indent) : []));
  const cells = workloads.map(({ state }, index): Cell[] => [
    ...(names[index] ?? []),
    { text: state, colour: COLOURS[state] },
    rows[index]?.at(-1) ?? '',
    ...(isBeside ? [details[index]?.[0] ?? ' '] : []),
  ]);
  const [heading = '', ...lines] = renderTable(isBeside ? [...headings, 'DETAIL'] : headings, cells, colour).split(
    '\n',
  );
  const below = ({ message }: WorkloadReport, index: number): string[] =>
    isBeside ? (details[index] ?? []).slice(1).map((line) => ' '.repeat(indent) + line) : indented(message);
  return [
    heading,
    ...workloads.flatMap((workload, index) => [lines[index]?.trimEnd() ?? '', ...below(workload, index)]),
  ];
}

function adviceLines({ kind, advice, controller }: WorkloadReport, name: string): string[] {
  if (!advice) return [];
  if ('refusal' in advice) return [`certferry cannot keep ${name} current as it is:`, ...indented(advice.refusal)];
  const place = kind === 'pod' ? 'its annotations' : 'its pod template';
  // YAML would take a bare `true` for a boolean, which no annotation may be.
  const yamlOf = (value: string): string => (value === 'true' ? '"true"' : value);
  return [
    `To keep ${name} current, add to ${place}${controller ? `, through ${controller}` : ''}:`,
    ...Object.entries(advice.annotations).map(([annotation, value]) => `  ${annotation}: ${yamlOf(value)}`),
    ...('certferry/signal' in advice.annotations ? ['Each renewal then restarts the container.'] : []),
    ...(advice.needsRole
      ? [
          'A rollout needs a Role. Give the pod a service account of its own, and `kubectl apply` prints the commands for it.',
        ]
      : []),
  ];
}

function notesOn(workload: WorkloadReport, all: readonly WorkloadReport[]): string[] {
  const { cluster, namespace, kind, name, state, refusal } = workload;
  const hasNamesake = all.some((other) => other !== workload && other.kind === kind && other.name === name);
  const shown = `${kind}/${name}${hasNamesake ? ` in ${cluster}, ${namespace},` : ''}`;
  if (refusal !== undefined) return [`This release would refuse ${shown} as it is:`, ...indented(refusal)];
  return state === 'stale' ? adviceLines(workload, shown) : [];
}

export function textReport({ workloads, problems }: ScanReport, options: TextOptions): string {
  const counts = STATES.map((state) => `${workloads.filter((one) => one.state === state).length} ${state}`);
  const blocks = [
    workloads.length > 0 ? table(workloads, options) : [],
    ...workloads.map((workload) => notesOn(workload, workloads).map(printable)),
    workloads.length + problems.length === 0 ? ['No workload here uses a Secret that holds a certificate.'] : [],
    [counts.join(', ')],
  ];
  return `${blocks.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')}\n`;
}

function certificateEntry(certificate: CertificateStatus | undefined): object | null {
  if (!certificate) return null;
  const { subject, issuer, names, serial, notBefore, notAfter, fingerprint } = certificate;
  return { subject, issuer, names, serial, notBefore, notAfter, fingerprint };
}

function workloadEntry(workload: WorkloadReport): object {
  const { cluster, namespace, kind, name, state, reason, message, advice, refusal } = workload;
  return {
    ...{ cluster, namespace, kind, name, state, reason, message },
    secrets: workload.secrets.map((secret) => ({ ...secret, certificate: certificateEntry(secret.certificate) })),
    pods: workload.pods.map((one) => ({
      name: one.pod,
      secret: one.secret.name,
      state: one.state,
      reason: one.reason,
      port: one.port ?? null,
      serves: one.certificate?.kind === 'served' ? certificateEntry(one.certificate) : null,
    })),
    annotations: advice && 'annotations' in advice ? advice.annotations : {},
    refusal: refusal ?? (advice && 'refusal' in advice ? advice.refusal : null),
  };
}

export const jsonReport = ({ workloads, problems }: ScanReport): string =>
  `${JSON.stringify({ workloads: workloads.map(workloadEntry), problems }, null, 2)}\n`;

// The Prometheus text format, straight from the status. A metrics library would add a quarter to the process's memory.
import type { BundleStatus, LazyStatus } from '../../api/status-schema.ts';
import type { Turns } from './turns.ts';

type Sample = readonly [labels: Record<string, string>, value: number, suffix?: string];

interface Metric {
  readonly name: string;
  readonly type: 'gauge' | 'counter' | 'summary';
  readonly help: string;
  readonly samples: (bundle: BundleStatus) => Sample[];
}

const seconds = (time: string): number => Date.parse(time) / 1000;

/** One series for each kind, since one for each certificate of a root store would swamp Prometheus. */
function earliestExpiries(bundle: BundleStatus): Sample[] {
  const certificates = bundle.certificates.filter(({ file }) => file === undefined);
  return [...new Set(certificates.map(({ kind }) => kind))].map((kind) => [
    { kind },
    Math.min(
      ...certificates.filter((certificate) => certificate.kind === kind).map(({ notAfter }) => seconds(notAfter)),
    ),
  ]);
}

const PER_BUNDLE: readonly Metric[] = [
  {
    name: 'certificate_expiration_timestamp_seconds',
    type: 'gauge',
    help: 'When the first certificate of this kind expires.',
    samples: earliestExpiries,
  },
  {
    name: 'certificate_not_before_timestamp_seconds',
    type: 'gauge',
    help: 'When the leaf, or another that the application serves, became valid.',
    samples: ({ certificates }) =>
      certificates
        .filter(({ kind }) => kind === 'leaf' || kind === 'served')
        .map(({ kind, notBefore }) => [{ kind }, seconds(notBefore)]),
  },
  {
    name: 'source_last_success_timestamp_seconds',
    type: 'gauge',
    help: 'When the source last answered; 0 if it never has.',
    samples: ({ sources }) =>
      sources.map(({ reference, lastContact }) => [{ source: reference }, lastContact ? seconds(lastContact) : 0]),
  },
  {
    name: 'source_errors_total',
    type: 'counter',
    help: 'Failed attempts to read or watch the source.',
    samples: ({ sources }) => sources.map(({ reference, errors }) => [{ source: reference }, errors]),
  },
  { name: 'swaps_total', type: 'counter', help: 'Sets of files written.', samples: ({ swaps }) => [[{}, swaps]] },
  { name: 'refusals_total', type: 'counter', help: 'Changes refused.', samples: ({ refusals }) => [[{}, refusals]] },
  {
    name: 'rollbacks_total',
    type: 'counter',
    help: 'Sets that failed their trial and were taken back.',
    samples: ({ rollbacks = 0 }) => [[{}, rollbacks]],
  },
  {
    name: 'bundle_held',
    type: 'gauge',
    help: '1 while a failed trial, an upstream or a canary keeps the newest set out of the volume.',
    samples: ({ held }) => [[{}, Number(held !== undefined)]],
  },
  {
    name: 'hold_end_timestamp_seconds',
    type: 'gauge',
    help: 'When that hold ends by itself. A bundle with no leaf has no such time.',
    samples: ({ held }) => (held?.until ? [[{}, seconds(held.until)]] : []),
  },
  {
    name: 'notifications_total',
    type: 'counter',
    help: 'Attempts to notify the application.',
    samples: ({ notifications }) =>
      notifications.flatMap(({ notifier, succeeded, failed }): Sample[] => [
        [{ notifier, result: 'success' }, succeeded],
        [{ notifier, result: 'failure' }, failed],
      ]),
  },
  {
    name: 'bundle_settled',
    type: 'gauge',
    help: '1 when the application has taken the newest values that were read.',
    samples: ({ settled }) => [[{}, Number(settled)]],
  },
  {
    name: 'bundle_condition',
    type: 'gauge',
    help: 'Always 1. The labels give the status and the reason of one condition.',
    samples: ({ conditions = [] }) => conditions.map(({ type, status, reason }) => [{ type, status, reason }, 1]),
  },
  {
    name: 'bundle_warning',
    type: 'gauge',
    help: '1 while the bundle has a warning with this reason.',
    samples: ({ warnings = [] }) => [...new Set(warnings.map(({ reason }) => reason))].map((reason) => [{ reason }, 1]),
  },
  {
    name: 'change_delay_seconds',
    type: 'summary',
    help: 'From reading a change until the application had taken it.',
    samples: ({ changes }) => [
      [{}, changes?.totalSeconds ?? 0, '_sum'],
      [{}, changes?.count ?? 0, '_count'],
    ],
  },
  {
    name: 'last_change_delay_seconds',
    type: 'gauge',
    help: 'The same, for the last change alone.',
    samples: ({ changes }) => (typeof changes?.lastSeconds === 'number' ? [[{}, changes.lastSeconds]] : []),
  },
];

const CONFIG_OK = {
  name: 'config_ok',
  type: 'gauge',
  help: '1 when the newest config file was read and is valid.',
} as const;
const PROBLEM = {
  name: 'problem',
  type: 'gauge',
  help: '1 while the list of bundles has a problem with this reason.',
} as const;
const BUILD = { name: 'build_info', type: 'gauge', help: "Always 1. The label is certferry's version." } as const;
const BUNDLES_PER_TURN = 10;
const MANY_CERTIFICATES = 100;

const heading = ({ name, type, help }: Omit<Metric, 'samples'>): string =>
  `# HELP certferry_${name} ${help}\n# TYPE certferry_${name} ${type}\n`;

function line(name: string, [labels, value, suffix = '']: Sample): string {
  const pairs = Object.entries(labels).map(
    ([label, text]) => `${label}="${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return `certferry_${name}${suffix}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
}

/** A bundle of many certificates is slow to describe the first time, so it ends the turn. */
function describeSome(bundles: LazyStatus['bundles']): BundleStatus[] {
  const statuses: BundleStatus[] = [];
  for (const bundle of bundles) {
    const status = bundle.status();
    statuses.push(status);
    if (status.certificates.length > MANY_CERTIFICATES) break;
  }
  return statuses;
}

/** It lets probes through while it works on thousands of bundles. */
export async function renderMetrics(
  { bundles, config, problems = [], version }: LazyStatus,
  turns: Turns,
): Promise<Buffer> {
  const families = PER_BUNDLE.map((metric) => ({ metric, parts: [Buffer.from(heading(metric))] }));
  for (let start = 0; start < bundles.length;) {
    const statuses = await turns.take(() => describeSome(bundles.slice(start, start + BUNDLES_PER_TURN)));
    start += statuses.length;
    for (const { metric, parts } of families) {
      const lines = statuses.flatMap((bundle) =>
        metric
          .samples(bundle)
          .map(([labels, ...rest]) => line(metric.name, [{ bundle: bundle.name, ...labels }, ...rest])),
      );
      parts.push(Buffer.from(lines.join('')));
    }
  }
  const general = [
    ...(config ? [heading(CONFIG_OK), line(CONFIG_OK.name, [{}, Number(config.error === null)])] : []),
    ...(version ? [heading(BUILD), line(BUILD.name, [{ version }, 1])] : []),
    heading(PROBLEM),
    ...[...new Set(problems.map(({ reason }) => reason))].map((reason) => line(PROBLEM.name, [{ reason }, 1])),
  ];
  return Buffer.concat([...families.flatMap(({ parts }) => parts), Buffer.from(general.join(''))]);
}

// The Prometheus text format, straight from the status. A metrics library would add a quarter to the process's memory.
import type { BundleStatus, Status } from '../core/status.ts';

type Sample = readonly [labels: Record<string, string>, value: number];

interface Metric {
  readonly name: string;
  readonly type: 'gauge' | 'counter';
  readonly help: string;
  readonly samples: (bundle: BundleStatus) => Sample[];
}

const seconds = (time: string): number => Date.parse(time) / 1000;

/** One series for each kind, since one for each certificate of a root store would swamp Prometheus. */
function earliestExpiries({ certificates }: BundleStatus): Sample[] {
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
    help: 'When the leaf became valid.',
    samples: ({ certificates }) =>
      certificates.filter(({ kind }) => kind === 'leaf').map(({ kind, notBefore }) => [{ kind }, seconds(notBefore)]),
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
];

function render({ name, type, help }: Omit<Metric, 'samples'>, samples: readonly Sample[]): string {
  const lines = samples.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(
      ([label, text]) => `${label}="${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`,
    );
    return `certferry_${name}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
  });
  return `# HELP certferry_${name} ${help}\n# TYPE certferry_${name} ${type}\n${lines.join('')}`;
}

export function renderMetrics({ bundles, config }: Status): string {
  const families = PER_BUNDLE.map((metric) =>
    render(
      metric,
      bundles.flatMap((bundle) =>
        metric.samples(bundle).map(([labels, value]): Sample => [{ bundle: bundle.name, ...labels }, value]),
      ),
    ),
  );
  const configMetric = {
    name: 'config_ok',
    type: 'gauge',
    help: '1 when the newest config file was read and is valid.',
  } as const;
  return families.join('') + (config ? render(configMetric, [[{}, Number(config.error === null)]]) : '');
}

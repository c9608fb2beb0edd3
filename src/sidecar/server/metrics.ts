// The sidecar's metrics. Each follows from the status, so the two cannot disagree.
import type { BundleStatus, CertificateStatus, LazyStatus } from '../../api/status-schema.ts';
import { formatHeading, formatMetric, formatSample, type Metric, type Sample } from '../../lib/server/metrics.ts';
import type { ReplyScheduler } from './long-replies.ts';

const BUNDLES_PER_STEP = 10;
const MANY_CERTIFICATES = 100;

interface BundleMetric extends Metric {
  readonly samples: (bundle: BundleStatus) => Sample[];
}

const seconds = (time: string): number => Date.parse(time) / 1000;

/** A sample of 1 for each set of labels. Prometheus refuses a series that repeats. */
function presence(labelSets: readonly Sample[0][]): Sample[] {
  const distinct = new Map(labelSets.map((labels) => [JSON.stringify(labels), labels]));
  return [...distinct.values()].map((labels) => [labels, 1]);
}

const onePerReason = (findings: readonly { reason: string }[]): Sample[] =>
  presence(findings.map(({ reason }) => ({ reason })));

/** The first to expire of each kind, since a series for each certificate of a root store would swamp Prometheus. */
function firstToExpire({ certificates }: BundleStatus): CertificateStatus[] {
  const byKind = new Map<string, CertificateStatus>();
  for (const certificate of certificates.filter(({ file }) => file === undefined)) {
    const first = byKind.get(certificate.kind);
    if (!first || seconds(certificate.notAfter) < seconds(first.notAfter)) byKind.set(certificate.kind, certificate);
  }
  return [...byKind.values()];
}

const BUNDLE_METRICS: readonly BundleMetric[] = [
  {
    name: 'certificate_expiration_timestamp_seconds',
    type: 'gauge',
    help: 'When the first certificate of this kind expires.',
    samples: (bundle) => firstToExpire(bundle).map(({ kind, notAfter }) => [{ kind }, seconds(notAfter)]),
  },
  {
    name: 'certificate_not_before_timestamp_seconds',
    type: 'gauge',
    help: 'When that certificate became valid, if it is a leaf.',
    samples: (bundle) =>
      firstToExpire(bundle)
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
    name: 'bundle_evidence',
    type: 'gauge',
    help: 'Always 1. The labels give one fact about whether the files in the volume are in use.',
    samples: ({ evidence = [] }) =>
      presence(evidence.map(({ kind, result, port }) => ({ kind, result, port: String(port ?? '') }))),
  },
  {
    name: 'bundle_warning',
    type: 'gauge',
    help: '1 while the bundle has a warning with this reason.',
    samples: ({ warnings = [] }) => onePerReason(warnings),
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

const CONFIG_OK: Metric = {
  name: 'config_ok',
  type: 'gauge',
  help: '1 when the newest config file was read and is valid.',
};
const PROBLEM: Metric = {
  name: 'problem',
  type: 'gauge',
  help: '1 while the list of bundles has a problem with this reason.',
};
const LISTENER: Metric = {
  name: 'listener',
  type: 'gauge',
  help: 'Always 1. The labels give an address that the sidecar verifies, and what it found there.',
};
const BUILD_INFO: Metric = { name: 'build_info', type: 'gauge', help: "Always 1. The label is certferry's version." };

function processMetrics({ config, problems = [], listeners = [], version }: LazyStatus): string {
  const ports = presence(listeners.map(({ address, state }) => ({ address, state })));
  return [
    config ? formatMetric(CONFIG_OK, [[{}, Number(config.error === null)]]) : '',
    version ? formatMetric(BUILD_INFO, [[{ version }, 1]]) : '',
    formatMetric(PROBLEM, onePerReason(problems)),
    formatMetric(LISTENER, ports),
  ].join('');
}

function bundleSamples(metric: BundleMetric, bundle: BundleStatus): string[] {
  return metric
    .samples(bundle)
    .map(([labels, value, suffix]) => formatSample(metric, [{ bundle: bundle.name, ...labels }, value, suffix]));
}

/** A bundle of many certificates is slow to describe the first time, so it ends the step. */
function describeSome(bundles: LazyStatus['bundles']): BundleStatus[] {
  const statuses: BundleStatus[] = [];
  for (const bundle of bundles) {
    const status = bundle.status();
    statuses.push(status);
    if (status.certificates.length > MANY_CERTIFICATES) break;
  }
  return statuses;
}

/** Works in scheduled steps, so that probes are answered while it goes through thousands of bundles. */
export async function renderMetrics(status: LazyStatus, scheduler: ReplyScheduler): Promise<Buffer> {
  const families = BUNDLE_METRICS.map((metric) => ({ metric, parts: [Buffer.from(formatHeading(metric))] }));
  let done = 0;
  while (done < status.bundles.length) {
    const bundles = await scheduler.run(() => describeSome(status.bundles.slice(done, done + BUNDLES_PER_STEP)));
    done += bundles.length;
    for (const { metric, parts } of families)
      parts.push(Buffer.from(bundles.flatMap((bundle) => bundleSamples(metric, bundle)).join('')));
  }
  return Buffer.concat([...families.flatMap(({ parts }) => parts), Buffer.from(processMetrics(status))]);
}

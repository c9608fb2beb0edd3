// The Prometheus text format. A metrics library would add a quarter to a sidecar's memory.

export interface Metric {
  /** Without the prefix `certferry_`. */
  readonly name: string;
  readonly type: 'gauge' | 'counter' | 'summary' | 'histogram';
  readonly help: string;
}

/** A summary or a histogram has samples with a suffix, such as `_sum`. */
export type Sample = readonly [labels: Readonly<Record<string, string>>, value: number, suffix?: string];

const escapeLabel = (text: string): string => text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');

export const formatHeading = ({ name, type, help }: Metric): string =>
  `# HELP certferry_${name} ${help}\n# TYPE certferry_${name} ${type}\n`;

export function formatSample({ name }: Metric, [labels, value, suffix = '']: Sample): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escapeLabel(text)}"`);
  return `certferry_${name}${suffix}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
}

export const formatMetric = (metric: Metric, samples: readonly Sample[]): string =>
  formatHeading(metric) + samples.map((sample) => formatSample(metric, sample)).join('');

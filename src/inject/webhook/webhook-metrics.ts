import type { Verdict } from './review.ts';

export type Route = 'mutate' | 'validate';
/** `malformed` is a request that was no usable review. */
export type Outcome = Verdict['result'] | 'malformed';

const OUTCOMES: Readonly<Record<Route, readonly Outcome[]>> = {
  mutate: ['injected', 'unchanged', 'denied', 'failed', 'malformed'],
  validate: ['valid', 'unchanged', 'denied', 'failed', 'malformed'],
};
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, Infinity];

function family(name: string, type: string, help: string, samples: readonly string[]): string {
  const full = `certferry_webhook_${name}`;
  return [`# HELP ${full} ${help}`, `# TYPE ${full} ${type}`, ...samples.map((rest) => full + rest), ''].join('\n');
}

export class WebhookMetrics {
  readonly #reviews = new Map<string, number>();
  readonly #buckets = BUCKETS.map((bound) => ({ bound, count: 0 }));
  #seconds = 0;
  #accessFailures = 0;

  reviewed(route: Route, outcome: Outcome, seconds: number): void {
    this.#reviews.set(`${route} ${outcome}`, (this.#reviews.get(`${route} ${outcome}`) ?? 0) + 1);
    this.#seconds += seconds;
    for (const bucket of this.#buckets) if (seconds <= bucket.bound) bucket.count++;
  }

  accessCheckFailed(): void {
    this.#accessFailures++;
  }

  render(certificateExpiresAt: number): string {
    const reviews = Object.entries(OUTCOMES).flatMap(([route, outcomes]) =>
      outcomes.map((result) => `{route="${route}",result="${result}"} ${this.#reviews.get(`${route} ${result}`) ?? 0}`),
    );
    const durations = [
      ...this.#buckets.map(({ bound, count }) => `_bucket{le="${bound === Infinity ? '+Inf' : bound}"} ${count}`),
      `_sum ${this.#seconds}`,
      `_count ${this.#buckets.at(-1)?.count}`,
    ];
    return [
      family('reviews_total', 'counter', 'Admission reviews answered.', reviews),
      family('review_duration_seconds', 'histogram', 'The time from a request to its answer.', durations),
      family('access_check_failures_total', 'counter', 'Reviews in which permissions could not be checked.', [
        ` ${this.#accessFailures}`,
      ]),
      family('certificate_expiration_timestamp_seconds', 'gauge', "When the webhook's own certificate expires.", [
        ` ${certificateExpiresAt / 1000}`,
      ]),
    ].join('');
  }
}

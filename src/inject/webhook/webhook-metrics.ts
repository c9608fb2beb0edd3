import { formatMetric, type Metric, type Sample } from '../../lib/server/metrics.ts';
import type { Decision } from './review.ts';

export type Route = 'mutate' | 'validate';
/** `malformed` is a request that was no usable review. */
export type Outcome = Decision['result'] | 'malformed';

const OUTCOMES: Readonly<Record<Route, readonly Outcome[]>> = {
  mutate: ['injected', 'unchanged', 'denied', 'failed', 'malformed'],
  validate: ['valid', 'unchanged', 'denied', 'failed', 'malformed'],
};
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, Infinity];

const REVIEWS: Metric = { name: 'webhook_reviews_total', type: 'counter', help: 'Admission reviews answered.' };
const DURATION: Metric = {
  name: 'webhook_review_duration_seconds',
  type: 'histogram',
  help: 'The time from a request to its answer.',
};
const ACCESS_FAILURES: Metric = {
  name: 'webhook_access_check_failures_total',
  type: 'counter',
  help: 'Reviews in which permissions could not be checked.',
};
const EXPIRY: Metric = {
  name: 'webhook_certificate_expiration_timestamp_seconds',
  type: 'gauge',
  help: "When the webhook's own certificate expires.",
};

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
      outcomes.map((result): Sample => [{ route, result }, this.#reviews.get(`${route} ${result}`) ?? 0]),
    );
    const buckets = this.#buckets.map(({ bound, count }): Sample => [
      { le: bound === Infinity ? '+Inf' : String(bound) },
      count,
      '_bucket',
    ]);
    const total = this.#buckets.at(-1)?.count ?? 0;
    return [
      formatMetric(REVIEWS, reviews),
      formatMetric(DURATION, [...buckets, [{}, this.#seconds, '_sum'], [{}, total, '_count']]),
      formatMetric(ACCESS_FAILURES, [[{}, this.#accessFailures]]),
      formatMetric(EXPIRY, [[{}, certificateExpiresAt / 1000]]),
    ].join('');
  }
}

// The sidecar's HTTP routes: its probes, /status, /metrics and /refresh.
import type { Server } from 'node:http';
import type { LazyStatus } from '../../api/status-schema.ts';
import { isoTime, type Clock } from '../../lib/clock.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { METRICS_HEADERS, createHealthServer, probeRoute, type Reply } from '../../lib/server/health-server.ts';
import { ReplyScheduler, ReplyStreamer } from './long-replies.ts';
import { renderMetrics } from './metrics.ts';

const REFRESH_INTERVAL = 10_000;
/** Each step of `rotate-ca` asks for a refresh. */
const REFRESH_BURST = 6;
/** Well under what a client takes in one reply, even with the largest bundle on top. */
const PAGE_SIZE = 1024 * 1024;
const JSON_HEADERS = { 'content-type': 'application/json' };

/** What the server needs of the running sidecar. */
export interface Sidecar {
  readonly healthy: boolean;
  probeReady(): boolean;
  status(): LazyStatus;
  /** A refresh was requested, and follows within ten seconds. */
  expectRefresh(): void;
  refresh(): void;
}

/**
 * A token bucket: REFRESH_BURST refreshes pass at once, and then one in each interval. Requests beyond that merge
 * into one, which runs as soon as it may.
 */
export function rateLimited(refresh: () => void, clock: Clock): () => void {
  let bucketFullAt = -Infinity;
  let isScheduled = false;
  const run = (): void => {
    bucketFullAt = Math.max(bucketFullAt, clock.elapsed()) + REFRESH_INTERVAL;
    isScheduled = false;
    refresh();
  };
  return () => {
    if (isScheduled) return;
    const wait = bucketFullAt - (REFRESH_BURST - 1) * REFRESH_INTERVAL - clock.elapsed();
    if (wait <= 0) return run();
    isScheduled = true;
    clock.after(wait, run);
  };
}

/**
 * The status as JSON, a bundle at a time. With `after`, it is one page: the bundles whose names sort after that,
 * which no change of the list between two pages can shift.
 */
function* statusChunks(status: () => LazyStatus, after: string | null): Generator<string> {
  // Readiness looks at the files of every bundle, so the status is taken in a scheduled step too.
  const { bundles, ...head } = status();
  const chosen =
    after === null ? bundles : bundles.filter(({ name }) => name > after).sort((a, b) => (a.name < b.name ? -1 : 1));
  yield `${JSON.stringify(head).slice(0, -1)},"bundles":[`;
  let size = 0;
  for (const [index, bundle] of chosen.entries()) {
    const text = JSON.stringify(bundle.status());
    yield index > 0 ? `,${text}` : text;
    size += text.length;
    if (after === null || size < PAGE_SIZE || index === chosen.length - 1) continue;
    yield `],"continue":${JSON.stringify(bundle.name)}}\n`;
    return;
  }
  yield ']}\n';
}

/** The server does not listen yet. */
export function createSidecarServer(sidecar: Sidecar, { clock, log }: Runtime): Server {
  const scheduler = new ReplyScheduler(clock);
  const streamer = new ReplyStreamer(scheduler);
  const requestRefresh = rateLimited(() => sidecar.refresh(), clock);
  /** Scrapes that overlap share one text. */
  let rendering: Promise<Buffer> | undefined;

  function status(query: URLSearchParams): Reply {
    const chunks = statusChunks(() => sidecar.status(), query.get('continue'));
    return { code: 200, body: (response) => streamer.send(response, chunks), headers: JSON_HEADERS };
  }

  async function metrics(): Promise<Reply> {
    rendering ??= renderMetrics(sidecar.status(), scheduler).finally(() => (rendering = undefined));
    const text = await rendering;
    return { code: 200, body: (response) => streamer.sendBytes(response, text), headers: METRICS_HEADERS };
  }

  function refresh(): Reply {
    const requestedAt = isoTime(clock.now());
    sidecar.expectRefresh();
    requestRefresh();
    return { code: 202, body: `${JSON.stringify({ requestedAt })}\n`, headers: JSON_HEADERS };
  }

  return createHealthServer(
    {
      '/healthz': probeRoute(() => sidecar.healthy, 'a source has stopped making attempts'),
      '/readyz': probeRoute(() => sidecar.probeReady(), 'a required bundle has no files yet; see /status'),
      '/status': { reply: status },
      '/metrics': { reply: metrics },
      '/refresh': { methods: ['POST'], reply: refresh },
    },
    log,
  );
}

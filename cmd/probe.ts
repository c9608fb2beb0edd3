// `certferry probe PORT/ROUTE`: the sidecar's probes, as a command. A mesh neither rewrites nor intercepts it, and the
// kubelet puts its output in an Event, so `kubectl describe` says why a pod waits although it has no RBAC.
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BundleStatus, Status } from '../src/api/status-schema.ts';
import { explain, wrongSetting } from '../src/lib/errors.ts';

/** A healthy start ends within the first probe, which then leaves no warning on the pod. */
const PATIENCE = 3000;
const SHORTEST_PAUSE = 25;
const DEADLINE = 5000;
const MOST_LINES = 5;

const SILENT =
  "no answer yet. Check network policies. Under a mesh's CNI, nothing leaves the pod before a classic proxy runs: " +
  'set certferry/access: mount, or run the proxy as a native sidecar';

function ask(port: string, route: string): Promise<{ passed: boolean; body: string }> {
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port, path: `/${route}`, agent: false, signal: AbortSignal.timeout(DEADLINE) };
    get(options, (reply) => {
      text(reply).then((body) => resolve({ passed: reply.statusCode === 200, body }), reject);
    }).on('error', reject);
  });
}

function whyWaiting({ name, conditions = [] }: BundleStatus): string {
  const cause =
    conditions.find(({ status }) => status === 'False') ?? conditions.find(({ status }) => status === 'Unknown');
  return `${name}: ${cause?.reason === 'AwaitingSource' ? SILENT : cause?.message} (${cause?.reason})`;
}

async function whyNotReady(port: string): Promise<string> {
  const { problems = [], bundles } = JSON.parse((await ask(port, 'status?continue=')).body) as Status;
  const waiting = bundles.filter(({ required, stage }) => required && stage === 'waiting');
  const lines = [...problems.map(({ reason, message }) => `${message} (${reason})`), ...waiting.map(whyWaiting)];
  return lines.slice(0, MOST_LINES).join('\n');
}

export async function main(): Promise<number> {
  const [, port, route] = /^(\d{1,5})\/(readyz|healthz)$/.exec(process.argv.slice(3).join(' ')) ?? [];
  if (!port || !route) throw wrongSetting('write certferry probe PORT/readyz, or PORT/healthz');
  const start = performance.now();
  for (;;) {
    const { passed, body } = await ask(port, route).catch((error: unknown) => ({
      passed: false,
      body: `certferry does not answer on port ${port}: ${explain(error)}`,
    }));
    if (passed) return 0;
    const waited = performance.now() - start;
    if (waited > PATIENCE) {
      const why = route === 'readyz' ? await whyNotReady(port).catch(() => '') : '';
      process.stdout.write(`${why || body.trim()}\n`);
      return 1;
    }
    // Both ends of each request are paid from the sidecar's CPU limit, which a slow start needs for itself.
    await sleep(Math.min(Math.max(SHORTEST_PAUSE, waited / 5), PATIENCE - waited));
  }
}

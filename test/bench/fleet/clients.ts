// What the measures of `fleet` share: pod objects that no kubelet runs, and the timing of a client.
import { join } from 'node:path';
import { NODE } from '../../support/image.ts';
import { launch } from '../../support/processes.ts';
import { median, now } from '../rig.ts';

/** Gives the pod the status that a kubelet would, with the containers `certferry` and `app` started just now. */
export function markRunning({ call, core }, name, podIP) {
  const state = { running: { startedAt: new Date().toISOString() } };
  const running = (container) => [
    { name: container, image: container, imageID: container, ready: true, started: true, restartCount: 0, state },
  ];
  const statuses = { initContainerStatuses: running('certferry'), containerStatuses: running('app') };
  return call('PATCH', `${core}/pods/${name}/status`, { status: { phase: 'Running', podIP, ...statuses } });
}

/** From the start of the process to its end. It runs as an operator's would, without the image's flags. */
export async function timeClient(args, env) {
  const started = now();
  const client = launch(NODE, ['--import', join(import.meta.dirname, 'peak.mjs'), ...args], { env });
  if ((await client.exited) !== 0) throw new Error(`${args[0]} failed:\n${client.stderr}${client.stdout.slice(-2000)}`);
  return { time: now() - started, peak: Number(/^peak (\d+)$/m.exec(client.stderr)[1]) / 1024, stdout: client.stdout };
}

/** The median time and the highest peak. */
export const summaryOf = (runs) => ({
  time: median(runs.map(({ time }) => time)),
  peak: Math.max(...runs.map(({ peak }) => peak)),
});

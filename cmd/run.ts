import type { Server } from 'node:net';
import { version } from '../package.json';
import { sleep, type Clock } from '../src/lib/clock.ts';
import { Fault } from '../src/lib/errors.ts';
import { listen } from '../src/lib/server/health-server.ts';
import { writeTerminationMessage } from '../src/lib/termination.ts';
import { Agent } from '../src/sidecar/agent.ts';
import { createSidecarServer } from '../src/sidecar/server/sidecar-server.ts';
import { lockFolder } from '../src/sidecar/volume/lock.ts';
import { whatIsMissing } from '../src/sidecar/waiting.ts';
import { start, stopSignal, withEvents, type Flags } from './start.ts';

// Time enough for an `init`, or a sidecar that is being replaced, to end.
const LOCK_TRIES = 30;
const LOCK_PAUSE = 100;
const STOP_GRACE = 2000;
const LISTEN_FIX = 'Set CERTFERRY_LISTEN to another address, or to off';

async function takeLock(dir: string, clock: Clock): Promise<Server> {
  for (let tries = 0; tries < LOCK_TRIES; tries++) {
    const lock = await lockFolder(dir);
    if (lock) return lock;
    await sleep(clock, LOCK_PAUSE);
  }
  const message = `another certferry keeps ${dir}, so this one stays out (VolumeInUse). Give each its own DIR, or give one sidecar several bundles`;
  throw new Fault('failed', message, 'VolumeInUse');
}

export async function main(flags: Flags): Promise<number> {
  const { options, dependencies: plain } = start(flags);
  const stopped = stopSignal();
  const dependencies = await withEvents(options, plain);
  const { clock, log } = dependencies;
  let onWrongSettings: (error: unknown) => void = () => undefined;
  const wrongSettings = new Promise<never>((_, reject) => (onWrongSettings = reject));
  const agent = new Agent(options, dependencies, { mode: 'run', onWrongSettings });
  process.on('SIGHUP', () => agent.refresh());

  const server = createSidecarServer(agent, dependencies);
  const port = options.listen === 'off' ? undefined : await listen(server, options.listen, LISTEN_FIX);
  const lock = await takeLock(options.dir, clock);
  // `status` and `init` reach the routes through the lock's socket, also where no port is open.
  lock.on('connection', (socket) => server.emit('connection', socket));
  log.info({ version, dir: options.dir, port }, 'started');
  agent.start();

  const signal = await Promise.race([stopped, wrongSettings]);
  // The kubelet ends a sidecar whose startup probe keeps failing, and then shows this.
  if (!agent.ready) writeTerminationMessage(whatIsMissing(agent).join('\n'));
  await Promise.race([agent.stop(), sleep(clock, STOP_GRACE)]);
  log.info({ signal }, 'stopped');
  return 0;
}

import type { AddressInfo } from 'node:net';
import { version } from '../package.json';
import { Agent } from '../src/agent/agent.ts';
import { serve } from '../src/observe/server.ts';
import { start, stopSignal, type Flags } from './start.ts';

export async function main(flags: Flags): Promise<number> {
  const { options, world } = start(flags);
  const stopped = stopSignal();
  let onWrongSettings: (error: unknown) => void = () => undefined;
  const wrongSettings = new Promise<never>((_, reject) => (onWrongSettings = reject));
  const agent = new Agent(options, world, { notifies: true, onWrongSettings });
  process.on('SIGHUP', () => agent.refresh());

  // Before any write, so that a second certferry on the same port leaves the first one's volume alone.
  const server = options.listen === 'off' ? undefined : await serve(options.listen, agent, world.clock);
  world.log.info({ version, dir: options.dir, port: (server?.address() as AddressInfo | undefined)?.port }, 'started');
  agent.start();

  // Signal handlers alone do not keep Node running.
  setInterval(() => undefined, 2 ** 30);
  const signal = await Promise.race([stopped, wrongSettings]);
  agent.stop();
  world.log.info({ signal }, 'stopped');
  return 0;
}

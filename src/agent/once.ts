import type { Options } from '../config/options.ts';
import type { Cancel } from '../core/clock.ts';
import { Agent } from './agent.ts';
import type { World } from './world.ts';

// How long a bundle that is not required may take once all the others are written.
const GRACE = 2000;

function whatIsMissing(agent: Agent): string[] {
  const silent = 'no answer yet. Check network policies; in a service mesh, the proxy must start first';
  if (!agent.runners) return [agent.configError ?? `the config: ${silent}`];
  return agent.runners
    .filter((runner) => runner.spec.required && !runner.upToDate)
    .map((runner) => `${runner.spec.name}: ${runner.error ?? silent}`);
}

/** Runs the agent until every required bundle is written or the time is up. Resolves to what is still missing. */
export function writeOnce(options: Options, world: World): Promise<string[]> {
  return new Promise((resolve, reject) => {
    let cancelGrace: Cancel | undefined;
    const finish = (): void => {
      resolve(whatIsMissing(agent));
      agent.stop();
      cancelTimeout();
      cancelGrace?.();
    };
    const onProgress = (): void => {
      const behind = agent.runners?.filter((runner) => !runner.upToDate);
      if (!behind || behind.some((runner) => runner.spec.required)) return;
      if (behind.every((runner) => runner.error)) finish();
      else cancelGrace ??= world.clock.after(GRACE, finish);
    };
    const agent = new Agent(options, world, { notifies: false, onProgress, onWrongSettings: reject });
    const cancelTimeout = world.clock.after(options.timeout, finish);
    agent.start();
  });
}

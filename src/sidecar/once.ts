import type { Options } from '../config/options.ts';
import type { Cancel } from '../lib/clock.ts';
import { Agent } from './agent.ts';
import type { Dependencies, Mode } from './reconcile/dependencies.ts';
import { failureIn, isWritten } from './reconcile/settled.ts';
import { whatIsMissing } from './waiting.ts';

// How long a bundle that is not required may take once all the others are written.
const GRACE = 2000;

/** Runs the agent until every required bundle is written, the time is up or `stop` aborts. Resolves to what is still missing. */
export function writeOnce(
  options: Options,
  dependencies: Dependencies,
  mode: Exclude<Mode, 'run'> = 'init',
  stop?: AbortSignal,
): Promise<string[]> {
  return new Promise((resolve, reject) => {
    let cancelGrace: Cancel | undefined;
    const end = (): void => {
      void agent.stop();
      cancelTimeout();
      cancelGrace?.();
    };
    const finish = (): void => {
      resolve(whatIsMissing(agent));
      end();
    };
    const onProgress = (): void => {
      if (agent.awaitsDiscovery) return;
      const { reconcilers, discovery } = agent;
      // From the end, since bundles fill in order.
      if (!reconcilers || reconcilers.findLast(({ spec, steps }) => spec.required && !isWritten(steps))) return;
      const isListed = !options.discovery || discovery?.hasStarted;
      if (isListed && reconcilers.every(({ steps }) => isWritten(steps) || failureIn(steps))) finish();
      else cancelGrace ??= dependencies.clock.after(GRACE, finish);
    };
    const onWrongSettings = (error: Error): void => {
      reject(error);
      end();
    };
    const agent = new Agent(options, dependencies, { mode, onProgress, onWrongSettings });
    const cancelTimeout = dependencies.clock.after(options.timeout, finish);
    stop?.addEventListener('abort', finish);
    agent.start();
  });
}

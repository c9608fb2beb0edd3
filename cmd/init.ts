import { writeOnce } from '../src/agent/once.ts';
import { start, stopSignal, type Flags } from './start.ts';

export async function main(flags: Flags): Promise<number> {
  const { options, world } = start(flags);
  const missing = await Promise.race([
    writeOnce(options, world),
    stopSignal().then((signal) => [`stopped by ${signal}`]),
  ]);
  for (const problem of missing) world.log.error({}, `giving up: ${problem}`);
  return missing.length === 0 ? 0 : 1;
}

// One core's share of test/simulate.mjs.
import { runHistory } from './history.ts';
import { runTrialHistory } from './trial-history.ts';

// Nearly every error is an expected one, whose stack nobody reads.
Error.stackTraceLimit = 0;

const RUNS = { bundles: runHistory, trials: runTrialHistory };

const [first, end, stride] = process.argv.slice(2, 5).map(Number);
const runs = process.argv.slice(5).map((kind) => RUNS[kind]);
for (let seed = first; seed < end; seed += stride) {
  for (const run of runs) {
    const failure = await run(seed).then(
      () => undefined,
      ({ message }) => `${run.name}: ${message}`,
    );
    process.send?.({ failure });
  }
}

// One core's share of test/simulate.mjs.
import { runHistory } from './history.ts';
import { runTrialHistory } from './trial-history.ts';

// Nearly every error is an expected one, whose stack nobody reads.
Error.stackTraceLimit = 0;

const [first, end, stride] = process.argv.slice(2).map(Number);
for (let seed = first; seed < end; seed += stride) {
  for (const run of [runHistory, runTrialHistory]) {
    const failure = await run(seed).then(
      () => undefined,
      ({ message }) => `${run.name}: ${message}`,
    );
    process.send?.({ failure });
  }
}

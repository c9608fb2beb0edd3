import { afterEach, expect, it, vi } from 'vitest';
import * as health from '../../src/sidecar/reconcile/health-history.ts';
import * as holds from '../../src/sidecar/reconcile/holds.ts';
import * as rules from '../../src/sidecar/reconcile/trial-rules.ts';
import { Volume } from '../../src/sidecar/volume/volume.ts';
import { runTrialHistory } from './bundle/trial-history.ts';

const { SIMULATION_SEED: only, SIMULATION_FIRST: first = 1, SIMULATION_HISTORIES: count = 100 } = process.env;
const drawn = Array.from({ length: Number(count) }, (_, index) => index + Number(first));
const seeds = only ? [Number(only)] : drawn;

afterEach(() => vi.restoreAllMocks());

it(`keeps the promises of trials through ${seeds.length} seeded histories`, { timeout: 0 }, async () => {
  const failures = [];
  let rollbacks = 0;
  for (const seed of seeds)
    rollbacks += await runTrialHistory(seed).catch((error) => (failures.push(error.message), 0));
  expect(failures.slice(0, 3), `${failures.length} histories failed`).toEqual([]);
  expect(rollbacks).toBeGreaterThanOrEqual(seeds.length);
});

/** As before there were trials: only the current generation is spared. */
function discardProven() {
  const { swap } = Volume.prototype;
  vi.spyOn(Volume.prototype, 'swap').mockImplementation(function (files, description, clock) {
    swap.call(this, files, { ...description, proven: undefined }, clock);
  });
}

function skipTrialWhileFailing() {
  const { trialRecordFor } = rules;
  vi.spyOn(rules, 'trialRecordFor').mockImplementation((state, set, bypass) => {
    const isFailing = state.application.health?.failure && set.digest !== state.ledger.current?.digest;
    return isFailing ? rules.NO_TRIAL_RECORD : trialRecordFor(state, set, bypass);
  });
}

function leaveOutSecondTry() {
  const { failureOnPresentFiles } = health;
  vi.spyOn(health, 'failureOnPresentFiles').mockImplementation((state) => {
    const failure = failureOnPresentFiles(state);
    return failure && { ...failure, isCertain: true };
  });
}

function neverCompareAgain() {
  const { nextTrialStep } = rules;
  vi.spyOn(rules, 'nextTrialStep').mockImplementation((state, current) => {
    const step = nextTrialStep(state, current);
    return step?.comparison?.failure && step.comparison.failsOnBoth.length > 0 ? undefined : step;
  });
}

function falsifySamples(change) {
  const { historyAfter } = health;
  vi.spyOn(health, 'historyAfter').mockImplementation((state, sample, ...rest) =>
    historyAfter(state, { ...sample, value: { ...sample.value, ...change } }, ...rest),
  );
}

function chooseWith(falsify) {
  const { choose } = holds;
  vi.spyOn(holds, 'choose').mockImplementation((state, time) => choose(falsify(state), time));
}

const LOST = /the proven set was lost to a set that is not proven/;
const STUCK = /the pod stays on a set that does not work/;

it.each([
  ['a proven generation that is discarded', discardProven, LOST],
  ['a trial that is skipped while the application fails', skipTrialWhileFailing, LOST],
  ['a set that gets no second try', leaveOutSecondTry, /one accident left a good set rejected/],
  [
    'a rejection that outlasts the proven set',
    () => vi.spyOn(health, 'hasFailedForWholeTrial').mockReturnValue(false),
    STUCK,
  ],
  ['sets that are never compared again after both failed', neverCompareAgain, STUCK],
  [
    'a server that is rejected for reloading late',
    () => falsifySamples({ servesEarlierLeaf: false }),
    /one accident left a good set rejected/,
  ],
  [
    'a hold that takes no notice of the leaf',
    () => chooseWith((state) => ({ ...state, disk: { ...state.disk, leaf: undefined } })),
    /a hold outlasted its leaf/,
  ],
  [
    'a rejection that holds nothing',
    () => chooseWith((state) => ({ ...state, ledger: { ...state.ledger, rejected: undefined } })),
    /a rejected set was tried again/,
  ],
])('finds the fault of %s', { timeout: 0 }, async (_, undo, breach) => {
  undo();
  let found = '';
  for (let seed = 1; seed <= 300 && !breach.test(found); seed++)
    found = await runTrialHistory(seed).then(
      () => '',
      ({ message }) => message,
    );
  expect(found).toMatch(breach);
});

import { afterEach, expect, it, vi } from 'vitest';
import { runCanaryHistory } from './canary/canary-history.ts';

const hooks = vi.hoisted(() => ({ decide: undefined }));
vi.mock('../../src/sidecar/gates/canary/protocol.ts', async (original) => {
  const { decide } = await original();
  return { decide: (...inputs) => (hooks.decide ? hooks.decide(decide, ...inputs) : decide(...inputs)) };
});
afterEach(() => void (hooks.decide = undefined));

const { SIMULATION_SEED: only, CANARY_SIMULATION_HISTORIES: count = 150 } = process.env;
const range = (length) => Array.from({ length }, (_, index) => index + 1);
const seeds = only ? [Number(only)] : range(Number(count));

it(`keeps its promises through ${seeds.length} seeded histories`, { timeout: 0 }, async () => {
  const failures = [];
  for (const seed of seeds) failures.push(...[await runCanaryHistory(seed)].filter(Boolean));
  expect(failures.slice(0, 5), `${failures.length} histories failed`).toEqual([]);
});

const deciding = (decide) => () => void (hooks.decide = decide);
const reading = (change) => deciding((real, records, ...rest) => real(records.map(change), ...rest));
const beingSeenAs = (change) => deciding((real, records, replica, time) => real(records, change(replica), time));
const withApi = (change) => () => ({ api: (real) => ({ ...real, ...change(real) }) });
const never = (does) =>
  deciding((real, ...inputs) => {
    const action = real(...inputs);
    return action.write?.does === does ? { ...action, write: undefined } : action;
  });

it.skipIf(only).each([
  [
    'claims are not made by compare-and-swap',
    /was tried by|claimed while/,
    withApi((real) => ({ patch: ({ metadata }) => real.patch({ metadata: { annotations: metadata.annotations } }) })),
  ],
  [
    'any number of pods may try after a lapse',
    /was tried by/,
    reading((record) => ({ ...record, claims: record.claims.slice(-1) })),
  ],
  ['a verdict is not carried over a new version', /was tried by/, never('carry')],
  [
    'a pod passes a set that it has not tried',
    /was tried by/,
    beingSeenAs(({ current, ...rest }) => ({ ...rest, current: current && { ...current, state: 'passedTrial' } })),
  ],
  [
    'a claim never lapses',
    /did not reach/,
    deciding((real, records, replica, time) => {
      const endless = (claim) => (claim.pod === replica.pod ? claim : { ...claim, until: claim.from + 1e9 });
      const seen = records.map((record) => ({ ...record, claims: record.claims.map(endless) }));
      return real(seen, replica, time);
    }),
  ],
  ['a pod that is shut down keeps its claim', /did not reach/, never('giveBack')],
  [
    'a pod that is being deleted blames the set',
    /did not reach/,
    beingSeenAs((replica) => ({ ...replica, isHealthy: replica.isHealthy || replica.rejected !== undefined })),
  ],
  [
    "each pod goes by its node's clock",
    /claimed while/,
    withApi((real) => ({ list: async () => ({ ...(await real.list()), date: undefined }) })),
  ],
  [
    'the proven set is not kept',
    /the new pod-\d+ started on/,
    withApi((real) => ({ secret: { ...real.secret, patch: async () => {} } })),
  ],
  [
    'a pod that lags does not ask the source before it replaces the kept set',
    /the kept set went back/,
    () => ({ source: (bundle) => bundle.candidate }),
  ],
  ['a missing Lease is not made', /did not reach/, withApi(() => ({ apply: async () => {} }))],
  ['a hold does not end', /expired while/, () => ({ holdsForEver: true })],
])('finds a breach if %s', { timeout: 0 }, async (_, breach, undo) => {
  const tamper = undo();
  let failure;
  for (const seed of range(300)) if (breach.test((failure = await runCanaryHistory(seed, tamper)))) break;
  expect(failure).toMatch(breach);
});

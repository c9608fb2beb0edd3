import { afterEach, expect, it, vi } from 'vitest';
import { timingOf } from '../../src/sidecar/gates/publish-ca/timing.ts';
import { runCaHistory } from './publish-ca/history.ts';

vi.mock('../../src/sidecar/gates/publish-ca/timing.ts', { spy: true });
const { timingOf: realTiming } = await vi.importActual('../../src/sidecar/gates/publish-ca/timing.ts');
afterEach(() => vi.mocked(timingOf).mockReset());

const { SIMULATION_SEED: only, CA_SIMULATION_HISTORIES: count = 30 } = process.env;
const range = (length) => Array.from({ length }, (_, index) => index + 1);
const seeds = only ? [Number(only)] : range(Number(count));

it(`trusts every leaf that is served, through ${seeds.length} seeded histories`, { timeout: 0 }, async () => {
  const failures = [];
  for (const seed of seeds) failures.push(...[await runCaHistory(seed)].filter(Boolean));
  expect(failures.slice(0, 5), `${failures.length} histories failed`).toEqual([]);
});

const answering = (change) => ({ publisher: (real) => ({ ...real, publish: (needs) => change(real, needs) }) });
const timed = (change) => {
  vi.mocked(timingOf).mockImplementation((...args) => ({ ...realTiming(...args), ...change }));
};

it.skipIf(only).each([
  [
    'a leaf does not wait for its CA',
    /untrusted/,
    () => answering((real, needs) => ({ ...real.publish(needs), mayWrite: true })),
  ],
  ['PUBLISH_DELAY is not waited out', /untrusted/, () => timed({ publishDelay: 0 })],
  [
    'patches are not conditional',
    /untrusted/,
    () => ({
      api: (real) => ({
        ...real,
        patch: (body) => real.patch({ ...body, metadata: { ...body.metadata, resourceVersion: undefined } }),
      }),
    }),
  ],
  [
    "a stuck replica's CA is not kept",
    /untrusted/,
    () => answering((real, needs) => real.publish({ ...needs, inUse: [] })),
  ],
  ['CAs are removed straight after an outage', /untrusted/, () => timed({ grace: 0 })],
  ['unused CAs stay', /unused CA stayed/, () => timed({ grace: Infinity })],
  [
    'drift waits for a resync',
    /untrusted/,
    () => ({ api: (real) => ({ ...real, watch: (request) => real.watch({ ...request, onEvent() {} }) }) }),
  ],
])('finds a breach if %s', { timeout: 0 }, async (_, breach, undo) => {
  const tamper = undo();
  let failure;
  for (const seed of range(40)) if ((failure = await runCaHistory(seed, tamper))) break;
  expect(failure).toMatch(breach);
});

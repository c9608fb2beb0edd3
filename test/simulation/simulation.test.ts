import { afterEach, expect, it, vi } from 'vitest';
import { BundleListWatcher } from '../../src/sidecar/bundle-list.ts';
import { NotifyQueue } from '../../src/sidecar/notify/queue.ts';
import * as events from '../../src/sidecar/reconcile/apply-event.ts';
import { Planner } from '../../src/sidecar/reconcile/effects/planner.ts';
import * as expiry from '../../src/sidecar/reconcile/expiry.ts';
import { SourceWatcher } from '../../src/sidecar/sources/watcher.ts';
import { Volume } from '../../src/sidecar/volume/volume.ts';
import { runHistory } from './bundle/history.ts';

const { SIMULATION_SEED: only, SIMULATION_FIRST: first = 1, SIMULATION_HISTORIES: count = 500 } = process.env;
// The files vanish while a restarted sidecar waits for a usable config. An optional source fails during `init`.
const RARE = [1487, 6547];
const drawn = Array.from({ length: Number(count) }, (_, index) => index + Number(first));
const seeds = only ? [Number(only)] : [...new Set([...drawn, ...RARE])];

afterEach(() => vi.restoreAllMocks());

it(
  `keeps the promises through ${seeds.length} seeded histories, and converges after each`,
  { timeout: 0 },
  async () => {
    const failures = [];
    let claims = 0;
    for (const seed of seeds) claims += await runHistory(seed).catch((error) => (failures.push(error.message), 0));
    expect(failures.slice(0, 3), `${failures.length} histories failed`).toEqual([]);
    expect(claims).toBeGreaterThan(seeds.length);
  },
);

const stub = (owner, method, replacement) => vi.spyOn(owner.prototype, method).mockImplementation(replacement);
const hide = (owner, getter) => vi.spyOn(owner.prototype, getter, 'get').mockReturnValue(undefined);

/** `falsify` gets the state after each event, and gives the one that the loop goes on with. */
function afterEachEvent(falsify) {
  const { applyEvent } = events;
  vi.spyOn(events, 'applyEvent').mockImplementation((...given) => falsify(applyEvent(...given)));
}

function verifyOnce({ application, ...state }) {
  const verification = application.verification && { ...application.verification, at: state.now };
  return { ...state, application: { ...application, verification } };
}

function neverInspect({ observed, ...state }) {
  return { ...state, observed: observed && { ...observed, at: { ...observed.at, resync: state.now.resync } } };
}

function ignoreExpiry() {
  const { plan } = Planner.prototype;
  vi.spyOn(expiry, 'judgeExpiry').mockReturnValue({ warnings: [] });
  stub(Planner, 'plan', function (spec, ...rest) {
    return plan.call(this, { ...spec, allowExpired: true }, ...rest);
  });
}

it.each([
  [
    'a target that is never confirmed',
    () => stub(NotifyQueue, 'confirm', async () => true),
    /settled, but (its PROCESS is misspelt|the application is not running)/,
  ],
  [
    'a leaf that is verified only once',
    () => afterEachEvent(verifyOnce),
    /web is settled, but the application has not loaded/,
  ],
  [
    'a refused config that no bundle shows',
    () => hide(BundleListWatcher, 'state'),
    /settled, but the config is unreadable or refused/,
  ],
  ['a failing source that no bundle shows', () => hide(SourceWatcher, 'failure'), /settled, but \S+ cannot be read/],
  [
    'a refresh that is claimed before it is answered',
    () => hide(SourceWatcher, 'refreshing'),
    /was not read since the refresh/,
  ],
  [
    'a resync that does not look at the disk',
    () => afterEachEvent(neverInspect),
    /settled, but the disk does not hold/,
  ],
  [
    'damage that is taken for files',
    () => [stub(Volume, 'inspect', () => []), stub(Volume, 'compare', () => {})],
    /settled, but the disk does not hold/,
  ],
  ['an expired leaf that still counts', ignoreExpiry, /settled, but its leaf has expired/],
])('finds the fault of %s', { timeout: 0 }, async (_, undo, breach) => {
  undo();
  let found = '';
  for (let seed = 1; seed <= 500 && !breach.test(found); seed++)
    found = await runHistory(seed).then(
      () => '',
      ({ message }) => message,
    );
  expect(found).toMatch(breach);
});

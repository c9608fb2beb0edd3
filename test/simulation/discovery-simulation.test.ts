import { afterEach, expect, it, vi } from 'vitest';
import { RemovalNotification } from '../../src/sidecar/discovery/removal-notification.ts';
import { Scope } from '../../src/sidecar/discovery/scope.ts';
import { runDiscoveryHistory } from './discovery/discovery-history.ts';

const { SIMULATION_SEED: only, SIMULATION_HISTORIES: count = 200 } = process.env;
const seeds = only ? [Number(only)] : Array.from({ length: Number(count) }, (_, index) => index + 1);

afterEach(() => vi.restoreAllMocks());

it(`removes no folder by mistake in ${seeds.length} seeded histories, and converges`, { timeout: 0 }, async () => {
  const [failures, totals] = [[], { removals: 0, allClears: 0 }];
  for (const seed of seeds) {
    const counts = await runDiscoveryHistory(seed).catch((error) => void failures.push(error.message));
    for (const key in counts) totals[key] += counts[key];
  }
  expect(failures.slice(0, 2), `${failures.length} histories failed`).toEqual([]);
  if (!only) expect(Math.min(totals.removals, totals.allClears)).toBeGreaterThan(seeds.length / 20);
});

const { onListed } = Scope.prototype;
const undo = (owner, method, replacement) => () => vi.spyOn(owner.prototype, method).mockImplementation(replacement);

it.each([
  [
    'the first list that lacks a Secret removes it',
    undo(Scope, 'onListed', function (names) {
      onListed.call(this, names, -1);
      onListed.call(this, names, Number.MAX_VALUE);
    }),
    /removed by mistake/,
  ],
  ['a restart forgets the folders', undo(Scope, 'adopt', () => {}), /removed by mistake/],
  [
    'a removal is not announced',
    undo(RemovalNotification, 'around', (_, remove) => remove()),
    /was not told|false all-clear/,
  ],
])('fails if %s', async (_, breakRule, complaint) => {
  breakRule();
  const runAll = async () => {
    for (let seed = 1; seed <= 100; seed++) await runDiscoveryHistory(seed);
  };
  await expect(runAll()).rejects.toThrow(complaint);
});

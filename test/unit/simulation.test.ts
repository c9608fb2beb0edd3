import { expect, it } from 'vitest';
import { runHistory } from '../support/simulation/history.ts';

const { SIMULATION_SEED: only, SIMULATION_HISTORIES: count = 2000 } = process.env;
const seeds = only ? [Number(only)] : Array.from({ length: Number(count) }, (_, index) => index + 1);

it(
  `keeps the promises through ${seeds.length} seeded histories, and converges after each`,
  { timeout: 0 },
  async () => {
    const failures = [];
    for (const seed of seeds) await runHistory(seed).catch((error) => failures.push(error.message));
    expect(failures.slice(0, 3), `${failures.length} histories failed`).toEqual([]);
  },
);

// Runs many seeded histories on every core: node test/simulate.mjs COUNT [FIRST_SEED] [bundles|trials].
// Without a kind, half are of each.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';

const KINDS = ['bundles', 'trials'];
const [count, first] = [Number(process.argv[2]), Number(process.argv[3] ?? 1)];
const kinds = process.argv[4] ? [process.argv[4]] : KINDS;
if (!Number.isInteger(count) || !Number.isInteger(first) || !KINDS.includes(kinds[0]))
  throw new Error('Usage: node test/simulate.mjs COUNT [FIRST_SEED] [bundles|trials]');

// Bundled, since the test runner's module system takes a good part of a history's time.
const folder = mkdtempSync(join(tmpdir(), 'certferry-'));
const outfile = join(folder, 'histories.mjs');
await build({
  entryPoints: [join(import.meta.dirname, 'simulation/bundle/histories.ts')],
  bundle: true,
  platform: 'node',
  format: 'esm',
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  outfile,
});

const cores = availableParallelism();
const totals = { passed: 0, failed: 0 };
const workers = Array.from({ length: cores }, (_, index) =>
  fork(outfile, [first + index, first + Math.ceil(count / kinds.length), cores, ...kinds].map(String)).on(
    'message',
    ({ failure }) => {
      totals[failure ? 'failed' : 'passed']++;
      if (failure) console.log(failure);
      if ((totals.passed + totals.failed) % 1000 === 0) console.log(totals);
    },
  ),
);
const codes = await Promise.all(workers.map(async (worker) => (await once(worker, 'close'))[0]));
rmSync(folder, { recursive: true });
console.log(`${totals.passed} histories passed and ${totals.failed} failed`);
process.exitCode = totals.failed > 0 || codes.some((code) => code !== 0) ? 1 : 0;

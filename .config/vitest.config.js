import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

const project = (name, include, settings) => ({
  test: {
    name,
    include: [include],
    expect: { poll: { timeout: 30_000, interval: 25 }, requireAssertions: true },
    testTimeout: 300_000,
    hookTimeout: 120_000,
    ...settings,
  },
});

export default defineConfig({
  root: resolve(import.meta.dirname, '..'),
  test: {
    // Most tests wait for another process, so there are more workers than a small machine has cores.
    maxWorkers: 4,
    projects: [
      project('unit', 'test/**/*.test.ts', {
        exclude: ['**/*.{process,debian,slow}.test.ts', 'test/{pods,simulation}/**'],
      }),
      project('simulation', 'test/simulation/**/*.test.ts'),
      project('process', 'test/**/*.process.test.ts', { globalSetup: 'test/support/setup.ts' }),
      project('debian', 'test/**/*.debian.test.ts', { globalSetup: 'test/support/build.ts' }),
      project('slow', 'test/**/*.slow.test.ts', { globalSetup: 'test/support/build.ts', testTimeout: 1_800_000 }),
      project('pods', 'test/pods/**/*.test.ts', {
        globalSetup: 'test/support/build.ts',
        testTimeout: 900_000,
        expect: { poll: { timeout: 120_000, interval: 250 }, requireAssertions: true },
      }),
    ],
  },
});

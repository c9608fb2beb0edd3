import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build.ts';

/** The flags that the image gives Node, read from the Dockerfile so that tests and the benchmark cannot drift from it. */
export const NODE_FLAGS = JSON.parse(
  /^ENTRYPOINT (.*)$/m.exec(readFileSync(join(ROOT, 'Dockerfile'), 'utf8'))[1],
).filter((word) => word.startsWith('--'));

/** The Node that runs the program under test. */
export const NODE = process.env.TEST_NODE ?? process.execPath;

// Node 20 warns that --lite-mode removes WebAssembly, unless that is asked for by name.
if (spawnSync(NODE, [...NODE_FLAGS, '-e', '']).stderr.includes('expose_wasm')) NODE_FLAGS.push('--no-expose-wasm');

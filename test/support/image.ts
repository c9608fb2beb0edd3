import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build.ts';

/** The flags that the image gives Node, read from the Dockerfile so that tests and the benchmark cannot drift from it. */
export const NODE_FLAGS = JSON.parse(
  /^ENTRYPOINT (.*)$/m.exec(readFileSync(join(ROOT, 'Dockerfile'), 'utf8'))[1],
).filter((word) => word.startsWith('--'));

import { expect, it } from 'vitest';
import { inspectCopies } from '../../src/pki/inventory-copies.ts';

it('lets the sidecar answer its probes between one file and the next', async () => {
  const files = new Map(['a', 'b', 'c'].map((name) => [name, Buffer.from('some text '.repeat(100))]));
  let turns = 0;
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  await inspectCopies(files, [], []);
  clearImmediate(next);
  expect(turns).toBeGreaterThanOrEqual(files.size);
});

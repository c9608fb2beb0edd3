import { PassThrough, Writable } from 'node:stream';
import { expect, it } from 'vitest';
import { createLogger } from '../../src/lib/logger.ts';

function linesOf(threshold, use) {
  const output = new PassThrough();
  use(createLogger(threshold, output));
  return (output.read()?.toString().split('\n').slice(0, -1) ?? []).map((line) => JSON.parse(line));
}

it.each(
  Object.entries({
    trace: ['debug', 'info', 'warn', 'error'],
    debug: ['debug', 'info', 'warn', 'error'],
    info: ['info', 'warn', 'error'],
    warn: ['warn', 'error'],
    error: ['error'],
    fatal: [],
    silent: [],
  }),
)('at %s, writes %j', (threshold, levels) => {
  const lines = linesOf(threshold, (log) => ['debug', 'info', 'warn', 'error'].forEach((level) => log[level]({}, 'x')));
  expect(lines.map(({ level }) => level)).toEqual(levels);
});

it('keeps any text inside one line, beside the details of its parents', () => {
  const text = 'a\n{"level":"error"} %s \u001b[0m';
  const lines = linesOf('info', (log) => log.child({ bundle: text }).info({ files: ['a'], unset: undefined }, text));
  const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z$/);
  expect(lines).toEqual([{ level: 'info', time, bundle: text, files: ['a'], msg: text }]);
});

it('holds a bounded backlog for a reader that has stalled', () => {
  const stalled = new Writable({ write: () => {} });
  const log = createLogger('info', stalled);
  for (let line = 0; line < 100; line++) log.info({}, 'x'.repeat(100_000));
  expect(stalled.writableLength).toBeGreaterThan(2 ** 20);
  expect(stalled.writableLength).toBeLessThan(5 * 2 ** 20);
});

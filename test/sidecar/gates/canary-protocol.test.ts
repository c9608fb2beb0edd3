import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { MOST_RECORDS, formatRecords, parseRecords, withNewRecord } from '../../../src/sidecar/gates/canary/records.ts';
import { play } from '../../simulation/canary/transcript.ts';

const FOLDER = join(import.meta.dirname, '../../fixtures/canary');

// After a change of behaviour, `npm run test:unit -- canary-protocol -u` rewrites the answers.
it.each(fs.readdirSync(FOLDER).filter((name) => name.endsWith('.txt')))('plays %s', async (name) => {
  const path = join(FOLDER, name);
  await expect(play(fs.readFileSync(path, 'utf8'))).toMatchFileSnapshot(path);
});

const STORED = JSON.parse(fs.readFileSync(join(FOLDER, 'annotation.json'), 'utf8'));

it('reads and writes every field of the annotation', () => {
  expect(JSON.parse(formatRecords(parseRecords(JSON.stringify(STORED))))).toEqual(STORED);
});

it('leaves out only what an edit by hand has broken', () => {
  for (const text of [undefined, '', 'null', '{}', '"x"', '[1, null, [], {}]']) expect(parseRecords(text)).toEqual([]);
  const claims = [{ pod: 'a', from: 'soon', until: 5 }, null];
  const verdict = { passed: false, pod: 7, cause: `\u001b[2J\n${'x'.repeat(5000)}` };
  const [record, ...others] = parseRecords(JSON.stringify([{ counter: '1' }, { ...STORED[0], claims, verdict }]));
  expect(others).toEqual([]);
  expect(record).toMatchObject({ names: STORED[0].names, claims: [], verdict: { passed: false, pod: 'unknown' } });
  expect(record.verdict.cause).toMatch(/^ \[2J x{295}$/);
});

it('keeps the annotation small, and forgets passes before failures', () => {
  const [failure] = parseRecords(JSON.stringify(STORED));
  const pass = (bundle) => ({ bundle, settings: 's', names: ['n'], claims: [], verdict: { passed: true, pod: 'a' } });
  let records = [failure];
  for (let index = 0; index < 20; index++) records = withNewRecord(records, pass('one'));
  expect(records.map(({ counter }) => counter)).toEqual([7, 20, 21, 22, 23, 24, 25, 26, 27]);
  for (let index = 0; index < 500; index++) records = withNewRecord(records, pass(`bundle-${index}`));
  expect(records).toHaveLength(MOST_RECORDS);
  expect(records[0]).toEqual(failure);
});

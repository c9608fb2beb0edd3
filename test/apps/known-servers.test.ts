import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { APP_NAMES } from '../../src/apps/known-servers.ts';

it('has a test of the real server for each row', () => {
  const texts = fs.readdirSync(import.meta.dirname).map((name) => fs.readFileSync(join(import.meta.dirname, name)));
  const tested = texts.flatMap((text) => /^testRows\((.*)\);/m.exec(text)?.[1].match(/\w+/g) ?? []);
  expect(tested.sort()).toEqual(APP_NAMES.toSorted());
});

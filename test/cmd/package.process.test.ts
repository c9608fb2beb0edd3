import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/build.ts';
import { needs } from '../support/needs.ts';
import { output } from '../support/processes.ts';
import { issue, tlsFields } from '../support/certs.ts';
import { NODE } from '../support/image.ts';
import { scene } from '../support/scene.ts';
import { tool } from '../support/tools.ts';

it('loads parsers, formats and sources only when they are used, and runs with no node_modules', async () => {
  const stage = scene();
  fs.cpSync(join(ROOT, 'dist'), stage.path('dist'), { recursive: true });
  const telltales = ['GetSecretValue', 'allowWatchBookmarks', 'piTable', 'BLOCK_AS_IMPLICIT_KEY'];
  const removed = telltales.map((word) =>
    fs.readdirSync(stage.path('dist')).filter((name) => fs.readFileSync(stage.path('dist', name)).includes(word)),
  );
  expect(removed.map((files) => files.length > 0)).toEqual([true, true, true, true]);
  for (const name of removed.flat()) fs.rmSync(stage.path('dist', name), { force: true });

  const fields = tlsFields(issue());
  await output(
    NODE,
    [stage.path('dist/certferry.js'), 'init', '--dir', stage.dir, '--source', stage.folder(fields).reference],
    { env: {} },
  );
  expect(stage.files()).toEqual(fields);
});

needs('actionlint')('the GitHub workflows', () => {
  it('pass actionlint', async () => {
    const workflows = fs.readdirSync(join(ROOT, '.github/workflows')).map((name) => `.github/workflows/${name}`);
    expect(await output(tool('actionlint'), workflows, { cwd: ROOT })).toBe('');
  });
});

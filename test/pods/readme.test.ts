import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/build.ts';
import { blocksOf } from '../support/pages.ts';
import { followInjectorPage, saveExample } from '../support/pod-injector.ts';
import { podScene } from '../support/pod-scene.ts';

it("follows the README's quick start to a verified rotation, and sees the output that it shows", async () => {
  const scene = await podScene();
  // --uses asks every sidecar that may read the Secret, and other tests break theirs on purpose.
  const adapt = (text) => text.replace('fleet --uses', 'fleet -l app=web --uses');
  const page = await followInjectorPage(scene, 'README.md', { adapt });
  const example = fs.readFileSync(join(ROOT, 'docs/examples/web.yaml'), 'utf8');
  saveExample(page);

  await page.run('Install');
  await page.run('Annotate');
  expect(example.replace(/^ +/gm, '')).toContain(page.take('Annotate'));
  await scene.cluster.ready('app=web');
  const printed = await page.run('Rotate');

  const shapeOf = (text) =>
    text
      .replace(/^\S+ +web-\S+-\S+/m, 'POD')
      .replace(/\b[\dA-F]{16,}\b/, 'SERIAL')
      .replace(/\d{4}-.*Z/, 'TIME')
      .replace(/ +/g, ' ');
  const shown = blocksOf('README.md').find(({ heading, language }) => heading === 'Rotate' && language === 'text');
  expect(shapeOf(printed)).toContain(shapeOf(shown.text));
  // These are how the image and the tests that run here were made.
  expect(page.unused()).toEqual(['Try it', 'Build']);
});

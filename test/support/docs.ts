import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { readAnnotations } from '../../src/config/read-annotations.ts';
import { writeConfig } from '../../src/config/sidecar-config.ts';
import { ROOT } from './build.ts';

/** The first code block of that language under a heading, so that tests run what the docs say. */
export function docBlock(page, heading, language = 'yaml') {
  const section = readFileSync(join(ROOT, 'docs', page), 'utf8').split(`# ${heading}\n`)[1];
  return new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(section)[1];
}

export const recipe = (heading) => parse(docBlock('tasks/recipes.md', heading));

/** The sidecar's settings that these annotations give, by their keys. */
export const settingsIn = (annotations) => writeConfig(readAnnotations(annotations).written);

export const recipeBundles = (heading) => parse(settingsIn(recipe(heading)).bundles);

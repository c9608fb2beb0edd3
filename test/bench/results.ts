// Each figure is printed as it is taken, and kept for the table in docs/reference/performance.md.
import { AsyncLocalStorage } from 'node:async_hooks';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { markdownTable } from '../../.config/generate/markdown.ts';
import { ROOT } from '../support/build.ts';

const PAGE = join(ROOT, 'docs/reference/performance.md');
const rows = [];

/** The name of the part that is running. Some run side by side. */
export const currentPart = new AsyncLocalStorage();

function print(measure, figure, verdict) {
  const outcome = verdict ? `  [${verdict.met ? 'met' : 'MISSED'}: ${verdict.target}]` : '';
  console.log(`${currentPart.getStore().padEnd(15)}${measure.padEnd(52)} ${figure}${outcome}`);
}

/** A figure for the page. Its target, and whether that is met, stay in the output. */
export function headline(measure, figure, verdict) {
  rows.push({ part: currentPart.getStore(), measure: measure.trim(), figure });
  print(measure, figure, verdict);
}

/** Any other figure. */
export const report = print;

export const atMost = (value, limit, unit = 'x') => ({ met: value <= limit, target: `at most ${limit}${unit}` });

/** A comparison with an earlier commit, which stays in the output. */
export const against = (measure, figure, ratio, limit = 1.1) =>
  print(measure, `${figure}; now ${ratio.toFixed(2)}x that`, atMost(ratio, limit));

/**
 * Reports one measure of every build: the working tree's against its target, and another commit's against the working
 * tree's. Each result has a `build`, a `figure` to show and a `value` of which less is better.
 */
export function compare(measure, [ours, ...others], say = report, limit = undefined) {
  say(measure, ours.figure, ours.verdict);
  for (const { build, figure, value } of others) against(`  at ${build.name}`, figure, ours.value / value, limit);
}

/** The page has a table for each `place`. */
export async function writeResults(place, conditions, parts) {
  const cells = parts.flatMap((name) =>
    rows
      .filter(({ part }) => part === name)
      .map(({ measure, figure }, index) => [index === 0 ? `\`${name}\`` : '', measure, figure]),
  );
  const table = markdownTable(['Part', 'Measure', 'Result'], cells);
  const page = readFileSync(PAGE, 'utf8').replace(
    new RegExp(`(<!-- measured: ${place} -->)[^]*?(<!-- end -->)`),
    (_, start, end) => `${start}\n\n${conditions}\n\n${table}\n\n${end}`,
  );
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
}

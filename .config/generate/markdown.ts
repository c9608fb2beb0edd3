import { readFileSync } from 'node:fs';

const cell = (text: string): string => text.replaceAll('|', '\\|');

export const markdownTable = (headings: string[], rows: string[][]): string =>
  [headings, headings.map(() => '-'), ...rows].map((cells) => `| ${cells.map(cell).join(' | ')} |`).join('\n');

/** Replaces, in order, what stands between each pair of markers in a page. */
export function filled(page: string, tables: string[]): string {
  return readFileSync(page, 'utf8').replace(
    /(<!-- generated: npm run generate -->)[^]*?(<!-- end -->)/g,
    (_, start, end) => `${start}\n\n${tables.shift()}\n\n${end}`,
  );
}

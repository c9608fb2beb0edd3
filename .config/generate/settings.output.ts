import { BUNDLE_SETTINGS, PROCESS_SETTINGS, flagOf, publicSettings, variableOf } from '../../src/config/settings.ts';
import { LIMITS } from '../../src/lib/limits.ts';
import { filled, markdownTable } from './markdown.ts';
import type { Table } from './schema.ts';

function settingsTable(table: Table, withKeys: boolean): string {
  const rows = Object.entries(publicSettings(table)).map(([key, { help, default: fallback }]) => [
    [variableOf(key), flagOf(key), ...(withKeys ? [key] : [])].map((name) => `\`${name}\``).join('<br>'),
    fallback ? `\`${fallback}\`` : '',
    help,
  ]);
  return markdownTable([withKeys ? 'Variable, flag, key' : 'Variable, flag', 'Default', 'Meaning'], rows);
}

function limitsTable(): string {
  const size = (bytes: number): string => (bytes >= 2 ** 20 ? `${bytes / 2 ** 20} MiB` : `${bytes / 1024} KiB`);
  const rows = Object.values(LIMITS).map(({ most, of }) => [
    of.replace(/^./, (letter) => letter.toUpperCase()),
    of.startsWith('bytes') ? size(most) : most.toLocaleString('en-US'),
  ]);
  return markdownTable(['What', 'At most'], rows);
}

const page = 'docs/reference/settings.md';

export default {
  [page]: filled(page, [settingsTable(PROCESS_SETTINGS, false), settingsTable(BUNDLE_SETTINGS, true), limitsTable()]),
};

// Writes what follows from the tables of settings and limits. With --check it only reports what has drifted.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { BUNDLE_NAME } from '../src/config/file.ts';
import { BUNDLE_SETTINGS, PROCESS_SETTINGS, flagOf, variableOf, type Setting } from '../src/config/settings.ts';
import { LIMITS } from '../src/core/limits.ts';

type Table = Readonly<Record<string, Setting>>;

const DRAFT = { $schema: 'http://json-schema.org/draft-07/schema#' };
const text = { type: 'string' };
const texts = { type: 'object', additionalProperties: text };
const flag = { type: 'boolean' };
const count = { type: 'integer', minimum: 0 };
const object = (properties: object): object => ({ type: 'object', additionalProperties: false, properties });

const SHAPES = {
  text,
  boolean: { type: ['boolean', 'string'] },
  list: { type: ['string', 'array'], items: text },
  command: { type: ['string', 'array'], items: text },
};

function properties(table: Table): Record<string, object> {
  const entries = Object.entries(table).map(([key, { kind, help, default: fallback }]) => {
    const value = kind.shape === 'boolean' ? fallback === 'true' : fallback;
    return [
      key,
      { description: help, ...SHAPES[kind.shape], default: value, ...(key === 'roleArn' && { pattern: '\\S' }) },
    ];
  });
  return Object.fromEntries(entries);
}

function bundles(overrides: object): object {
  const templates = { ...texts, description: 'Files to make from the fields, by name.' };
  return {
    type: ['object', 'null'],
    propertyNames: { pattern: BUNDLE_NAME.source },
    maxProperties: LIMITS.bundles.most,
    additionalProperties: object({ ...properties(BUNDLE_SETTINGS), templates, ...overrides }),
  };
}

function configSchema(): object {
  // certferry reads a mode from its text, so it needs no quotes here. Helm would turn 0440 into 288, so there it does.
  const fileMode = { ...properties(BUNDLE_SETTINGS).fileMode, type: ['string', 'integer'] };
  return {
    ...DRAFT,
    title: 'certferry config file',
    ...object({ bundles: bundles({ fileMode }) }),
    required: ['bundles'],
  };
}

function valuesSchema(): object {
  const settings = properties({ ...PROCESS_SETTINGS, ...BUNDLE_SETTINGS });
  // The chart sets it from `port`.
  delete settings.listen;
  return {
    ...DRAFT,
    ...object({
      global: { type: 'object' },
      mode: { enum: ['native', 'init', 'classic'] },
      name: text,
      image: object({ repository: text, tag: text, pullPolicy: { enum: ['Always', 'IfNotPresent', 'Never'] } }),
      settings: object(settings),
      bundles: bundles({}),
      runAsUser: count,
      runAsGroup: count,
      fsGroup: count,
      port: { type: 'integer', minimum: 1, maximum: 65535 },
      serviceAccount: object({ create: flag, name: text, irsaRoleArn: text, annotations: texts }),
      rbac: object({ create: flag, rollout: flag }),
      startupSeconds: count,
      resources: { type: 'object' },
      volumeSizeLimit: text,
      env: { type: 'array' },
      volumeMounts: { type: 'array' },
      podMonitor: object({ enabled: flag, labels: texts }),
      alerts: object({ enabled: flag, labels: texts, staleSeconds: count }),
    }),
  };
}

const markdownTable = (headings: string[], rows: string[][]): string =>
  [headings, headings.map(() => '-'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

function settingsTable(table: Table, withKeys: boolean): string {
  const rows = Object.entries(table).map(([key, { help, default: fallback }]) => [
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

/** Replaces, in order, what stands between each pair of markers in a page. */
function filled(page: string, tables: string[]): string {
  return readFileSync(page, 'utf8').replace(
    /(<!-- generated: npm run generate -->)[^]*?(<!-- end -->)/g,
    (_, start, end) => `${start}\n\n${tables.shift()}\n\n${end}`,
  );
}

const outputs = {
  'docs/config.schema.json': JSON.stringify(configSchema()),
  'charts/certferry/values.schema.json': JSON.stringify(valuesSchema()),
  'docs/settings.md': filled('docs/settings.md', [
    settingsTable(PROCESS_SETTINGS, false),
    settingsTable(BUNDLE_SETTINGS, true),
    limitsTable(),
  ]),
};

for (const [filepath, source] of Object.entries(outputs)) {
  const content = await format(source, { ...(await resolveConfig(filepath)), filepath });
  if (!process.argv.includes('--check')) {
    writeFileSync(filepath, content);
  } else if (!existsSync(filepath) || readFileSync(filepath, 'utf8') !== content) {
    console.error(`${filepath} is out of date. Run: npm run generate`);
    process.exitCode = 1;
  }
}

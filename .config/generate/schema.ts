import { BUNDLE_NAME } from '../../src/config/file.ts';
import { BUNDLE_SETTINGS, type Setting } from '../../src/config/settings.ts';
import { LIMITS } from '../../src/lib/limits.ts';

export type Table = Readonly<Record<string, Setting>>;

export const DRAFT = { $schema: 'http://json-schema.org/draft-07/schema#' };
export const text = { type: 'string' };
export const texts = { type: 'object', additionalProperties: text };
export const flag = { type: 'boolean' };
export const count = { type: 'integer', minimum: 0 };
export const object = (properties: object): object => ({ type: 'object', additionalProperties: false, properties });

const SHAPES = {
  text,
  boolean: { type: ['boolean', 'string'] },
  list: { type: ['string', 'array'], items: text },
  lines: { type: ['string', 'array'], items: text },
  command: { type: ['string', 'array'], items: text },
};

export function properties(table: Table): Record<string, object> {
  const entries = Object.entries(table).map(([key, { kind, help, default: fallback }]) => {
    const value = kind.shape === 'boolean' ? fallback === 'true' : fallback;
    return [
      key,
      { description: help, ...SHAPES[kind.shape], default: value, ...(key === 'roleArn' && { pattern: '\\S' }) },
    ];
  });
  return Object.fromEntries(entries);
}

export function bundles(overrides: object, table: Table = BUNDLE_SETTINGS): object {
  const templates = { ...texts, description: 'Files to make from the fields, by name.' };
  return {
    type: ['object', 'null'],
    propertyNames: { pattern: BUNDLE_NAME.source },
    maxProperties: LIMITS.bundles.most,
    additionalProperties: object({ ...properties(table), templates, ...overrides }),
  };
}

// How the value of a secret or a parameter becomes fields.
import type { Shape } from '../../../config/spec.ts';
import type { Fields, Reading } from '../../../lib/data.ts';
import { Fault } from '../../../lib/errors.ts';
import { readingOf } from '../source.ts';
import { isJson, membersOf } from './members.ts';
import { brokenJson, likelyMistake } from './mistakes.ts';

type Value = string | Uint8Array;

const isObject = (text: string): boolean => text.startsWith('{') && isJson(text);

/** One field, named after the last part of the value's name. */
const whole = (name: string, value: Value): Fields =>
  new Map([[name.split('/').findLast(Boolean) ?? name, Buffer.from(value)]]);

/** The top-level keys of a JSON object. Any other value is one field. */
export function fieldsOf(name: string, value: Value): Fields {
  if (typeof value !== 'string') return whole(name, value);
  const text = value.trim();
  if (isObject(text)) return membersOf(text);
  // A broken object, taken as one field, would replace the working files.
  const problem = brokenJson(text);
  if (problem) throw new Fault('refused', `${problem}, or add ?raw to take the text as it is`);
  return whole(name, value);
}

export function readingOfValue(name: string, version: string, value: Value, { raw, pointer }: Shape): Reading {
  // A pointer is followed later, from the whole value.
  if (raw || pointer) return readingOf(version, () => whole(name, value));
  const reading = readingOf(version, () => fieldsOf(name, value));
  if (reading.state !== 'present') return reading;
  if (typeof value !== 'string') return { ...reading, unstructured: {} };
  const text = value.trim();
  return isObject(text) ? reading : { ...reading, unstructured: { likelyMistake: likelyMistake(text) } };
}

// How a JSON secret becomes fields, and why a text is not the JSON object that somebody meant to store. No message
// quotes a value. The text is split without being rewritten, since `JSON.parse` would round a long number.
import type { Shape } from '../../../config/spec.ts';
import type { Fields, Reading } from '../../../lib/data.ts';
import { Fault, quote } from '../../../lib/errors.ts';
import { readingOf } from '../source.ts';

/** Where the string that opens at `start` closes. */
function endOfString(text: string, start: number): number {
  let index = start + 1;
  while (index < text.length && text[index] !== '"') index += text[index] === '\\' ? 2 : 1;
  return index;
}

function hasLineBreakInString(text: string): boolean {
  for (let start = text.indexOf('"'); start >= 0;) {
    const end = endOfString(text, start);
    if (end < text.length && /[\r\n]/.test(text.slice(start, end))) return true;
    start = text.indexOf('"', end + 1);
  }
  return false;
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The members of a valid JSON object or list, each value as its own text. A list's keys are 0, 1 and so on. */
function entriesOf(text: string): [string, string][] {
  const entries: [string, string][] = [];
  let depth = 0;
  let start = 1;
  let colon = 0;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') index = endOfString(text, index);
    else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
    else if (character === ':' && depth === 1) colon = index;
    if ((character === ',' && depth === 1) || depth === 0) {
      const key = colon > start ? (JSON.parse(text.slice(start, colon)) as string) : String(entries.length);
      const value = text.slice(Math.max(colon + 1, start), index).trim();
      if (value) entries.push([key, value]);
      start = index + 1;
    }
  }
  return entries;
}

export interface Members {
  readonly fields: Fields;
  /** A key whose value is null gives no field. */
  readonly nullFields: readonly string[];
}

/** The members of a valid JSON object or list. A string gives its content, and any other value its JSON text. */
export function membersOf(text: string): Members {
  const [fields, nullFields] = [new Map<string, Buffer>(), new Set<string>()];
  for (const [name, json] of entriesOf(text)) {
    if (fields.has(name) || nullFields.has(name))
      throw new Fault('refused', `its JSON has the key ${quote(name)} twice. Keep one`);
    const value = json.startsWith('"') ? (JSON.parse(json) as string) : json;
    // UTF-8 has no form for half a character, so the file would hold another value.
    if (/\p{Cs}/u.test(value))
      throw new Fault(
        'refused',
        `the value of ${quote(name)} has half of a \\u surrogate pair. Store binary data as base64`,
      );
    if (json === 'null') nullFields.add(name);
    else fields.set(name, Buffer.from(value));
  }
  return { fields, nullFields: [...nullFields] };
}

/** A reading of some members. What is wrong with them makes it unusable. */
export function readingOfMembers(version: string, parse: () => Members): Reading {
  let nullFields: readonly string[] = [];
  const reading = readingOf(version, () => {
    const members = parse();
    nullFields = members.nullFields;
    return members.fields;
  });
  return reading.state === 'present' && nullFields.length > 0 ? { ...reading, nullFields } : reading;
}

/** For text that can hardly be anything but a damaged JSON object. */
export function brokenJson(text: string): string | undefined {
  if (/^(```|\/\/).*\r?\n\{\s*"/.test(text)) return 'its JSON has a comment or a Markdown fence before it. Remove that';
  // A password may start with a brace, but not with a brace and a quoted key.
  if (!/^\{\s*(["'“”][^:]*:|"|$)/.test(text) || isJson(text)) return undefined;
  if (/^\{\s*'/.test(text)) return 'its JSON has single quotes. Write double quotes';
  if (/^\{\s*[“”]/.test(text)) return 'its JSON has typographic quotes. Write plain double quotes';
  if (hasLineBreakInString(text)) return 'its JSON has a raw line break inside a string. Write each one as \\n';
  return 'it starts like a JSON object but is not valid JSON. Check its quotes and commas';
}

const SLIPS: readonly (readonly [RegExp, string])[] = [
  [/^$/, 'it is empty or only white space, as when a variable was not set'],
  [
    /^(null|undefined|None|\[object Object\])$/,
    'it is what a program prints for a value that is missing or not encoded',
  ],
  [/^fileb?:\/\//i, "it is a file's address, not the file's content. Only the AWS CLI reads such an address"],
  [/^"\s*\{/, 'its JSON was encoded twice, or is wrapped in double quotes. Store the object itself'],
  [/^'\s*\{/, 'its JSON is wrapped in single quotes, which cmd.exe does not remove'],
  [/^\{(\s|\\[nrt])*\\+"/, 'the quotes of its JSON are escaped with backslashes. Store the JSON unescaped'],
  [/^\{\s*[\w.-]+\s*[:=]/, 'its JSON lost its double quotes, probably to a shell. Pass it from a file'],
  [/^\[\s*([\]{["\d-]|true|false|null)/, 'it is a JSON list, not an object'],
  [/^(\$\{?\w+\}?|\$\(.*\)|\{\{.*\}\})$/, 'it is a variable or a template that was not expanded'],
  [/^eyJ[\w+/-]+=*$/, 'its JSON is encoded as base64. Store the JSON itself'],
];

/** For text that is a fine value as a whole, but is a known slip where a JSON object was meant. */
export const likelyMistake = (text: string): string | undefined => SLIPS.find(([slip]) => slip.test(text))?.[1];

type Value = string | Uint8Array;

const isObject = (text: string): boolean => text.startsWith('{') && isJson(text);

/** One field, named after the last part of the value's name. */
const whole = (name: string, value: Value): Fields =>
  new Map([[name.split('/').findLast(Boolean) ?? name, Buffer.from(value)]]);

/** The top-level keys of a JSON object. Any other value is one field. */
export function fieldsOf(name: string, value: Value): Fields {
  if (typeof value !== 'string') return whole(name, value);
  const text = value.trim();
  if (isObject(text)) return membersOf(text).fields;
  // A broken object, taken as one field, would replace the working files.
  const problem = brokenJson(text);
  if (problem) throw new Fault('refused', `${problem}, or add ?raw to take the text as it is`);
  return whole(name, value);
}

export function readingOfValue(name: string, version: string, value: Value, { raw, pointer }: Shape): Reading {
  // A pointer is followed later, from the whole value.
  if (raw || pointer) return readingOf(version, () => whole(name, value));
  const text = typeof value === 'string' ? value.trim() : undefined;
  if (text !== undefined && isObject(text)) return readingOfMembers(version, () => membersOf(text));
  const reading = readingOf(version, () => fieldsOf(name, value));
  if (reading.state !== 'present') return reading;
  return { ...reading, unstructured: text === undefined ? {} : { likelyMistake: likelyMistake(text) } };
}

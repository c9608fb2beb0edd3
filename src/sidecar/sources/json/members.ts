// Splits JSON into fields without rewriting it: `JSON.parse` would round a long number.
import type { Fields } from '../../../lib/data.ts';
import { Fault, quote } from '../../../lib/errors.ts';

/** Where the string that opens at `start` closes. */
function endOfString(text: string, start: number): number {
  let index = start + 1;
  while (index < text.length && text[index] !== '"') index += text[index] === '\\' ? 2 : 1;
  return index;
}

export function hasLineBreakInString(text: string): boolean {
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

/** The fields of a valid JSON object or list. A string gives its content, and any other value its JSON text. */
export function membersOf(text: string): Fields {
  const fields = new Map<string, Buffer>();
  for (const [name, json] of entriesOf(text)) {
    if (fields.has(name)) throw new Fault('refused', `its JSON has the key ${quote(name)} twice. Keep one`);
    fields.set(name, Buffer.from(json.startsWith('"') ? (JSON.parse(json) as string) : json));
  }
  return fields;
}

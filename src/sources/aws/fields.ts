import type { Fields } from '../../core/data.ts';
import { Fault, quote } from '../../core/errors.ts';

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

/** The members of a valid JSON object, each value as its own text: `JSON.parse` would round a long number. */
function membersOf(text: string): [string, string][] {
  const members: [string, string][] = [];
  let [depth, start, colon] = [0, 1, 0];
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') index = endOfString(text, index);
    else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
    else if (character === ':' && depth === 1) colon = index;
    if (colon > start && ((character === ',' && depth === 1) || depth === 0)) {
      members.push([JSON.parse(text.slice(start, colon)) as string, text.slice(colon + 1, index).trim()]);
      start = index + 1;
    }
  }
  return members;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The top-level keys of a JSON object. Any other value is one field, named after the last part of the secret's name. */
export function fieldsOf(secretName: string, value: string | Uint8Array): Fields {
  const whole = (): Fields => new Map([[secretName.split('/').findLast(Boolean) ?? secretName, Buffer.from(value)]]);
  if (typeof value !== 'string') return whole();
  const text = value.trim();
  if (/^(```|\/\/).*\r?\n\{\s*"/.test(text)) {
    throw new Fault('refused', 'its JSON has a comment or a Markdown fence before it. Remove that');
  }
  if (!text.startsWith('{')) return whole();
  if (!isJson(text)) {
    // A password may start with a brace. But a broken object, taken as one field, would replace the working files.
    if (!/^\{\s*(["'“”][^:]*:|"|$)/.test(text)) return whole();
    throw new Fault(
      'refused',
      hasLineBreakInString(text)
        ? 'its JSON has a raw line break inside a string. Write each one as \\n'
        : 'it starts like a JSON object but is not valid JSON. Check its quotes and commas',
    );
  }
  const fields = new Map<string, Buffer>();
  for (const [name, json] of membersOf(text)) {
    if (fields.has(name)) throw new Fault('refused', `its JSON has the key ${quote(name)} twice. Keep one`);
    fields.set(name, Buffer.from(json.startsWith('"') ? (JSON.parse(json) as string) : json));
  }
  return fields;
}

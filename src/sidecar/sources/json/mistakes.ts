// Why a text is not the JSON object that somebody meant to store. No answer quotes the text.
import { hasLineBreakInString, isJson } from './members.ts';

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

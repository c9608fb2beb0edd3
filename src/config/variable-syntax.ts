// How the settings for variables are written: a line for each.
import { quote, within, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { linesOf, type Kind } from './kinds.ts';
import { parseReference } from './parse-reference.ts';
import { splitOnce } from './reference-options.ts';
import type { FedVariable, WatchedKeys } from './variables.ts';

/** What every Kubernetes release accepts as the name of a variable, and as a key of an env file. */
const NAME = /^[A-Za-z_][\w.-]{0,127}$/;

function lines<T>(parse: (lines: readonly string[]) => T): Kind<T> {
  return {
    hint: 'lines',
    shape: 'list',
    parse(input) {
      const filled = linesOf(input).filter((line) => !line.startsWith('#'));
      enforce('fields', filled.length);
      return parse(filled);
    },
  };
}

function parseVariable(line: string, index: number): FedVariable {
  const [name = '', text] = splitOnce(line, '=').map((part) => part?.trim());
  // The line is not shown: it may be a secret that was pasted where its reference belongs.
  if (text === undefined || name.includes('://'))
    throw wrongSetting(`write entry ${index + 1} as NAME=REFERENCE, such as DB_PASSWORD=secret://db#password`);
  if (!NAME.test(name))
    throw wrongSetting(
      `${quote(name)} cannot name a variable; use up to 128 letters, digits and _.-, with a letter or "_" first`,
    );
  try {
    if (/[\s,][\w.-]+=\S+:\/\//.test(text)) throw wrongSetting('put each variable on a line of its own, after a "|"');
    if (/^["']/.test(text)) throw wrongSetting('write the reference without quotes');
    if (/\s#/.test(text)) throw wrongSetting('put a comment on a line of its own, and no space before #FIELD');
    return { name, reference: parseReference(text) };
  } catch (error) {
    throw within(`the variable ${name}`, error);
  }
}

export const fedVariables: Kind<readonly FedVariable[]> = lines((entries) => {
  const variables = entries.map(parseVariable);
  const seen = new Set<string>();
  const twice = variables.find(({ name }) => seen.size === seen.add(name).size);
  if (twice) throw wrongSetting(`the variable ${twice.name} is given twice; keep one`);
  return variables;
});

function parseWatched(line: string): WatchedKeys {
  const [text = '', word = 'except', ...except] = line.split(/\s+/);
  if (word !== 'except') throw wrongSetting('write each line as REFERENCE, or as REFERENCE except KEY KEY');
  return { reference: parseReference(text), except };
}

export const watchedVariables: Kind<readonly WatchedKeys[]> = lines((entries) => entries.map(parseWatched));

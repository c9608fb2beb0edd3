import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { FILTERS, type Filter, type Template } from './spec.ts';

// As in Go's templates, which are what a rendered file most often has to hold.
const LITERAL_BRACES = '"{{"';

function parseFilter(typed: string): Filter {
  const filter = FILTERS.find((name) => name === typed.toLowerCase());
  if (!filter) throw wrongSetting(`unknown filter ${quote(typed)}; use ${FILTERS.join(', ')}`);
  return filter;
}

/** Splits a template into text and `{{ FIELD | FILTER }}` expressions. */
export function parseTemplate(text: string): Template {
  const parts: Template[number][] = [];
  let position = 0;
  for (let open = text.indexOf('{{'); open >= 0; open = text.indexOf('{{', position)) {
    // In "{{{", the first brace is text.
    while (text[open + 2] === '{') open++;
    const close = text.indexOf('}}', open);
    if (close < 0) throw wrongSetting('a "{{" is never closed; add "}}"');
    const [field, ...filters] = text
      .slice(open + 2, close)
      .split('|')
      .map((word) => word.trim());
    if (!field) throw wrongSetting('an expression is empty; write {{ FIELD }}');
    enforce('filters', filters.length);
    const isLiteral = field === LITERAL_BRACES && filters.length === 0;
    parts.push(text.slice(position, open), isLiteral ? '{{' : { field, filters: filters.map(parseFilter) });
    position = close + 2;
  }
  return [...parts, text.slice(position)];
}

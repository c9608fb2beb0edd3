// How SELECTOR and NAMESPACES are written.
import { quote, wrongSetting } from '../lib/errors.ts';
import { list, single, type Kind } from './kinds.ts';

const WORD = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const KEY = `(?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?${WORD}`;
const VALUE = `(?:${WORD})?`;
// The API server's grammar, once the spaces around operators are gone.
const REQUIREMENT = new RegExp(
  `^(?:!?${KEY}|${KEY}(?:(?:==?|!=)${VALUE}|[<>]\\d{1,18}| (?:in|notin)\\(${VALUE}(?:,${VALUE})*\\)))$`,
);
/** A comma in brackets parts values, not requirements. */
const UP_TO_COMMA = /(?:^|,)((?:[^,(]+|\([^)]*\)?)*)/g;

export const labelSelector: Kind<string> = single('selector', (text) => {
  const selector = text.replace(/\s+/g, ' ').replace(/ ?([!=<>(),]) ?/g, '$1');
  const wrong = [...selector.matchAll(UP_TO_COMMA)]
    .map(([, part = '']) => part)
    .find((requirement) => !REQUIREMENT.test(requirement));
  if (wrong === undefined) return selector;
  throw wrongSetting(
    `${quote(wrong || text)} is not a label selector; write one as for kubectl -l, such as example.com/gateway=public`,
  );
});

export const namespaces: Kind<readonly string[]> = list('namespaces', (items) => {
  const wrong = items.find((item) => !/^(\*|[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)$/i.test(item));
  if (wrong !== undefined)
    throw wrongSetting(`${quote(wrong)} is not a namespace; use letters, digits and "-", or * alone for all`);
  return items.includes('*') ? ['*'] : [...new Set(items.map((item) => item.toLowerCase()))];
});

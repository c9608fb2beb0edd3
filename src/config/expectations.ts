import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { quote, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { checkPathIsWhole, list, type Kind } from './kinds.ts';
import { parseReference } from './parse-reference.ts';
import type { Reference } from './spec.ts';

const DNS_NAME = /^(?![\d.]+$)(\*\.)?([\w-]{1,63}\.)*[\w-]{1,63}$/;

/** A name as a certificate spells it. The prefixes are those that openssl prints. */
function parseName(typed: string): string {
  const text = typed.replace(/^(DNS|IP|URI):/i, '');
  const address = text.replace(/^\[(.*)\]$/, '$1');
  if (isIP(address) && !address.includes('%')) return address;
  if (/^([a-z][a-z\d+.-]*:\/\/|urn:)[!-~]+$/i.test(text)) return text;
  if (/^[^:]+:\d+$|\]:\d+$/.test(text))
    throw wrongSetting(`${quote(typed)} has a port, which no certificate names; remove it`);
  const name = (/^[!-~]*$/.test(text) ? text.toLowerCase() : domainToASCII(text)).replace(/\.$/, '');
  if (name.length <= 253 && DNS_NAME.test(name)) return name;
  throw wrongSetting(
    `${quote(typed)} is not a DNS name, an IP address or a URI; write web.example.com, *.example.com, 10.0.0.1 or spiffe://example.com/web`,
  );
}

export const expectedNames: Kind<readonly string[]> = list('names', (items) => [...new Set(items.map(parseName))]);

export const expectedFields: Kind<readonly string[]> = list('fields', (items) => {
  enforce('fields', items.length);
  return [...new Set(items)];
});

/** References to CAs, and `public` for the public roots. */
export const caReferences: Kind<readonly (Reference | 'public')[]> = list('references', (items) => {
  enforce('references', items.length);
  return items.map((item, index) => {
    if (item.toLowerCase() === 'public') return 'public';
    checkPathIsWhole(item, items[index - 1]);
    if (!/^(\.*\/|arn:)|:\/\//.test(item))
      throw wrongSetting(
        "write where the CA's certificate is, such as configmap://roots or ./root.crt, or public; a CA's name proves nothing",
      );
    return parseReference(item);
  });
});

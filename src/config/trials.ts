// How the settings of trials and gates are written.
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { linesOf, list, matching, verifyAddress, type Kind } from './kinds.ts';
import { KUBERNETES_NAME } from './parse-reference.ts';
import { splitOnce } from './reference-options.ts';
import type { BundleSettings, Upstream } from './spec.ts';

function parseHeader(line: string): [string, string] {
  const [name, value] = splitOnce(line, ':').map((part) => part?.trim());
  try {
    if (name === undefined || value === undefined) throw new TypeError();
    validateHeaderName(name);
    validateHeaderValue(name, value);
    return [name, value];
  } catch {
    // The line is not quoted, since it may hold a token.
    throw wrongSetting('write each header on a line of its own, as Name: value');
  }
}

export const headers: Kind<BundleSettings['healthHeaders']> = {
  hint: 'headers',
  shape: 'list',
  parse: (input) => linesOf(input).map(parseHeader),
};

function parseUpstream(text: string): Upstream {
  if (/^http:/i.test(text)) throw wrongSetting('an http URL shows nothing about a certificate; write https://');
  if (!/^https:/i.test(text)) return verifyAddress.parse(text);
  if (!URL.canParse(text)) throw wrongSetting('write a URL such as https://api.example.com/healthz');
  const { hostname, port, href } = new URL(text);
  return { protocol: 'tls', host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || 443), url: href };
}

export const upstreams: Kind<readonly Upstream[]> = list('servers', (items) => {
  enforce('references', items.length);
  return items.map(parseUpstream);
});

export const leaseName: Kind<string> = matching('name', KUBERNETES_NAME, 'write the name of a Lease, such as web');

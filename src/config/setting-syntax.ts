// The kinds of value that only one or two settings have.
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { APP_NAMES } from '../apps/known-servers.ts';
import { quote, within, wrongSetting } from '../lib/errors.ts';
import { enforce } from '../lib/limits.ts';
import { checkPathIsWhole, linesOf, list, ofReferences, single, verifyAddress, type Kind } from './kinds.ts';
import { KUBERNETES_NAME, parseReference } from './parse-reference.ts';
import { splitOnce } from './reference-options.ts';
import {
  CA_TARGET_KINDS,
  keptSecretOf,
  type BundleSettings,
  type CaTarget,
  type Reference,
  type Upstream,
} from './spec.ts';
import { nearest } from './suggest.ts';
import type { FedVariable, WatchedKeys } from './variables.ts';

/** Names that people use, and that resemble the wrong row or none. */
const ALSO_KNOWN_AS: Readonly<Record<string, string>> = { apache: 'httpd', apache2: 'httpd' };

export const appName: Kind<string> = single('name', (text) => {
  const name = text.toLowerCase().replace(/^openresty$/, 'nginx');
  if (APP_NAMES.includes(name)) return name;
  const near = nearest(name, [...APP_NAMES, ...Object.keys(ALSO_KNOWN_AS)]);
  const hint = near ? `; did you mean "${ALSO_KNOWN_AS[near] ?? near}"?` : '.';
  throw wrongSetting(`${quote(text)} is not known${hint} The names are ${APP_NAMES.join(', ')}`);
});

/** What kubectl takes for each kind: singular or plural, then perhaps a version and the group or its first part. */
const SPELLINGS: Readonly<Record<CaTarget['kind'], RegExp>> = {
  validatingwebhookconfiguration: /^validatingwebhookconfigurations?((\.v1)?\.admissionregistration(\.k8s\.io)?)?$/,
  mutatingwebhookconfiguration: /^mutatingwebhookconfigurations?((\.v1)?\.admissionregistration(\.k8s\.io)?)?$/,
  crd: /^(crd|customresourcedefinition)s?((\.v1)?\.apiextensions(\.k8s\.io)?)?$/,
  apiservice: /^apiservices?((\.v1)?\.apiregistration(\.k8s\.io)?)?$/,
  provider: /^providers?((\.v1(alpha1|beta1))?\.externaldata(\.gatekeeper\.sh)?)?$/,
};

/** A target that does not exist holds up nothing, so a name that can never exist has to be caught here. */
const NAME_FORMS: Partial<Record<CaTarget['kind'], string>> = {
  crd: 'PLURAL.GROUP, such as widgets.example.com',
  apiservice: 'VERSION.GROUP, such as v1beta1.metrics.k8s.io',
};

function parseTarget(item: string): CaTarget {
  const [typed, name] = splitOnce(item, '/');
  if (!typed || !name)
    throw wrongSetting(`${quote(item)} is not KIND/NAME; write one such as crd/widgets.example.com, with no spaces`);
  const kind = CA_TARGET_KINDS.find((known) => SPELLINGS[known].test(typed.toLowerCase()));
  if (!kind) throw wrongSetting(`the kind ${quote(typed)} is not known; use one of ${CA_TARGET_KINDS.join(', ')}`);
  if (name.includes('/'))
    throw wrongSetting(`${quote(item)} has more than one slash; these objects have no namespace, so write KIND/NAME`);
  if (!KUBERNETES_NAME.test(name))
    throw wrongSetting(`${quote(name)} cannot be the name of an object; use lower-case letters, digits, - and .`);
  const form = NAME_FORMS[kind];
  if (form && !name.includes('.')) throw wrongSetting(`${quote(item)} lacks its group; write the name as ${form}`);
  return { kind, name };
}

export const caTargets: Kind<readonly CaTarget[]> = list('targets', (items) => {
  enforce('references', items.length);
  return [...new Map(items.map(parseTarget).map((target) => [`${target.kind}/${target.name}`, target])).values()];
});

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

export const expectedNames: Kind<readonly string[]> = {
  ...list('names', (items) => [...new Set(items.map(parseName))]),
  takesPodName: true,
};

export const expectedFields: Kind<readonly string[]> = list('fields', (items) => {
  enforce('fields', items.length);
  return [...new Set(items)];
});

/** References to CAs, and `public` for the public roots. */
export const caReferences: Kind<readonly (Reference | 'public')[]> = ofReferences(
  list('references', (items) => {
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
  }),
);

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
  shape: 'lines',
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

export const leaseName: Kind<string> = single('name', (text) => {
  if (!KUBERNETES_NAME.test(text)) throw wrongSetting('write the name of a Lease, such as web');
  if (!KUBERNETES_NAME.test(keptSecretOf(text))) throw wrongSetting('write a name of at most 243 characters');
  return text;
});

/** What every Kubernetes release accepts as the name of a variable, and as a key of an env file. */
const NAME = /^[A-Za-z_][\w.-]{0,127}$/;

/** A line's reference comes first, or after its NAME=. */
const REFERENCE_IN_LINE = /^([^#=:\r\n]*=)?[^\S\r\n]*([a-z-]+:\/\/\S+)/gim;

function lines<T>(parse: (lines: readonly string[]) => T): Kind<T> {
  return {
    hint: 'lines',
    shape: 'lines',
    mapReferences: (input, change) =>
      [input]
        .flat()
        .join('\n')
        .replace(REFERENCE_IN_LINE, (_, name: string = '', text: string) => name + change(text)),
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

function parseVariables(entries: readonly string[]): FedVariable[] {
  const variables = entries.map(parseVariable);
  const seen = new Set<string>();
  const twice = variables.find(({ name }) => seen.size === seen.add(name).size);
  if (twice) throw wrongSetting(`the variable ${twice.name} is given twice; keep one`);
  return variables;
}

export const fedVariables: Kind<readonly FedVariable[]> = { ...lines(parseVariables), takesPodName: true };

function parseWatched(line: string): WatchedKeys {
  const [text = '', word = 'except', ...except] = line.split(/\s+/);
  if (word !== 'except') throw wrongSetting('write each line as REFERENCE, or as REFERENCE except KEY KEY');
  return { reference: parseReference(text), except };
}

export const watchedVariables: Kind<readonly WatchedKeys[]> = lines((entries) => entries.map(parseWatched));

// certferry's own parsers, each with a good input and the tokens that matter to it.
import { parseConfig } from '../../src/config/file.ts';
import { parseReference } from '../../src/config/parse-reference.ts';
import { parseTemplate } from '../../src/config/template.ts';
import { Budget } from '../../src/lib/limits.ts';
import { readEvents } from '../../src/kube/watch.ts';
import { decodeMaterial } from '../../src/pki/decode.ts';
import { fieldsOf } from '../../src/sidecar/sources/json/fields.ts';
import { issue } from './certs.ts';

const leaf = issue();

/** `opening` leads into the part of the parser where a long run does the most harm. */
function parser(parse, sample, opening, tokens) {
  const worst = (size) => tokens.map((token) => `${opening}${token.repeat(size / token.length)}!${sample.slice(-30)}`);
  return { parse, sample, tokens, worst };
}

const inSmallChunks = (text) => (text.match(/[^]{1,64}/g) ?? []).map((chunk) => Buffer.from(chunk));

export const PARSERS = {
  references: parser(parseReference, 'aws-sm://prod/web?stage=A&optional#tls.crt', 'secret://', [
    '#',
    '?',
    '&',
    '=',
    '/',
    'a',
    'a.',
    '-',
    '://',
    'arn:',
  ]),
  'PEM repair': parser(
    (text) => decodeMaterial(Buffer.from(text), [], new Budget()),
    leaf.cert + leaf.key,
    '-----BEGIN CERTIFICATE-----',
    ['-', '-----BEGIN ', '-----END X-----', '\\', '\\n', ' ', '=', 'A', 'Proc-Type: 4,ENCRYPTED'],
  ),
  templates: parser(parseTemplate, 'a={{ api-key | json | properties }};\nb={{b}}', '{{', [
    '{',
    '}',
    '{{a}}',
    '|',
    ' ',
    '|json',
  ]),
  config: parser(
    (text) => parseConfig(Buffer.from(text), { dir: '/', defaults: new Map(), environment: {} }),
    'bundles:\n  a: &a\n    source: [secret://a]\n    splay: 1s\n    templates:\n      t: |\n        {{ a }}\n  b: { <<: *a }\n',
    'bundles:\n  a:\n    ca: secret://a\n    splay: ',
    [
      '1s',
      '9',
      ' ',
      '\n',
      ': ',
      '- ',
      '? ',
      '[',
      '{',
      ']',
      '"',
      '#',
      '*a ',
      '&a ',
      '!!set ',
      '!!binary ',
      '<<: ',
      '\n    a: b',
      '\n---\n',
    ],
  ),
  'the watch stream': parser(
    (text) => readEvents(inSmallChunks(text), () => {}),
    '{"type":"MODIFIED","object":{"metadata":{"resourceVersion":"1"}}}\n',
    '',
    [
      '\n',
      '[',
      '{"a":',
      '"',
      'null',
      '"ERROR"',
      ' ',
      '{"type":"ADDED","object":{"metadata":{"resourceVersion":"1"}}}\n',
    ],
  ),
  'JSON secrets': parser((text) => fieldsOf('a', text), '{"a": "b\\n", "c": [1, {"d": 2}]}', '{"a":', [
    '"',
    '\\',
    '[',
    '{',
    ',',
    ':',
    ' ',
    '\n',
    '""',
  ]),
};

import { readFileSync } from 'node:fs';
import Ajv from 'ajv';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { parseConfig } from '../../src/config/file.ts';
import { gather } from '../../src/config/environment.ts';
import { parseReference } from '../../src/config/parse-reference.ts';
import { readOptions } from '../../src/config/options.ts';
import { docBlock } from '../support/docs.ts';
import { specOf } from '../support/specs.ts';

const ARN = 'arn:aws-cn:secretsmanager:cn-north-1:111122223333:secret:a/b-AbCdEf';
const load = (text, flags = {}) =>
  parseConfig(Buffer.from(text), { dir: '/d', defaults: gather({}, flags), environment: {} });

it.each([
  [
    'secret://shop/web.tls#a#b?c',
    { origin: { kind: 'secret', namespace: 'shop', name: 'web.tls' }, field: 'a#b?c', optional: false },
  ],
  ['ConfigMap://a?Optional&base64', { label: 'configmap://a', optional: true, base64: true }],
  [
    'aws-sm://a+b@c=d?version=1&region=EU-west-1#x y',
    { label: 'aws-sm://a+b@c=d?region=eu-west-1&version=1', field: 'x y' },
  ],
  [`${ARN}?stage=AWSPENDING`, { origin: { id: ARN, region: 'cn-north-1' }, label: `aws-sm://${ARN}?stage=AWSPENDING` }],
  ['file:///a/%20/../b/', { origin: { path: '/a/b' } }],
])('reads the reference %s', (text, expected) => expect(parseReference(text)).toMatchObject(expected));

it.each([
  `${ARN}?region=us-east-1`,
  'secret://a?stage=x',
  'secret://a?optional=false',
  'secret://../a',
  'secret://a#',
  'aws-sm://',
  'vault://a',
])('refuses the reference %s', (text) =>
  expect(() => parseReference(text)).toThrow(expect.objectContaining({ code: 'settings' })),
);

it.each(
  Object.entries({ '500ms': 500, ' 1H30m\r\n': 5_400_000, '1h 30m': 5_400_000, '1.5s': 1500, '7d': 604_800_000, 0: 0 }),
)('reads the duration %j', (splay, milliseconds) =>
  expect(specOf({ source: 'secret://a', splay }).splay).toBe(milliseconds),
);

it('ignores stray spaces around the items of a YAML list', () => {
  expect(load('bundles: { a: { source: [" secret://a ", " "], formats: ["env "] } }')).toEqual(
    load('bundles: { a: { source: secret://a, formats: env } }'),
  );
});

const CONFIG = `bundles:
  web: &web
    source: secret://a, secret://b
    fileMode: 0440
    required: no
    templates:
      out: |
        a={{ a }}
        b
  007:
    <<: *web
    source: [secret://c]
    pidFile: /run/pid
    formats: ~
`;

it('takes modes and names from their text, merges aliases, and lets a bundle override the defaults', () => {
  const [web, other] = load(CONFIG, { process: 'nginx', formats: 'der' });
  expect(web).toMatchObject({
    dir: '/d/web',
    fileMode: 0o440,
    required: false,
    process: 'nginx',
    formats: ['der'],
    source: { length: 2 },
  });
  expect(other).toMatchObject({
    name: '007',
    fileMode: 0o440,
    process: undefined,
    pidFile: '/run/pid',
    formats: [],
    source: { length: 1 },
  });
});

it('reads the same with CRLF, a BOM and a document marker', () => {
  expect(load(`\ufeff---\n${CONFIG}\n\n`.replaceAll('\n', '\r\n'))).toEqual(load(CONFIG));
});

it.each([
  ['bundle: {}', 'line 1, top level: unknown key "bundle"; did you mean "bundles"?'],
  ['bundles:\n  a:\n    RoleARN: x', 'line 3, bundles.a: unknown key "RoleARN"; did you mean "roleArn"?'],
  ['bundles:\n  a: { pollInterval: 1s }', 'set CERTFERRY_POLL_INTERVAL'],
  ['bundles:\n  a: { ca: secret://a, roleArn: null }', 'bundles.a.roleArn: it is empty'],
  ['bundles:\n  a: { ca: secret://a, roleArn: [] }', 'bundles.a.roleArn: it is empty'],
  ['bundles:\n  a: {}\n  a: {}', 'line 3: "a" appears twice'],
  ['bundles:\n  ../a: {}', 'cannot name a folder'],
  ['bundles:\n  a: {}', 'line 2, bundles.a: there is nothing to fetch; set source, cert or ca'],
  ['bundles:\n\ta: {}', 'line 2: this is not valid YAML: indent with spaces'],
  [
    'bundles:\n  a:\n    ca: secret://a\n    templates:\n      t: {{ a }}',
    'line 5: quote a value that starts with "{{"',
  ],
  [
    'bundles:\n  a:\n    ca: secret://a\n    templates:\n      t: x{{ a | html }}',
    'line 5, bundles.a.templates."t": unknown filter "html"',
  ],
  ['```yaml\nbundles: {}\n```\n', 'it begins with a Markdown fence'],
  ['bundles:\r  a:\r    ca: secret://a\r', 'bare CR'],
  ['bundles:\n  a:\n    ca:\u00a0secret://a\n    splay: 1s', 'line 3: this is not valid YAML: it has a no-break space'],
  ['# All of them\rbundles:\r  a:\r    ca: secret://a\r', 'line 1: this is not valid YAML: its lines end in a bare CR'],
  ['bundles:\n\u00a0\u00a0a:\n    ca: secret://a\n', 'line 2: this is not valid YAML: it has a no-break space'],
  ['bundles:\n  a:\n    ca: file:///my certs/ca.crt', 'bundles.a.ca: a space or a comma ends a reference'],
  ['bundles:\n  a:\n    cert: ./a\n    expectIssuer: ./my root.crt', 'a space or a comma ends a reference'],
  [Buffer.from('bundles: {} # Zoë', 'latin1'), 'save it as UTF-8'],
  [Buffer.from('\ufeffbundles: {}', 'utf16le'), 'save it as UTF-8'],
])('refuses the config %j', (text, message) => expect(() => load(text)).toThrow(message));

it('has a JSON Schema that agrees with it on the documented config and on a misspelt key', () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(
    JSON.parse(readFileSync('docs/config.schema.json', 'utf8')),
  );
  const documented = docBlock('concepts/bundles.md', 'The config file');
  expect([isValid(parse(documented)), load(documented).length]).toEqual([true, 2]);
  expect(isValid(parse(documented.replace('roleArn', 'rolArn')))).toBe(false);
});

it('takes public after the path of a CA', () =>
  expect(load('bundles:\n  a:\n    ca: ./root.crt, public')[0].ca).toMatchObject([{}, 'public']));

it('says in an error which bundle and key it is about', () => {
  const thrownBy = (bundle) => () => load(`bundles:\n  a: { ca: secret://a }\n  b: ${bundle}`);
  expect(thrownBy('{ ca: secret://a, splay: soon }')).toThrow(expect.objectContaining({ bundle: 'b', key: 'splay' }));
  expect(thrownBy('{ ca: secret://a, trial: 5s }')).toThrow(expect.objectContaining({ bundle: 'b', key: 'trial' }));
});

it('takes a default about leaves beside a bundle of CAs, and refuses it as the setting of that bundle', () => {
  const [roots] = load('bundles: { roots: { ca: secret://a, splay: 1s } }', { expectNames: 'web', splay: '2s' });
  expect(roots.inherited).toEqual(['expectNames']);
  expect(() => load('bundles: { roots: { ca: secret://a, expectNames: web } }')).toThrow('also set cert or source');
});

it.each([
  [' Auto\n', 'auto'],
  ['OFF', []],
  [
    ':443, postgres://db:5432',
    [
      { protocol: 'tls', host: '127.0.0.1', port: 443 },
      { protocol: 'postgres', host: 'db', port: 5432 },
    ],
  ],
])('reads VERIFY_ADDRESS %j', (verifyAddress, expected) =>
  expect(specOf({ source: 'secret://a', verifyAddress }).verifyAddress).toEqual(expected),
);

it.each([
  [{ signal: 'SIGTERM' }, 60_000],
  [{ signal: 'SIGQUIT', splay: '' }, 60_000],
  [{ signal: 'SIGTERM', splay: '0s' }, 0],
  [{ signal: 'SIGHUP' }, 0],
])('with %j, spreads the replicas over %i ms', (settings, splay) =>
  expect(specOf({ source: 'secret://a', process: 'app', ...settings }).splay).toBe(splay),
);

it.each([
  ['CERTFERY_EXPECT_NAMES', 'CERTFERRY_EXPECT_NAMES'],
  ['CERT_FERRY_EXPECT_NAMES', 'CERTFERRY_EXPECT_NAMES'],
  ['CERTFRERY_TRIAL', 'CERTFERRY_TRIAL'],
  ['EXPECT_NAMES', 'CERTFERRY_EXPECT_NAMES'],
  ['ROLE_ARN', 'CERTFERRY_ROLE_ARN'],
  ['CERTFERRY_VERIFY_PORT', 'CERTFERRY_VERIFY_ADDRESS'],
])('refuses the variable %s, and gives the full name', (variable, meant) =>
  expect(() => readOptions({ [variable]: '8443' }, { source: 'secret://a' })).toThrow(meant),
);

it("takes no notice of a Service's variables, of common names, or of a name that is also given in full", () => {
  const environment = {
    CERTFERRY_PORT: 'tcp://10.0.0.1:443',
    CERTFERRY_VERIFY_PORT: 'tcp://10.0.0.1:443',
    CERTFERRY_INJECTOR_SERVICE_PORT: '443',
    CERTFERRY_INJECTOR_SERVICE_PORT_HTTPS: '443',
    CERTFERRY_INJECTOR_PORT_443_TCP_PORT: '443',
    CERT_MANAGER_SERVICE_HOST: '10.0.0.2',
    CERTBOT_DIR: '/a',
    CERT_DIR: '/a',
    APP: 'shop',
    DIR: '/a',
    LOG_LEVEL: 'debug',
    EXPECT_NAMES: 'other',
  };
  expect([...gather(environment, { expectNames: 'web' }).keys()]).toEqual(['expectNames']);
});

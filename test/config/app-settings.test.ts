import { readFileSync, readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { APP_NAMES } from '../../src/apps/known-servers.ts';
import { readOptions } from '../../src/config/options.ts';
import { judgeKey } from '../../src/sidecar/inspect/key-access.ts';
import { issue, tlsFields } from '../support/certs.ts';
import { planned } from '../support/specs.ts';

const specOf = (flags, environment = {}) => readOptions(environment, { source: 'secret://tls', ...flags }).bundles.spec;

it('has a real server under test for each row', () => {
  const files = readdirSync('test/apps').filter((name) => /^apps-|\.slow\./.test(name));
  const tested = files.flatMap((name) => readFileSync(`test/apps/${name}`, 'utf8').match(/(?<=')\w+(?=')/g));
  expect(tested.sort()).toEqual(APP_NAMES.toSorted());
});

describe('APP', () => {
  it.each(['haproxy', 'mongodb'])("%s takes a Secret that has cert-manager's tls-combined.pem", async (app) => {
    const leaf = issue();
    const a = { ...tlsFields(leaf), 'tls-combined.pem': `${leaf.key}\n${leaf.cert}` };
    const filesWith = async (more) => (await planned({ source: 'secret://a', app, ...more }, { a })).files;
    expect(await filesWith({ adopted: 'true' })).toEqual(a);
    expect(await filesWith({})).toEqual({ ...a, 'tls-combined.pem': leaf.cert + leaf.key });
  });

  it('gives the defaults of its row, however its name is typed', () => {
    expect(specOf({ app: ' Postgres\r\n' })).toMatchObject({
      process: 'postgres',
      signal: 'SIGHUP',
      fileMode: 0o600,
      verifyAddress: [{ protocol: 'postgres', host: '127.0.0.1', port: 5432 }],
      trial: 10_000,
    });
  });

  it.each([
    ['haproxy', { signal: 'TERM' }, { process: 'haproxy', signal: 'SIGTERM' }],
    ['haproxy', { pidFile: '/run/pid' }, { process: undefined, signal: 'SIGUSR2' }],
    ['haproxy', { reloadUrl: 'http://127.0.0.1/' }, { process: undefined, formats: ['combined'] }],
    ['redis', { signal: 'TERM' }, { process: 'redis-server', reloadCommand: undefined }],
    ['redis', { reloadCommand: 'own' }, { reloadCommand: ['own'] }],
    ['postgres', { fileMode: '0640', trial: '0s' }, { fileMode: 0o640, trial: 0 }],
    ['mysql', { verifyAddress: ':3307' }, { verifyAddress: [{ protocol: 'mysql', port: 3307 }] }],
    ['nats', { verifyAddress: 'tls://:4222' }, { verifyAddress: [{ protocol: 'tls' }] }],
    ['nginx', { verifyAddress: '' }, { verifyAddress: [], trial: 0 }],
    ['nginx', { source: '', ca: 'secret://ca' }, { signal: 'SIGHUP', verifyAddress: [], trial: 0 }],
    ['nginx', { verifyAddress: 'off' }, { trial: 0 }],
    ['postgres', { reloadPipes: '/pipes' }, { process: undefined, reloadCommand: expect.any(Array) }],
    ['OpenResty', {}, { app: 'nginx' }],
  ])('%s yields to %j', (app, flags, expected) => expect(specOf({ app, ...flags })).toMatchObject(expected));

  it('is a default for bundles, or the setting of one', async () => {
    const bundles = 'web: { source: "secret://a" }\ndb: { source: "secret://b", app: postgres }';
    const specs = await readOptions({}, { app: 'haproxy', bundles }).bundles.parse();
    expect(specs.map(({ signal, formats }) => [signal, formats])).toEqual([
      ['SIGUSR2', ['combined']],
      ['SIGHUP', []],
    ]);
  });

  it.each([
    ['postgresql', 'postgres'],
    ['mongo', 'mongodb'],
    ['Apache', 'httpd'],
    ['ngnix', 'nginx'],
  ])('answers %s with the nearest name', (app, nearest) =>
    expect(() => specOf({ app })).toThrow(new RegExp(`^--app: .*did you mean "${nearest}"`)),
  );

  it.each(['constructor', 'envoy', 'kafka'])('suggests nothing for %s, which is near no name', (app) =>
    expect(() => specOf({ app })).toThrow(`"${app}" is not known. The names are nginx, `),
  );

  it("shows what it came to, without a command's arguments or a hook's token", () => {
    expect(specOf({ app: 'mariadb' }).appSettings).toEqual({
      app: 'mariadb',
      reloadCommand: 'FLUSH LOCAL SSL',
      verifyAddress: 'mysql://127.0.0.1:3306',
      trial: '10s',
    });
    const { appSettings } = specOf({ app: 'redis', reloadCommand: 'own token', reloadUrl: 'http://a:token@b/?token' });
    expect(appSettings).toMatchObject({ reloadCommand: 'own', reloadUrl: 'http://b' });
  });
});

it('refuses a trial with nothing to judge it by', () => {
  expect(() => specOf({ trial: '10s' })).toThrow(/also set CERTFERRY_VERIFY_ADDRESS or CERTFERRY_HEALTH_URL/);
});

it("puts the pod's name in place of {pod}, or says which variable is missing", () => {
  const flags = { source: 'secret://{pod}-tls', ca: 'aws-sm://ca/{Pod}', expectNames: '{pod}.db.svc' };
  expect(specOf(flags, { POD_NAME: 'db-1' })).toMatchObject({
    source: [{ label: 'secret://db-1-tls' }],
    ca: [{ label: 'aws-sm://ca/db-1' }],
    expectNames: ['db-1.db.svc'],
  });
  expect(() => specOf(flags)).toThrow(/--source: \{pod\} needs the variable POD_NAME/);
});

it.each([
  ['its own', [999, 1, 0o600], { user: 999, groups: [] }, false, 'ok'],
  ["its group's", [1, 5, 0o640], { user: 999, groups: [5] }, false, 'ok'],
  ["another's", [1, 5, 0o640], { user: 999, groups: [6] }, false, 'fail'],
  ["another's, as root without capabilities", [1, 5, 0o600], { user: 0, groups: [0] }, false, 'fail'],
  ["another's, as root", [1, 5, 0o600], { user: 0, groups: [0], overridesModes: true }, false, 'ok'],
  ["anybody's, as an unknown user", [1, 5, 0o644], undefined, false, 'ok'],
  ["a group's, as an unknown user", [1, 5, 0o640], undefined, false, 'warn'],
  ["its own and its group's, as PostgreSQL", [999, 5, 0o640], { user: 999, groups: [5] }, true, 'fail'],
  ["root's and its group's, as PostgreSQL", [0, 5, 0o640], { user: 999, groups: [5] }, true, 'ok'],
])('judges a key that is %s', (_, [uid, gid, mode], reader, mustBePrivate, result) =>
  expect(judgeKey('tls.key', { uid, gid, mode }, reader, mustBePrivate).result).toBe(result),
);

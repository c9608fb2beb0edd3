import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { version } from '../../package.json';
import { SETTINGS, flagOf, publicSettings, variableOf } from '../../src/config/settings.ts';
import { scene } from '../support/scene.ts';
import { secretValue } from '../support/secrets.ts';

const ROLE = 'arn:aws:iam::111122223333:role/web';

const WRONG = [
  ['config', 'secret://x', /configmap:\/\/NAME#FIELD/],
  ['listen', 'localhost', /write :9753/],
  ['pollInterval', '60', /write 500ms, 30s/],
  ['resyncInterval', '5ms', /at least 1000ms/],
  ['allowNodeRole', 'maybe', /neither true nor false/],
  ['timeout', '-1s', /not a duration/],
  ['logLevel', 'loud', /use one of trace, debug/],
  ['source', 'web-tls', /write secret:\/\/NAME/],
  ['source', '', /set CERTFERRY_SOURCE, CERTFERRY_CERT or CERTFERRY_CA/],
  ['cert', 'secret://a?optinal', /did you mean "optional"/],
  ['key', 'secret://a/b/c', /NAMESPACE\/NAME/],
  ['ca', 'file://ca.crt', /three slashes/],
  ['passphraseFrom', secretValue(), /not a reference/],
  ['roleArn', ' ', /it is empty; give the role's ARN/],
  ['roleArn', 'web', /such as arn:aws:iam::/],
  ['externalId', 'abc', /also set CERTFERRY_ROLE_ARN/],
  ['allowExpired', '2', /neither true nor false/],
  ['caOverlap', '1 week', /not a duration/],
  ['formats', 'jks', /use one of combined, der, pkcs12, env/],
  ['keystorePasswordFrom', secretValue(), /not a reference/],
  ['rename', 'tls.crt=../x', /cannot be a file name/],
  ['fileMode', '0999', /such as 0640/],
  ['required', 'nope', /neither true nor false/],
  ['process', 'a\nb', /such as nginx/],
  ['signal', 'SIGSTOP', /use one of SIGHUP/],
  ['reloadUrl', `localhost/reload?token=${secretValue()}`, /write a URL/],
  ['reloadMethod', 'FETCH', /use one of POST/],
  ['reloadCommand', 'sh -c "a b"', /JSON array/],
  ['rollout', 'job/x', /use one of deployment/],
  ['rollout', 'deployment/x', /add the variable POD_ROLLED_AT/],
  ['splay', 'soon', /not a duration/],
  ['verifyAddress', 'https://x', /host:port/],
  ['verifyServerName', 'web', /also set CERTFERRY_VERIFY_ADDRESS/],
];

it.each(WRONG)('exits 2 for a wrong %s, and names it and the fix (%#)', async (key, value, fix) => {
  const stage = scene();
  const { code, stderr } = await stage.once('run', { source: 'secret://web', [key]: value });
  expect(stderr).toMatch(fix);
  expect(stderr).toContain(variableOf(key));
  expect(code).toBe(2);
  expect(existsSync(stage.dir)).toBe(false);
});

it.each([
  [{ env: { CERTFERRY_ROLEARN: ROLE } }, 'did you mean CERTFERRY_ROLE_ARN?'],
  [{ env: { CERTFERRY_ROLE: ROLE } }, 'did you mean CERTFERRY_ROLE_ARN?'],
  [{ env: { certferry_role_arn: ROLE } }, 'did you mean CERTFERRY_ROLE_ARN?'],
  [{ args: ['--rol-arn', ROLE] }, 'Did you mean --role-arn?'],
  [{ args: ['--role-arn', ''] }, '--role-arn: it is empty'],
  [{ args: ['chek'] }, 'Did you mean check?'],
  [{ process: 'a', pidFile: '/b' }, 'CERTFERRY_PID_FILE: CERTFERRY_PROCESS is set too'],
])('exits 2 for %j', async (settings, message) => {
  const { code, stderr } = await scene().once(undefined, { source: 'secret://web', ...settings });
  expect(stderr).toContain(message);
  expect(code).toBe(2);
});

it('lets a flag beat a variable, adds up repeated lists, and ignores empty variables and Service links', async () => {
  const stage = scene();
  const [a, b, c] = ['a', 'b', 'c'].map((name) => stage.folder({ [name]: name }, name));
  const env = {
    CERTFERRY_PORT: 'tcp://x',
    CERTFERRY_WEB_SERVICE_HOST: 'x',
    CERTFERRY_PORT_9753_TCP_ADDR: 'x',
    CERTFERRY_FILE_MODE: '',
  };
  const args = ['--source', b.reference, '--allow-expired', '--source', c.reference];
  expect((await stage.once('init', { source: a.reference, env, args })).code).toBe(0);
  expect(stage.files()).toEqual({ b: 'b', c: 'c' });
});

it('prints its version, and help that lists every setting that users set', async () => {
  const stage = scene();
  expect(await stage.once('--version')).toMatchObject({ code: 0, stdout: `${version}\n` });
  expect((await stage.once('--help')).stdout).toMatch(/fleet[^]*run[^]*init[^]*check[^]*status/);
  const { code, stdout } = await stage.once('run', { args: ['--help'] });
  expect(code).toBe(0);
  expect(
    Object.keys(SETTINGS).filter((key) => stdout.includes(`${flagOf(key)} `) && stdout.includes(variableOf(key))),
  ).toEqual(Object.keys(publicSettings(SETTINGS)));
});

it('takes in a flag what its variable takes', async () => {
  const stage = scene();
  const { reference } = stage.folder({ a: 'one', b: 'two' }, 'values');
  const args = [
    ...['--health-url', 'http://127.0.0.1:1/', '--health-headers', 'Accept: a, b', '--health-headers', 'Host: web'],
    ...['--variables', `A=${reference}#a`, '--variables', `B=${reference}#b`],
  ];
  expect(await stage.once('init', { args })).toMatchObject({ code: 0 });
  expect(stage.files()['variables.env']).toMatch(/^A='one'\nB='two'\n$/);
});

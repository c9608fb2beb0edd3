// tinyproxy tunnels to a TLS server under a private CA, in front of the emulator: the two halves of an inspecting proxy.
import fs from 'node:fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { newCa } from '../../support/certs.ts';
import { awsAccount, startMoto } from '../../support/moto.ts';
import { describeIf } from '../../support/needs.ts';
import { freePort } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { PROXY_ADDRESS, TINYPROXY, startTinyproxy } from '../../support/tinyproxy.ts';
import { hasTool } from '../../support/tools.ts';

const available = fs.existsSync(TINYPROXY) && hasTool('moto_server');

describeIf(available, 'tinyproxy or moto is missing')('AWS behind a proxy (apt-get install tinyproxy-bin)', () => {
  let moto;
  beforeAll(async () => void (moto = await startMoto()));
  afterAll(() => moto.stop());

  async function company() {
    const stage = scene();
    const [own, declared] = [await awsAccount(moto.url), await awsAccount(moto.url)];
    const [files, password] = [{ db: secretValue() }, secretValue()];
    await declared.put('prod/db', files.db);
    const aws = await stage.proxy(moto.url, { tls: true });
    const proxy = await startTinyproxy(stage, aws.url, { password });
    const file = (name, content) => (fs.writeFileSync(stage.path(name), content), stage.path(name));
    Object.assign(stage.env, {
      AWS_REGION: 'us-east-1',
      AWS_ENDPOINT_URL: aws.url,
      AWS_CA_BUNDLE: file('ca.pem', aws.ca),
      HTTPS_PROXY: `http://pod:${password}@${proxy.address}`,
    });
    const settings = { source: 'aws-sm://prod/db', roleArn: declared.roleArn, pollInterval: '200ms', timeout: '30s' };
    const routes = () => [...new Set(aws.requests.map(({ action, from }) => `${action} from ${from}`))];
    return { stage, own, aws, proxy, password, files, file, settings, routes };
  }

  it('reaches STS and the secret through it, and the credentials endpoint directly', async () => {
    const { stage, own, aws, proxy, files, settings, routes } = await company();
    const { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: Token } = own.credentials;
    const issued = { AccessKeyId, SecretAccessKey, Token, Expiration: new Date(Date.now() + 3_600_000) };
    const agent = await stage.server((_, response) => response.end(JSON.stringify(issued)));
    const env = { AWS_CONTAINER_CREDENTIALS_FULL_URI: agent.url, HTTP_PROXY: stage.env.HTTPS_PROXY };
    await stage.once('init', { ...settings, env });
    expect(stage.files()).toEqual(files);
    expect(routes()).toEqual(
      ['GetCallerIdentity', 'AssumeRole', 'GetSecretValue'].map((name) => `${name} from ${PROXY_ADDRESS}`),
    );
    expect([proxy.targets(), agent.calls.length]).toEqual([[new URL(aws.url).host], 1]);
  });

  it('takes a web identity token through it, with the variables and the bundle as people save them', async () => {
    const { stage, own, aws, proxy, password, files, file, settings, routes } = await company();
    const env = {
      AWS_WEB_IDENTITY_TOKEN_FILE: file('token', secretValue()),
      AWS_ROLE_ARN: own.roleArn,
      HTTPS_PROXY: '',
      https_proxy: `pod:${password}@${proxy.address}/\n`,
      AWS_CA_BUNDLE: `${file('saved.pem', `\uFEFF${(newCa().cert + aws.ca).replaceAll('\n', '\r\n  ')}`)}\n`,
    };
    await stage.once('init', { ...settings, env });
    expect(stage.files()).toEqual(files);
    expect(routes()).toEqual(
      ['AssumeRoleWithWebIdentity', 'GetSecretValue'].map((name) => `${name} from ${PROXY_ADDRESS}`),
    );
  });

  it('goes directly to a host in NO_PROXY, and follows a CA bundle that is replaced', async () => {
    const { stage, own, aws, proxy, files, file, settings } = await company();
    const sidecar = await stage.run({ ...settings, env: { ...own.keys, NO_PROXY: '.svc, 127.0.0.0/8\n' } });
    await expect.poll(stage.files).toEqual(files);
    aws.replaceCa();
    aws.cut();
    await expect.poll(() => sidecar.error()).toMatch(/certificate is not trusted/);
    file('ca.pem', aws.ca);
    await expect.poll(() => sidecar.error()).toBe('');
    expect(proxy.targets()).toEqual([]);
  });

  it('gives up on a proxy that accepts and never answers, and closes the connection', async () => {
    const { stage, own, settings } = await company();
    const { server, url } = await stage.server();
    const ended = new Promise((resolve) =>
      server.on('connect', (_, socket) => socket.on('end', () => resolve(socket.destroy())).resume()),
    );
    const sidecar = await stage.run({ ...settings, env: { ...own.keys, HTTPS_PROXY: url } });
    await expect.poll(() => sidecar.error()).toMatch(/through HTTPS_PROXY: .*no answer within 15s/);
    await ended;
  });

  it.each([
    ['no CA bundle', () => ({ AWS_CA_BUNDLE: '' }), /not trusted \(\w+\). If a proxy inspects TLS.*AWS_CA_BUNDLE/],
    ['a bundle that is not mounted', ({ stage }) => ({ AWS_CA_BUNDLE: stage.path('none') }), /AWS_CA_BUNDLE .*ENOENT/],
    ['an empty bundle', ({ file }) => ({ AWS_CA_BUNDLE: file('empty', '') }), /holds no PEM certificate/],
    ['PEM in place of its path', ({ aws }) => ({ AWS_CA_BUNDLE: aws.ca }), /holds PEM. Give it a file's path/],
    ['no password', ({ proxy }) => ({ HTTPS_PROXY: proxy.address }), /refuses a connection .*\(407\).*USER:PASSWORD@/],
    [
      'a password with a slash',
      ({ proxy, password }) => ({ HTTPS_PROXY: `http://pod:${password}/@${proxy.address}` }),
      /percent-encode/,
    ],
    [
      'https:// for a proxy that speaks HTTP',
      async ({ stage }) => ({ HTTPS_PROXY: `https://127.0.0.1:${(await stage.server()).port}` }),
      /most proxies take http:/,
    ],
    ['a SOCKS proxy', ({ proxy }) => ({ HTTPS_PROXY: `socks5://${proxy.address}` }), /is not http:\/\/HOST:PORT/],
    [
      'a proxy that is down',
      async ({ password }) => ({ HTTPS_PROXY: `http://pod:${password}@127.0.0.1:${await freePort()}` }),
      /cannot connect to the proxy 127.0.0.1:\d+ \(ECONNREFUSED\)/,
    ],
    [
      'a host that the proxy forbids',
      async () => ({ AWS_ENDPOINT_URL: `https://127.0.0.1:${await freePort()}` }),
      /refuses a connection .*\(403\). Allow that host there, or list it in NO_PROXY/,
    ],
    ['a host that the proxy cannot reach', ({ aws }) => aws.close(), /the proxy .* cannot reach .*\(5\d\d\)/],
  ])('names %s', async (_, mistake, message) => {
    const place = await company();
    const env = { ...place.own.keys, ...(await mistake(place)) };
    const { code, stdout } = await place.stage.once('check', { ...place.settings, env });
    expect([code, stdout, place.aws.requests]).toEqual([1, expect.stringMatching(message), []]);
  });
});

import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { SEEDED, awkwardText } from '../../support/arbitraries.ts';
import { ROOT } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { recipeBundles } from '../../support/docs.ts';
import { generationOf, modeOf } from '../../support/folders.ts';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { temporaryPaths } from '../../support/nginx.ts';
import { awsScene } from '../../support/places.ts';
import { freePort, output } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { tool } from '../../support/tools.ts';
import { rotateUnder } from '../../support/web-servers.ts';

const java = (program, file) => output(tool('java'), [join(ROOT, `test/support/${program}.java`), file]);

async function readProperties(file) {
  const pairs = (await java('ReadProperties', file))
    .trim()
    .split('\n')
    .map((line) => line.split('='));
  return Object.fromEntries(pairs.map(([name, hex]) => [name, Buffer.from(hex, 'hex').toString()]));
}

/** Two hundred seeded texts, as the fields of one source. */
const TEXTS = Object.fromEntries(fc.sample(awkwardText, SEEDED).map((text, index) => [`text-${index}`, text]));
const templateOf = (line) => Object.keys(TEXTS).map(line).join('');

it('lets sh read back any text from secrets.env and from the shell filter', async () => {
  const stage = scene();
  const templates = { 'own.sh': templateOf((name, index) => `export TEXT_${index}={{ ${name} | shell }}\n`) };
  const { reference } = stage.folder({ ...TEXTS, binary: Buffer.from([0xff]), '2fa.code': 'x' });
  await stage.once('init', { config: stage.config({ app: { source: reference, formats: ['env'], templates } }) });
  const expected = Object.fromEntries(Object.values(TEXTS).map((text, index) => [`TEXT_${index}`, text]));
  const variablesAfter = async (file) => {
    const script = '. "$1" && exec "$0" -p "JSON.stringify(process.env)"';
    return JSON.parse(
      await output('/bin/sh', ['-c', script, process.execPath, join(stage.dir, 'app', file)], { env: {} }),
    );
  };
  expect(await variablesAfter('own.sh')).toMatchObject(expected);
  const variables = await variablesAfter('secrets.env');
  expect(variables).toMatchObject({ ...expected, _2FA_CODE: 'x' });
  expect(variables).not.toHaveProperty('BINARY');
});

it('keeps a salted keystore as it is until one of its inputs changes, across restarts', async () => {
  const stage = scene();
  const [leaf, ca] = [issue(), newCa()];
  const [source, password] = [stage.folder(tlsFields(leaf, ca)), stage.folder({ password: secretValue() }, 'password')];
  const generationAfterInit = async () => {
    await stage.once('init', { source: source.reference, formats: 'pkcs12', keystorePasswordFrom: password.reference });
    return generationOf(stage.dir);
  };
  const first = await generationAfterInit();
  source.set({ ...tlsFields(leaf, ca), 'tls.crt': leaf.cert.replaceAll('\n', '\r\n') });
  expect(await generationAfterInit()).toBe(first);
  password.set({ password: secretValue() });
  expect(await generationAfterInit()).not.toBe(first);
});

needs(
  'nginx',
  'java',
  'openssl',
)('real consumers', () => {
  it('nginx serves each rotation', async () => {
    const stage = scene();
    await rotateUnder(stage, tool('nginx'), (port) => {
      const certificates = `ssl_certificate ${stage.dir}/tls.crt; ssl_certificate_key ${stage.dir}/tls.key;`;
      const http = `access_log off; ${temporaryPaths(stage.path('nginx-tmp'))} server { listen 127.0.0.1:${port} ssl; ${certificates} }`;
      fs.writeFileSync(
        stage.path('nginx.conf'),
        `${process.getuid() === 0 ? 'user root;' : ''} daemon off; worker_processes 2; pid ${stage.path('pid')}; events {} http { ${http} }`,
      );
      return ['-c', stage.path('nginx.conf'), '-e', 'stderr'];
    });
    expect(Object.keys(stage.files())).toEqual(['tls.crt', 'tls.key']);
  });

  it('openssl and keytool read the renamed DER files and the stores with the default password', async () => {
    const stage = scene();
    const [leaf, ca] = [issue(), newCa()];
    const settings = {
      source: stage.folder(tlsFields(leaf, ca)).reference,
      formats: 'DER, pkcs12',
      rename: 'tls.der=cert.cer tls.key=key.pem',
    };
    await stage.once('init', { ...settings, fileMode: '440' });
    const run = (program, words) => output(tool(program), words.split(' '), { cwd: stage.dir });
    expect(await run('openssl', 'x509 -inform der -in cert.cer')).toBe(leaf.cert);
    expect(await run('openssl', 'pkey -inform der -in tls-key.der')).toBe(leaf.key);
    expect(await run('openssl', 'pkcs12 -in keystore.p12 -passin pass:changeit -noenc')).toContain(leaf.key);
    expect(await run('keytool', '-list -keystore truststore.p12 -storetype JKS -storepass changeit')).toMatch(
      new RegExp(`trustedCertEntry[^]*${ca.fingerprint}`),
    );
    expect(Object.fromEntries(Object.keys(stage.files()).map((name) => [name, modeOf(join(stage.dir, name))]))).toEqual(
      {
        ...{ 'ca.crt': '644', 'cert.cer': '644', 'tls.crt': '644', 'truststore.p12': '644' },
        ...{ 'key.pem': '440', 'keystore.p12': '440', 'tls-key.der': '440' },
      },
    );
  });

  it("Java's Properties reads back any text", async () => {
    const stage = scene();
    const templates = { 'all.properties': templateOf((name) => `${name}={{ ${name} | properties }}\n`) };
    await stage.once('init', { config: stage.config({ app: { source: stage.folder(TEXTS).reference, templates } }) });
    expect(await readProperties(join(stage.dir, 'app/all.properties'))).toEqual(TEXTS);
  });

  needs('moto_server')('from AWS', () => {
    it.each(['rsa', 'ec'])('Java completes mutual TLS by the Kafka recipe, with a %s key', async (type) => {
      const { stage, own } = await awsScene();
      const [root, twin] = [newCa('root', { type }), newCa('root')];
      const middle = newCa('middle', { issuer: root });
      const leaf = issue({ name: 'kafka', type, issuer: middle });
      const credentials = {
        'api-key': secretValue(),
        'api-secret': secretValue('"\\;= $'),
        'store-password': secretValue(' =\\#'),
      };
      await own.put('prod/kafka', credentials);
      await own.put('prod/kafka-client', { cert: leaf.cert + middle.cert, key: leaf.key });
      await own.put('prod/kafka-ca', twin.cert + root.cert);
      const bundles = JSON.stringify({ bundles: recipeBundles('Java and Kafka') }).replaceAll(
        '/var/run/certferry/certs',
        stage.dir,
      );
      await stage.once('init', { config: stage.config(bundles), env: own.keys });

      const file = join(stage.dir, 'kafka/client.properties');
      expect(await java('MutualTls', file)).toBe('server CN=kafka\nclient CN=kafka\naliases [tls] chain 2 trusted 2\n');
      expect((await readProperties(file))['sasl.jaas.config']).toContain(
        `password=${JSON.stringify(credentials['api-secret'])};`,
      );
    });
  });

  needsNamespaces()('as a user that is not root', () => {
    it("PostgreSQL accepts the key's mode and reloads", async () => {
      const stage = scene();
      const [port, data] = [await freePort(), stage.path('data')];
      const source = stage.folder(tlsFields(issue()));
      const target = { pidFile: join(data, 'postmaster.pid'), verifyAddress: `:${port}` };
      const settings = { app: 'postgres', source: source.reference, ...target };
      await stage.once('init', settings);
      // PostgreSQL refuses to run as root, so this user gets another number.
      const asUser = ['--map-user=65534', '--map-group=65534'];
      await output('unshare', [...asUser, tool('initdb'), '--no-sync', '-U', 'test', data]);
      const options = {
        port,
        ssl: 'on',
        ssl_cert_file: `${stage.dir}/tls.crt`,
        ssl_key_file: `${stage.dir}/tls.key`,
        unix_socket_directories: '',
        listen_addresses: '127.0.0.1',
      };
      const flags = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
      stage.launch('unshare', [...asUser, tool('postgres'), '-D', data, ...flags], {}, 'SIGINT');
      const sidecar = await stage.run(settings);
      await sidecar.settled();

      const leaf = issue();
      source.set(tlsFields(leaf));
      await expect
        .poll(() => sidecar.bundle())
        .toMatchObject({ stage: 'verified', certificates: [{ serial: leaf.serial }] });
      expect(
        await output(tool('openssl'), ['s_client', '-starttls', 'postgres', '-connect', `127.0.0.1:${port}`]),
      ).toContain(leaf.cert);
    });
  });
});

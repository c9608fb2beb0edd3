import { X509Certificate, createPrivateKey } from 'node:crypto';
import { DeleteCertificateCommand, ImportCertificateCommand } from '@aws-sdk/client-acm';
import { DeleteParameterCommand, LabelParameterVersionCommand } from '@aws-sdk/client-ssm';
import { expect, it } from 'vitest';
import { renewedAs } from '../../support/aws-mocks.ts';
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { reply } from '../../support/proxy.ts';
import { noteBytes, secretValue } from '../../support/secrets.ts';

async function place() {
  const scene = await awsScene();
  Object.assign(scene.stage.env, scene.own.keys);
  return scene;
}

const ARN = 'arn:aws:acm:us-east-1:111122223333:certificate/12345678-1234-1234-1234-123456789012';

/** ACM with certificates of the test's own, in the forms of its API reference. */
const acmWith =
  ({ described, exported = described, chain = '', status = 'ISSUED' }) =>
  ({ action, body }, response) => {
    const serial = described.serial.toLowerCase().match(/../g).join(':');
    if (action === 'DescribeCertificate')
      return reply(response, 200, { Certificate: { Status: status, Serial: serial } });
    const passphrase = Buffer.from(JSON.parse(body).Passphrase, 'base64');
    const key = createPrivateKey(exported.key).export({
      type: 'pkcs8',
      format: 'pem',
      cipher: 'aes-256-cbc',
      passphrase,
    });
    return reply(response, 200, { Certificate: exported.cert.trim(), CertificateChain: chain.trim(), PrivateKey: key });
  };

needs('moto_server')('?raw and ?path, on the emulator', () => {
  it.each([
    ['aws-sm://prod/app', (account, value) => account.put('prod/app', value)],
    ['aws-ssm:///prod/app', (account, value) => account.putParameter('/prod/app', value)],
  ])('takes the whole of %s, or one object in it', async (source, put) => {
    const { stage, own } = await place();
    const [leaf, password] = [issue(), secretValue()];
    const json = JSON.stringify({ db: { main: { password, port: 5432 } }, web: tlsFields(leaf) }, null, 1);
    await put(own, json);
    const config = stage.config({
      raw: { source: `${source}?raw` },
      path: { source: `${source}?path=/db/main` },
      leaf: { cert: `${source}?path=/web` },
      both: { source: `${source}?path=/db/main/password&raw ${source}?path=/none&optional` },
    });
    expect((await stage.once('init', { config })).code).toBe(0);
    expect(['raw', 'path', 'leaf', 'both'].map((name) => stage.files(name))).toEqual([
      { app: json },
      { password, port: '5432' },
      tlsFields(leaf),
      { password },
    ]);
    const { code, stdout } = await stage.once('check', { source: `${source}?path=/db/mian` });
    expect([code, stdout]).toEqual([1, expect.stringContaining('has no key "mian". It has "main"')]);
  });
});

needs('moto_server')('Parameter Store, on the emulator', () => {
  it('reads each type of parameter, by name, ARN, version and label', async () => {
    const { stage, own } = await place();
    const [first, second] = [secretValue(), secretValue()];
    await own.putParameter('/prod/db', first);
    await own.ssm.send(new LabelParameterVersionCommand({ Name: '/prod/db', Labels: ['stable'] }));
    await own.putParameter('/prod/db', second);
    await own.putParameter('hosts', 'a,b', 'StringList');
    await own.putParameter('/prod/json', { user: 'web' }, 'String');
    const references = {
      name: 'aws-ssm:///prod/db aws-ssm://hosts aws-ssm:///prod/json aws-ssm:///none?optional',
      arn: `arn:aws:ssm:us-east-1:${own.id}:parameter/prod/db`,
      version: 'aws-ssm:///prod/db?version=1',
      label: 'aws-ssm:///prod/db:stable',
    };
    const config = stage.config(
      Object.fromEntries(Object.entries(references).map(([name, source]) => [name, { source }])),
    );
    expect((await stage.once('init', { config, timeout: '30s' })).code).toBe(0);
    expect(Object.keys(references).map((name) => stage.files(name))).toEqual([
      { db: second, hosts: 'a,b', user: 'web' },
      { db: second },
      { db: first },
      { db: first },
    ]);
    expect((await stage.once('check', { source: 'aws-ssm:///prod/db' })).stdout).toContain('has version 2');
  });

  it('follows a parameter through a change, a deletion and a new count of versions', async () => {
    const { stage, own } = await place();
    const put = async (db = secretValue()) => (await own.putParameter('/prod/db', db), { db });
    const first = await put();
    const sidecar = await stage.run({ source: 'aws-ssm:///prod/db' });
    await expect.poll(stage.files).toEqual(first);
    const second = await put();
    await expect.poll(stage.files).toEqual(second);
    await own.ssm.send(new DeleteParameterCommand({ Name: '/prod/db' }));
    await expect.poll(() => sidecar.error()).toMatch(/does not exist/);
    expect(stage.files()).toEqual(second);
    const third = await put();
    await expect.poll(stage.files).toEqual(third);
  });
});

needs('moto_server')('ACM, on the emulator', () => {
  it('exports once for each renewal, under a new passphrase that it keeps to itself', async () => {
    const { stage, own, proxy } = await place();
    const [first, renewed] = [await own.requestCertificate(), await own.requestCertificate()];
    const serial = () => new X509Certificate(stage.files()['tls.crt']).serialNumber;
    const sidecar = await stage.run({ source: first.arn, env: { CERTFERRY_POLL_INTERVAL: '50ms' } });
    await expect.poll(serial).toBe(first.serial);
    await expect.poll(() => proxy.seen('DescribeCertificate').length).toBeGreaterThan(2);
    proxy.fault = renewedAs(first, renewed);
    await expect.poll(serial).toBe(renewed.serial);

    const files = stage.files();
    expect(Object.keys(files)).toEqual(['tls.crt', 'tls.key']);
    expect(new X509Certificate(files['tls.crt']).checkPrivateKey(createPrivateKey(files['tls.key']))).toBe(true);
    const passphrases = proxy.seen('ExportCertificate').map(({ body }) => atob(JSON.parse(body).Passphrase));
    expect([passphrases.length, new Set(passphrases).size]).toEqual([2, 2]);
    for (const passphrase of passphrases) {
      expect(passphrase).toMatch(/^[^#$%]{32,128}$/);
      expect(sidecar.stdout + JSON.stringify(await sidecar.status())).not.toContain(passphrase);
      noteBytes(Buffer.from(passphrase));
    }
    const [one, two] = proxy.seen('DescribeCertificate').slice(1);
    expect(two.at - one.at, 'ten intervals, less the jitter').toBeGreaterThan(440);

    expect((await stage.once('check', { cert: `aws-acm://${first.arn}` })).stdout).toContain(renewed.serial);
    await own.acm.send(new DeleteCertificateCommand({ CertificateArn: renewed.arn }));
    await expect.poll(() => sidecar.error()).toMatch(/does not exist/);
    expect(stage.files()).toEqual(files);
  });

  it('writes the chain, outlasts an export that lags behind its description, and refuses a revoked one', async () => {
    const { stage, proxy } = await place();
    const issuer = newCa('issuer', { issuer: newCa() });
    const [first, renewed] = [issue({ issuer, from: Date.now() - 2 * HOUR }), issue({ issuer })];
    const filesOf = ({ cert, key }) => ({ 'tls.crt': cert + issuer.cert, 'tls.key': key });
    proxy.fault = acmWith({ described: renewed, exported: first, chain: issuer.cert });
    const sidecar = await stage.run({ source: ARN, env: { CERTFERRY_POLL_INTERVAL: '50ms' } });
    await expect.poll(stage.files).toEqual(filesOf(first));
    proxy.fault = acmWith({ described: renewed, chain: issuer.cert });
    await expect.poll(stage.files).toEqual(filesOf(renewed));
    const exports = proxy.seen('ExportCertificate').length;
    const polls = proxy.seen('DescribeCertificate').length;
    await expect.poll(() => proxy.seen('DescribeCertificate').length).toBeGreaterThan(polls + 1);
    proxy.fault = acmWith({ described: renewed, status: 'REVOKED' });
    await expect.poll(() => sidecar.error()).toMatch(/is revoked/);
    expect([proxy.seen('ExportCertificate').length, stage.files()]).toEqual([exports, filesOf(renewed)]);
  });

  it('calls it temporary when the export of a renewed certificate fails, and tries again', async () => {
    const { stage, proxy } = await place();
    const [first, renewed] = [issue({ from: Date.now() - 2 * HOUR }), issue()];
    proxy.fault = acmWith({ described: first });
    const sidecar = await stage.run({ source: ARN, env: { CERTFERRY_POLL_INTERVAL: '50ms' } });
    await sidecar.settled();
    const refusal = { __type: 'ValidationException', message: 'must have at least one relation of type EXPORT' };
    proxy.fault = (request, response) =>
      request.action === 'ExportCertificate'
        ? reply(response, 400, refusal)
        : acmWith({ described: renewed })(request, response);
    await expect.poll(() => sidecar.error()).toMatch(/export/);
    expect(await sidecar.unmet()).toMatchObject({ Read: 'AwsExportPending' });
    expect(await sidecar.error()).toMatch(/temporary/);
    proxy.fault = acmWith({ described: renewed });
    await expect.poll(() => stage.files()['tls.crt']).toBe(renewed.cert);
  });

  it('says why a certificate cannot be had', async () => {
    const { stage, own, proxy } = await place();
    const leaf = issue();
    const imported = { Certificate: Buffer.from(leaf.cert), PrivateKey: Buffer.from(leaf.key) };
    const { CertificateArn: source } = await own.acm.send(new ImportCertificateCommand(imported));
    const check = async () => (await stage.once('check', { source })).stdout;
    expect(await check()).toMatch(/ACM does not export it.*requested with export enabled/);
    proxy.fault = acmWith({ described: leaf, status: 'PENDING_VALIDATION' });
    expect(await check()).toMatch(/is not issued yet. Complete its validation/);
  });
});

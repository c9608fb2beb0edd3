// Keystores as other programs make them.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { needs } from '../../support/needs.ts';
import { toBer, workshop } from '../../support/samples.ts';
import { scene } from '../../support/scene.ts';
import { planned } from '../../support/specs.ts';

const settings = { cert: 'secret://a', passphraseFrom: 'secret://a#passphrase' };

needs('openssl', 'keytool')('a keystore', () => {
  it("is read with Firefox's 600,000 rounds of legacy ciphers", async () => {
    const stage = scene();
    const { passphrase, pkcs12, clean } = workshop(stage, 'rsa');
    const store = toBer(await pkcs12('-legacy -iter 600000'));
    const { reference } = stage.folder({ store, passphrase });
    await stage.once('init', { cert: reference, passphraseFrom: `${reference}#passphrase`, timeout: '110s' });
    expect(stage.files()).toEqual(clean);
  });

  it.each(['sha384', 'sha512-256', 'sha3-256'])('is read with a MAC of %s', async (digest) => {
    const { passphrase, pkcs12, clean } = workshop(scene(), 'ec');
    expect((await planned(settings, { a: { store: await pkcs12(`-macalg ${digest}`), passphrase } })).files).toEqual(
      clean,
    );
  });

  it.each([
    ['any hash', ''],
    [
      'SHA-384',
      ' -pkeyopt rsa_pss_keygen_md:sha384 -pkeyopt rsa_pss_keygen_mgf1_md:sha384 -pkeyopt rsa_pss_keygen_saltlen:48',
    ],
  ])('is read with an RSA-PSS key for %s', async (_, options) => {
    const stage = scene();
    const { passphrase, openssl } = workshop(stage, 'ec');
    const key = await openssl(`genpkey -algorithm RSA-PSS${options}`);
    fs.writeFileSync(stage.path('key'), key);
    const cert = await openssl(`req -x509 -subj /CN=pss -key ${stage.path('key')}`);
    fs.writeFileSync(stage.path('cert'), cert);
    const store = await openssl(
      `pkcs12 -export -inkey ${stage.path('key')} -in ${stage.path('cert')} -passout pass:${passphrase}`,
    );
    const { files, message } = await planned(settings, { a: { store, passphrase } });
    expect(files ?? message).toEqual({ 'tls.crt': `${cert}`, 'tls.key': `${key}` });
  });

  it.each(['jks', 'jceks'])('of the type %s is copied, named in a warning, or refused as unsupported', async (type) => {
    const { keytool, clean } = workshop(scene(), 'ec');
    const store = await keytool(`-deststoretype ${type}`);
    expect((await planned({ source: 'secret://a' }, { a: { ...clean, store } })).files).toHaveProperty('store');
    expect(await planned({ cert: 'secret://a' }, { a: { ...clean, store } })).toMatchObject({
      files: clean,
      warnings: [{ reason: 'ValueIgnored', message: expect.stringContaining('"store" holds a JKS') }],
    });
    for (const role of [{ cert: 'secret://a' }, { ca: 'secret://a' }, { key: 'secret://a#store' }]) {
      expect(await planned(role, { a: { store: store.toString('base64') } })).toMatchObject({
        reason: 'ValueUnsupported',
        message: expect.stringContaining('keytool -importkeystore'),
      });
    }
  });
});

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

  it.each(['rsa', 'ec'])("gives the clean files as keytool's JKS with an %s key", async (type) => {
    const { keytool, passphrase, clean } = workshop(scene(), type);
    const store = await keytool('-deststoretype jks');
    for (const value of [store, store.toString('base64')])
      expect((await planned(settings, { a: { store: value, passphrase } })).files).toEqual(clean);
    expect((await planned(settings, { a: { store, passphrase: 'wrong' } })).reason).toBe('ValueEncrypted');
  });

  it('of the type JCEKS shows its leaf, and is refused where its key is needed', async () => {
    const { keytool, passphrase, clean } = workshop(scene(), 'ec');
    const store = await keytool('-deststoretype jceks');
    expect(await planned({ source: 'secret://a' }, { a: { ...clean, store } })).toMatchObject({ warnings: [] });
    expect(await planned(settings, { a: { store, passphrase } })).toMatchObject({
      reason: 'ValueUnsupported',
      message: expect.stringContaining('keytool -importkeystore'),
    });
  });

  it.each([
    ['LegacyRC2', '-legacy -nomaciter'],
    ['LegacyDES', '-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1 -nomaciter'],
    ['Modern2023', ''],
  ])(
    "with the ciphers of cert-manager's %s is held to the pair beside it, without its password",
    async (_, options) => {
      const stage = scene();
      const [own, other] = [workshop(stage, 'ec'), workshop(stage, 'ec')];
      const beside = async ({ pkcs12 }) =>
        planned(
          { source: 'secret://a', adopted: 'true' },
          { a: { ...own.clean, 'keystore.p12': await pkcs12(options) } },
        );
      expect(await beside(own)).toMatchObject({ verdict: 'accepted', warnings: [] });
      expect(await beside(other)).toMatchObject({ reason: 'FormsDisagree' });
    },
  );

  it("of keytool's, which does not name its leaf, is delivered and called unchecked", async () => {
    const { keytool, clean } = workshop(scene(), 'ec');
    const plan = await planned({ source: 'secret://a' }, { a: { ...clean, 'keystore.p12': await keytool() } });
    expect(plan).toMatchObject({ verdict: 'accepted', warnings: [{ reason: 'CertificateUnchecked' }] });
  });
});

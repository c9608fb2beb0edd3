import { expect, it } from 'vitest';
import { issue } from '../../support/certs.ts';
import { recipe, settingsIn } from '../../support/docs.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { toBer, workshop } from '../../support/samples.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

/** Gives each sample a bundle of its own, runs them all at once, and gives each one's files or error. */
async function outcomes(stage, samples) {
  const bundles = {};
  for (const [name, { passphrase, ...fields }] of Object.entries(samples)) {
    const values = Object.fromEntries(
      await Promise.all(Object.entries(fields).map(async ([field, value]) => [field, await value])),
    );
    const { reference } = stage.folder(
      { ...values, ...(passphrase !== undefined && { passphrase }) },
      `source-${name}`,
    );
    const field = 'picked' in fields ? '#picked' : '';
    bundles[name] = {
      cert: reference + field,
      ...(passphrase !== undefined && { passphraseFrom: `${reference}#passphrase` }),
    };
  }
  const sidecar = await stage.run({ config: stage.config(bundles) });
  const decided = async () => (await sidecar.status()).bundles.filter(({ settled, error }) => settled || error);
  await expect.poll(async () => (await decided()).length).toBe(Object.keys(samples).length);
  return Object.fromEntries((await decided()).map(({ name, error }) => [name, error ?? stage.files(name)]));
}

const allEqual = (samples, value) => Object.fromEntries(Object.keys(samples).map((name) => [name, value]));

needs('openssl', 'keytool')('values as people store them', () => {
  it.each(['rsa', 'ec', 'ed25519'])('gives the clean files for every form of a %s certificate', async (type) => {
    const stage = scene();
    const { leaf, middle, root, chain, issuers, passphrase, openssl, pkcs12, keytool, clean } = workshop(stage, type);
    const { key } = leaf;
    const locked = (options) => ({ chain, passphrase, key: openssl(`${options} -in key -passout pass:${passphrase}`) });
    const base64 = async (bytes) => (await bytes).toString('base64').replace(/.{76}/g, '$&\r\n');
    const unicode = secretValue('é密');
    const samples = {
      oneValue: { all: root.cert + key + leaf.cert + middle.cert + root.cert },
      bagAttributes: { all: pkcs12().then(() => openssl(`pkcs12 -in out-1 -passin pass:${passphrase} -noenc`)) },
      withText: { a: openssl('x509 -in leaf -text'), b: middle.cert + root.cert, key, note: 'not a certificate' },
      der: {
        leaf: leaf.der,
        issuers: Buffer.concat(issuers),
        key: openssl('pkcs8 -topk8 -nocrypt -in key -outform der'),
      },
      derTraditional: { chain, key: openssl('pkey -in key -outform der') },
      base64Pem: { chain: base64(Buffer.from(chain)), key: base64(Buffer.from(key)) },
      pkcs7: { chain: openssl('crl2pkcs7 -nocrl -certfile chain'), key },
      pkcs7Der: { chain: openssl('crl2pkcs7 -nocrl -certfile chain -outform der'), key },
      trusted: { leaf: openssl('x509 -in leaf -addtrust serverAuth -trustout'), rest: middle.cert + root.cert, key },
      besideRequest: {
        chain,
        key,
        csr: openssl('req -new -key key -subj /CN=x -outform der'),
        pub: openssl('pkey -in key -pubout'),
      },
      besideKeystore: { chain, key, 'keystore.p12': pkcs12(), 'ca.crt': issue().cert },
      aes: locked('pkcs8 -topk8 -v2 aes128'),
      des: locked('pkcs8 -topk8 -v1 PBE-SHA1-3DES -outform der'),
      scrypt: locked('pkcs8 -topk8 -scrypt'),
      pkcs12: { store: pkcs12(), passphrase },
      pkcs12Newline: { store: pkcs12(), passphrase: `${passphrase}\r\n` },
      pkcs12Unicode: { store: pkcs12('', unicode), passphrase: unicode },
      pkcs12Empty: { store: pkcs12('', '') },
      pkcs12EmptyLegacy: { store: pkcs12('-legacy', '') },
      pkcs12Rc2: { store: base64(pkcs12('-legacy')), passphrase },
      pkcs12Windows: { store: pkcs12('-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1'), passphrase },
      pkcs12Browser: { store: pkcs12('-legacy').then(toBer), passphrase },
      pkcs12Sha512: { store: pkcs12('-macalg sha512'), passphrase },
      pkcs12Pbmac1: { store: pkcs12('-pbmac1_pbkdf2'), passphrase },
      pkcs12Plain: { store: pkcs12('-nomac -keypbe NONE -certpbe NONE') },
      java: { store: keytool(), passphrase },
      javaLegacy: { store: keytool('-J-Dkeystore.pkcs12.legacy'), passphrase },
      ...(type !== 'ed25519' && {
        traditional: { chain, key: openssl('pkey -in key -traditional') },
        traditionalLocked: locked('pkey -traditional -aes256'),
        traditionalOneLine: {
          ...locked('pkey -traditional -des3'),
          key: locked('pkey -traditional -des3').key.then((pem) => `${pem}`.replaceAll('\n', '')),
        },
      }),
      ...(type === 'ec' && {
        parameters: {
          chain,
          key: Promise.all([openssl('ecparam -name prime256v1'), openssl('ec -in key -no_public')]).then(Buffer.concat),
        },
      }),
    };
    expect(await outcomes(stage, samples)).toEqual(allEqual(samples, clean));
  });

  it('names the source, the field and the cause of what it cannot read', async () => {
    const stage = scene();
    const { leaf, chain, passphrase, openssl, pkcs12 } = workshop(stage, 'ec');
    const { key } = leaf;
    const encrypted = (options = '-v2 aes256') =>
      openssl(`pkcs8 -topk8 ${options} -in key -passout pass:${passphrase}`);
    const cases = {
      noPassphrase: [{ chain, bad: encrypted() }, 'encrypted. Set PASSPHRASE_FROM'],
      wrongPassphrase: [{ chain, bad: encrypted(), passphrase: secretValue() }, 'does not open it'],
      lockedStore: [{ bad: pkcs12() }, 'encrypted. Set PASSPHRASE_FROM'],
      wrongForStore: [{ bad: pkcs12('-legacy'), passphrase: secretValue() }, 'does not open it'],
      rc4: [{ bad: pkcs12('-legacy -certpbe PBE-SHA1-RC4-128'), passphrase }, 'unsupported algorithm'],
      cutPem: [{ bad: chain.slice(0, -100), key }, 'cut short'],
      cutKey: [{ chain, bad: key.replace(/\n.{64}\n/, '\n') }, 'private key in it is damaged'],
      cutDer: [{ bad: leaf.der.subarray(0, 200), key }, 'cut short'],
      notBase64: [{ chain, bad: key.replace('\n', '\n***') }, 'not base64'],
      reject: [{ bad: openssl('x509 -in leaf -addreject serverAuth -trustout'), key }, 'reject rules'],
      junk: [{ picked: secretValue(), key }, 'holds no certificate'],
    };
    const results = await outcomes(
      stage,
      Object.fromEntries(Object.entries(cases).map(([name, [sample]]) => [name, sample])),
    );
    for (const [name, [, cause]] of Object.entries(cases)) {
      expect(results[name]).toMatch(new RegExp(`source-${name}, field "(bad|picked)": .*${cause}`));
    }
  });

  needs('moto_server')('in Secrets Manager', () => {
    it('reads an ACM export by its recipe, and PKCS#12 as SecretBinary, and never publishes the passphrase', async () => {
      const { stage, own } = await awsScene();
      const { leaf, middle, root, passphrase, openssl, pkcs12, clean } = workshop(stage, 'rsa');
      const PrivateKey = `${await openssl(`pkcs8 -topk8 -in key -passout pass:${passphrase}`)}`;
      await own.put('prod/web-acm', { Certificate: leaf.cert, CertificateChain: middle.cert + root.cert, PrivateKey });
      await own.put('prod/web-acm-passphrase', `${passphrase}\n`);
      await own.put('store', await pkcs12());
      const { ARN } = await own.put('settings', { passphrase, user: 'app' });
      const binary = {
        cert: 'aws-sm://store',
        source: ARN,
        passphraseFrom: 'aws-sm://settings#passphrase',
        formats: 'env',
      };
      await stage.once('init', {
        config: stage.config({ acm: settingsIn(recipe('An ACM export')), binary }),
        env: own.keys,
      });
      expect(stage.files('acm')).toEqual(clean);
      expect(stage.files('binary')).toEqual({
        ...clean,
        user: 'app',
        'secrets.env': expect.not.stringContaining(passphrase),
      });
    });
  });
});

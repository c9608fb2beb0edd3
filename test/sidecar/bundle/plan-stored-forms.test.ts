import { X509Certificate, createPrivateKey } from 'node:crypto';
import { rootCertificates } from 'node:tls';
import { describe, expect, it } from 'vitest';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { toPem } from '../../../src/pki/pem.ts';
import { HOUR, der, issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned, present, reasonsOf, specOf } from '../../support/specs.ts';

const source = 'secret://a';
const root = newCa();
const [ec, rsa] = [issue({ issuer: root }), issue({ issuer: root, type: 'rsa' })];
const exported = ({ key }, type, options) => createPrivateKey(key).export({ type, format: 'pem', ...options });
const locked = { cipher: 'aes-256-cbc', passphrase: 'open sesame' };

describe('KEY_FORMAT', () => {
  it.each([
    ['pkcs1', rsa],
    ['sec1', ec],
  ])('keeps %s only if it is "stored", and never in DER', async (type, leaf) => {
    const a = { ...tlsFields(leaf), 'tls.key': exported(leaf, type) };
    const settings = { source, formats: 'combined der' };
    const { files: usual } = await planned(settings, { a });
    expect(usual['tls.key']).toBe(leaf.key);
    expect((await planned({ ...settings, keyFormat: 'stored' }, { a })).files).toEqual({
      ...usual,
      'tls.key': a['tls.key'],
      'tls-combined.pem': leaf.cert + a['tls.key'],
    });
    expect((await planned({ key: source, keyFormat: 'stored' }, { a })).files).toEqual({ 'tls.key': a['tls.key'] });

    const encrypted = { ...a, 'tls.key': exported(leaf, type, locked), password: locked.passphrase };
    const opened = await planned(
      { source, keyFormat: 'stored', passphraseFrom: `${source}#password` },
      { a: encrypted },
    );
    expect(opened.files['tls.key']).toBe(a['tls.key']);
  });

  // As Java writes it: without the public half.
  const secret = Buffer.from(createPrivateKey(ec.key).export({ format: 'jwk' }).d, 'base64url');
  const algorithm = Buffer.from('301306072a8648ce3d020106082a8648ce3d030107', 'hex');
  const inner = der(0x30, der(0x02, [1]), der(0x04, secret));
  const fromJava = toPem('PRIVATE KEY', der(0x30, der(0x02, [0]), algorithm, der(0x04, inner)));

  it.each(['pkcs8', 'stored'])('%s keeps the encoding of plain PKCS#8', async (keyFormat) => {
    const { files } = await planned({ source, keyFormat }, { a: { ...tlsFields(ec), 'tls.key': fromJava } });
    expect(files['tls.key']).toBe(fromJava);
  });

  it.each([{ source, formats: 'combined der' }, { key: source }, { source, rename: 'tls.key=server.key' }])(
    'changes no file of a volume that has the same key exported anew, as version 0.1 wrote it: %j',
    async (settings) => {
      const volume = new PlannedVolume(settings);
      const { files } = await volume.plan({ a: { ...tlsFields(ec), 'tls.key': exported(ec, 'sec1') } });
      const a = { ...tlsFields(ec), 'tls.key': fromJava };
      expect((await volume.plan({ a })).files).toEqual(files);
      volume.configure({ ...settings, keyFormat: 'stored' });
      expect(Object.values((await volume.plan({ a })).files)).toContain(fromJava);
    },
  );

  it('holds when a CA leaves while the source is refused', async () => {
    const volume = new PlannedVolume({ source, keyFormat: 'stored', formats: 'der', caOverlap: '1h' });
    const a = { ...tlsFields(rsa, root), 'tls.key': exported(rsa, 'pkcs1') };
    const { files } = await volume.plan({ a });
    await volume.plan({ a: { ...a, 'ca.crt': root.cert + newCa('other').cert } });
    await volume.plan({ a });
    volume.now += 2 * HOUR;
    expect((await volume.retire({})).files).toEqual(files);
  });
});

describe('public in CA', () => {
  const prints = (pem) => pem.match(/-----BEGIN[^]*?-----END CERTIFICATE-----/g).map(printOf);
  const printOf = (pem) => new X509Certificate(pem).fingerprint256;

  it('puts the public roots beside a private CA', async () => {
    const plan = await planned({ ca: `${source} Public` }, { a: { 'ca.crt': root.cert } });
    expect(prints(plan.files['ca.crt'])).toEqual([root.fingerprint, ...rootCertificates.map(printOf)]);
    expect(plan.warnings).toEqual([]);
  });

  it('is not published to a caBundle', async () => {
    const settings = { source, ca: `${source} public`, publishCa: 'crd/widgets.example.com' };
    const { trust } = await planned(settings, { a: tlsFields(ec, root) });
    expect(trust.cas.map(({ fingerprint256 }) => fingerprint256)).toEqual([root.fingerprint]);
  });
});

describe('an adopted volume', () => {
  const adopted = (settings) => new PlannedVolume({ source, adopted: 'true', ...settings });
  const blank = { 'tls.crt': '', 'tls.key': '' };
  const crl = toPem('X509 CRL', der(0x30, 'revoked'));

  it.each([
    ['no fields', {}],
    ['a blank pair', blank],
    ['a blank pair and CA', { ...blank, 'ca.crt': '' }],
    ['only a key', { 'tls.key': exported(rsa, 'pkcs1') }],
    ['only a certificate', { 'tls.crt': root.cert }],
  ])('starts with %s, takes the pair, and never goes back', async (_, a) => {
    expect((await planned({ source }, { a })).verdict).toBe('refused');
    expect((await adopted({ expectNames: 'localhost' }).plan({ a })).verdict).toBe('refused');
    const volume = adopted();
    expect(await volume.plan({ a })).toMatchObject({ warnings: [] });
    expect((await volume.plan({ a })).files).toEqual(a);
    expect((await volume.plan({ a: tlsFields(ec, root) })).files).toEqual(tlsFields(ec, root));
    expect((await volume.plan({ a })).verdict).toBe('refused');
  });

  it('takes an empty mount for an empty Secret, and waits for a Secret that is missing', async () => {
    const plan = (label) =>
      planBundle(specOf({ source: label, adopted: 'true' }), new Map([[label, { state: 'absent' }]]), EMPTY_VOLUME, 0);
    expect(await plan('file:///mounted')).toMatchObject({ verdict: 'accepted', files: [] });
    expect(await plan(source)).toMatchObject({ reason: 'SourceMissing' });
  });

  it('keeps half a pair that is then emptied or cut short', async () => {
    const volume = adopted();
    await volume.plan({ a: { 'tls.crt': ec.cert } });
    for (const a of [{}, { 'tls.crt': '' }, { 'tls.crt': ec.cert.slice(0, 200) }])
      expect((await volume.plan({ a })).verdict).toBe('refused');
  });

  it('keeps what else a PEM field holds, and still checks the pair', async () => {
    const a = { 'tls.crt': ec.cert + ec.key, 'ca.crt': root.cert + crl };
    expect(await adopted().plan({ a })).toMatchObject({ files: a, warnings: [] });
    expect(await adopted().plan({ a: { 'tls.crt': ec.cert + rsa.key } })).toMatchObject({ reason: 'KeyMismatch' });
  });

  it('judges the first leaf of a field that it copies, since that one is served', async () => {
    const wrong = issue({ issuer: root, key: ec.key, names: ['elsewhere'], to: Date.now() + HOUR });
    const plan = (...leaves) =>
      adopted({ expectNames: 'localhost' }).plan({
        a: { 'tls.crt': leaves.map(({ cert }) => cert).join('') + ec.key },
      });
    expect(await plan(wrong, ec)).toMatchObject({ reason: 'ExpectedNameMissing' });
    expect(await plan(ec, wrong)).toMatchObject({ verdict: 'accepted' });
  });

  it('copies a pair whose key only the application can open', async () => {
    const a = { ...tlsFields(ec), 'tls.key': exported(ec, 'pkcs8', locked) };
    const plan = await adopted().plan({ a });
    expect([plan.files, reasonsOf(plan)]).toEqual([a, ['CertificateUnchecked']]);
    expect(plan.warnings[0].message).toMatch(/PASSPHRASE_FROM/);
  });

  it('keeps the password, and hides the key that it opens from others', async () => {
    const fields = { store: ec.cert + exported(ec, 'pkcs8', locked), password: locked.passphrase };
    const settings = { cert: `${source}#store`, passphraseFrom: `${source}#password`, formats: 'combined env' };
    const spec = specOf({ source, adopted: 'true', fileMode: '0644', ...settings });
    const { files } = await planBundle(spec, new Map([[source, present(fields)]]), EMPTY_VOLUME, Date.now());
    expect(Object.fromEntries(files.map(({ name, mode }) => [name, mode.toString(8)]))).toEqual({
      store: '644',
      password: '644',
      'tls.crt': '644',
      'tls.key': '640',
      'tls-combined.pem': '640',
      'secrets.env': '640',
    });
  });

  it('lets the later of two sources win, as a projected volume does', async () => {
    const sources = { a: { token: 'first' }, b: { token: 'second' } };
    expect((await adopted({ source: `${source} secret://b` }).plan(sources)).files).toEqual({ token: 'second' });
  });

  it('keeps half a pair when a CA leaves', async () => {
    const volume = adopted({ caOverlap: '1h' });
    const a = { 'tls.crt': ec.cert, 'ca.crt': root.cert };
    await volume.plan({ a: { ...a, 'ca.crt': newCa('old').cert } });
    await volume.plan({ a });
    volume.now += 2 * HOUR;
    expect((await volume.retire({})).files).toEqual(a);
  });
});

// An adopted volume holds the source's bytes.
import { createPrivateKey } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { toPem } from '../../../src/pki/pem.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { PEM_DAMAGES, SEEDED } from '../../support/arbitraries.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, present, reasonsOf, specOf } from '../../support/specs.ts';

const source = 'secret://a';
const [root, clients] = [newCa(), newCa('clients')];
const middle = newCa('middle', { issuer: root });
const leaf = issue({ issuer: middle });
const keyAs = (type, format, options) => createPrivateKey(leaf.key).export({ type, format, ...options });
const encrypted = keyAs('pkcs8', 'pem', { cipher: 'aes-256-cbc', passphrase: 'sesame' });

const adopted = (settings) => new PlannedVolume({ source, adopted: 'true', ...settings });
const bytesIn = ({ contents }) => new Map(contents.files.map((name) => [name, contents.read(name)]));

it.each([
  ['a pair in DER', { 'tls.crt': leaf.der, 'tls.key': keyAs('sec1', 'der') }],
  ['a further CA in tls.crt', { 'tls.crt': leaf.cert + clients.cert, 'tls.key': leaf.key }],
  ['a ca.crt that holds the word none', { ...tlsFields(leaf), 'ca.crt': 'none' }],
  ['a chain out of order, twice', { 'tls.crt': leaf.cert + root.cert + middle.cert + root.cert, 'tls.key': leaf.key }],
  ['CRLF and comments', { 'tls.crt': `# web\n${leaf.cert}`.replaceAll('\n', '\r\n'), 'tls.key': keyAs('sec1', 'pem') }],
])('delivers %s as it is, with no warning, and knows its leaf', async (_, a) => {
  const volume = adopted();
  expect(await volume.plan({ a })).toMatchObject({ verdict: 'accepted', warnings: [] });
  expect(bytesIn(volume)).toEqual(present(a).fields);
  expect([volume.contents.chain()[0].serialNumber, `${volume.contents.leaves()[0].key()}`]).toEqual([
    leaf.serial,
    leaf.key,
  ]);
});

it('counts a further CA in tls.crt among the CAs, so that nobody is told that it is gone', async () => {
  const volume = adopted();
  await volume.plan({ a: { ...tlsFields(leaf, root), 'tls.crt': leaf.cert + middle.cert + clients.cert } });
  expect(volume.contents.casIn('tls.crt').map(({ subject }) => subject)).toEqual(['CN=clients']);
});

it('gives the same names and bytes for any Secret that it does not refuse, whatever the volume held', async () => {
  const blocks = [
    leaf.cert,
    leaf.key,
    middle.cert,
    root.cert,
    clients.cert,
    encrypted,
    toPem('X509 CRL', Buffer.of(48, 0)),
  ];
  const spoilt = (text) =>
    fc
      .tuple(
        text,
        fc.shuffledSubarray([...PEM_DAMAGES, (whole) => btoa(whole.replace(/[^\0-~]/g, ''))], { maxLength: 2 }),
      )
      .map(([clean, damages]) => damages.reduce((result, damage) => damage(result), clean));
  const someOf = (list) => fc.shuffledSubarray(list, { maxLength: 4 }).map((chosen) => chosen.join(''));
  const anything = fc.oneof(
    spoilt(someOf(blocks)),
    fc.constantFrom('', 'none', 'null', root.der, root.cert.slice(0, 200), Buffer.from(root.cert, 'utf16le')),
    fc.uint8Array({ maxLength: 200 }),
  );
  const pair = fc.record({
    'tls.crt': fc.oneof(spoilt(someOf(blocks).map((rest) => leaf.cert + rest)), fc.constant(leaf.der)),
    'tls.key': fc.oneof(
      spoilt(fc.constantFrom(leaf.key, keyAs('sec1', 'pem'), encrypted)),
      fc.constant(keyAs('pkcs8', 'der')),
    ),
  });
  const others = fc.dictionary(
    fc.constantFrom('ca.crt', 'tls.crt', 'tls.key', 'tls-combined.pem', 'x', '.y'),
    anything,
  );
  const secret = fc.tuple(fc.option(pair, { freq: 3 }), others).map(([own, rest]) => ({ ...rest, ...own }));
  let delivered = 0;
  const property = fc.asyncProperty(secret, secret, async (...secrets) => {
    const volume = adopted();
    for (const a of secrets) {
      const plan = await volume.plan({ a });
      // The one exception needs a history: a list of CAs that turns blank keeps its file, and the pod is then behind.
      if (plan.verdict === 'refused' || reasonsOf(plan).includes('CaKept')) continue;
      expect(bytesIn(volume)).toEqual(present(a).fields);
      delivered++;
    }
  });
  const numRuns = Number(process.env.RUNS ?? 150);
  await fc.assert(property, { ...SEEDED, numRuns });
  expect(delivered).toBeGreaterThan(numRuns);
});

describe('only a setting that asks for it changes a file', () => {
  const a = { 'tls.crt': `# web\n${leaf.cert}`, 'tls.key': keyAs('sec1', 'pem'), 'ca.crt': `# root\n${root.cert}` };

  it.each([
    [{ formats: 'combined' }, { 'tls-combined.pem': leaf.cert + a['tls.key'] }],
    [{ keyFormat: 'pkcs8' }, { 'tls.key': leaf.key }],
    [{ caOverlap: '1h' }, { 'ca.crt': root.cert }],
    [{ passphraseFrom: 'secret://b' }, {}],
    [{ expectNames: 'localhost' }, {}],
  ])('%j', async (settings, changed) => {
    expect((await adopted(settings).plan({ a, b: { password: 'sesame' } })).files).toEqual({ ...a, ...changed });
  });

  it('and PASSPHRASE_FROM decrypts tls.key, or refuses it', async () => {
    const plan = (password) =>
      adopted({ passphraseFrom: 'secret://b' }).plan({ a: { ...a, 'tls.key': encrypted }, b: { password } });
    expect((await plan('sesame')).files).toEqual({ ...a, 'tls.key': leaf.key });
    expect((await plan('wrong')).reason).toBe('ValueEncrypted');
  });
});

describe('a file that cannot be read', () => {
  const cut = (text) => text.slice(0, 200);

  it('is delivered with a warning, until it would replace one that could', async () => {
    const volume = adopted();
    const withCa = (text) => ({ a: { ...tlsFields(leaf), 'ca.crt': text } });
    expect(reasonsOf(await volume.plan(withCa(cut(root.cert))))).toEqual(['CertificateUnchecked']);
    await volume.plan(withCa(root.cert));
    expect((await volume.plan(withCa(cut(root.cert)))).reason).toBe('ValueDamaged');
    expect((await volume.plan(withCa('none'))).reason).toBe('CertificateMissing');
  });

  it('is refused if it is half of a pair', async () => {
    expect((await adopted().plan({ a: { 'web.crt': cut(leaf.cert), 'web.key': leaf.key } })).reason).toBe(
      'ValueDamaged',
    );
  });
});

it('makes no file more readable than its source, nor anything that is made from a key', async () => {
  const modes = new Map([
    ['tls.crt', 0o644],
    ['tls.key', 0o600],
    ['token', 0o640],
  ]);
  const readings = new Map([['file:///csi', { ...present({ ...tlsFields(leaf), token: 't' }), modes }]]);
  const spec = specOf({ source: 'file:///csi', adopted: 'true', fileMode: '0644', formats: 'combined' });
  const { files } = await planBundle(spec, readings, EMPTY_VOLUME, Date.now());
  expect(new Map(files.map(({ name, mode }) => [name, mode]))).toEqual(
    new Map([...modes, ['tls-combined.pem', 0o600]]),
  );
});

// A certificate is known by its content, under any field's name and in any form.
import { X509Certificate, createPrivateKey } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { readContents } from '../../../src/pki/contents.ts';
import { writeKeystore } from '../../../src/pki/pkcs12-write.ts';
import { SEEDED } from '../../support/arbitraries.ts';
import { HOUR, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { jksOf } from '../../support/keystores.ts';
import { PlannedVolume, planned, present, reasonsOf } from '../../support/specs.ts';

const source = 'secret://a';
const root = newCa();
const middle = newCa('middle', { issuer: root });
const [server, renewed] = [issue({ issuer: middle }), issue({ issuer: middle })];
const client = issue({ name: 'client', issuer: root, names: ['client'], usages: ['client'] });
const strayKey = newKey();

const derOf = (key) => createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
const p12Of = ({ key, der }, password = 'changeit') => writeKeystore(derOf(key), [new X509Certificate(der)], password);
const jks = (leaf, password = 'changeit') => jksOf({ key: leaf.key, chain: [leaf], cas: [root] }, password);
const adopted = (settings) => new PlannedVolume({ source, adopted: 'true', ...settings });
const leavesOf = ({ contents }) =>
  contents.leaves().map(({ certificate, files }) => [certificate.serialNumber, files.toSorted()]);

describe.each([{}, { adopted: 'true' }])('with %j', (settings) => {
  it.each([
    ["Valkey's chart", (cert, key) => ({ 'server.crt': cert, 'server.key': key, 'ca.crt': root.cert })],
    ['a lone site.pem', (cert, key) => ({ 'site.pem': cert + middle.cert + key })],
    ['a credential bundle', (cert, key) => ({ 'credentialbundle.pem': key + cert, 'roots.pem': root.cert })],
    ['MinIO', (cert, key) => ({ 'public.crt': cert, 'private.key': key })],
    ['certbot', (cert, key) => ({ 'cert.pem': cert, 'fullchain.pem': cert + middle.cert, 'privkey.pem': key })],
    ['names that say nothing', (cert, key) => ({ a: cert, b: key })],
  ])('the pair of %s is checked', async (_, fields) => {
    const volume = new PlannedVolume({ source, ...settings });
    expect((await volume.plan({ a: fields(server.cert, strayKey) })).reason).toBe('KeyMismatch');
    const a = fields(server.cert, server.key);
    expect(await volume.plan({ a })).toMatchObject({ files: a, warnings: [] });
    const [leaf, ...others] = volume.contents.leaves();
    expect([leaf.certificate.serialNumber, `${leaf.key()}`, others]).toEqual([server.serial, server.key, []]);
    expect((await volume.plan({ a: fields(renewed.cert, server.key) })).reason).toBe('KeyMismatch');
    const expired = issue({ issuer: middle, from: 0, to: 0 });
    expect((await volume.plan({ a: fields(expired.cert, expired.key) })).reason).toBe('LeafExpired');
    volume.configure({ source, ...settings, expectNames: 'elsewhere' });
    expect((await volume.plan({ a })).reason).toBe('ExpectedNameMissing');
  });
});

describe("cert-manager's further forms", async () => {
  const formsOf = async (leaf) => ({
    'tls-combined.pem': `${leaf.key}\n${leaf.cert}`,
    'key.der': derOf(leaf.key),
    'keystore.p12': await p12Of(leaf, 'kept elsewhere'),
    'keystore.jks': jks(leaf, 'kept elsewhere'),
  });
  const forms = await formsOf(server);
  const all = { ...tlsFields(server, root), ...forms, 'truststore.jks': jksOf({ cas: [root] }, 'kept elsewhere') };

  it('are one leaf with no warning, though the password of the keystores is not known', async () => {
    const volume = adopted();
    expect(await volume.plan({ a: all })).toMatchObject({ verdict: 'accepted', warnings: [] });
    expect(leavesOf(volume)).toEqual([[server.serial, [...Object.keys(forms), 'tls.crt', 'tls.key'].sort()]]);
    expect(volume.contents.caFiles).toEqual(['ca.crt', 'truststore.jks']);
  });

  it.each([
    ['an earlier leaf', renewed],
    ['an earlier leaf of the same key', issue({ issuer: middle, key: server.key })],
    ['a leaf for another name', client],
  ])('are refused if one of them holds %s', async (_, other) => {
    for (const [name, bytes] of Object.entries(await formsOf(other))) {
      if (name === 'key.der' && other.key === server.key) continue;
      const { reason, message } = await adopted().plan({ a: { ...all, [name]: bytes } });
      expect([reason, message]).toEqual([
        name === 'key.der' ? 'KeyMismatch' : 'FormsDisagree',
        expect.stringContaining(`"${name}"`),
      ]);
    }
  });
});

describe('a keystore alone', () => {
  it.each([
    ['PKCS#12', p12Of],
    ['JKS', jks],
  ])('of the type %s is opened by a field beside it, and known after a restart', async (_, make) => {
    const volume = adopted();
    const plan = await volume.plan({ a: { store: await make(server, 'sesame'), 'store-password': 'sesame\n' } });
    expect([plan.warnings, `${[...plan.openedKeys.values()]}`]).toEqual([[], server.key]);
    expect(leavesOf(volume)).toEqual([[server.serial, ['store']]]);
    const wrong = await make({ ...server, key: strayKey }, 'sesame');
    expect((await volume.plan({ a: { store: wrong, 'store-password': 'sesame' } })).reason).toBe('KeyMismatch');
  });

  it('says that it is unchecked if no password opens it, and shows a leaf that lies in the clear', async () => {
    const volume = adopted();
    const plan = await volume.plan({ a: { one: await p12Of(client, 'shut'), two: jks(server, 'shut') } });
    expect(plan.warnings.map(({ message }) => message)).toEqual([
      expect.stringMatching(/"one" is copied unchecked.*PASSPHRASE_FROM/),
      expect.stringMatching(/"two" is copied unchecked.*PASSPHRASE_FROM/),
    ]);
    expect(leavesOf(volume)).toEqual([
      [server.serial, ['two']],
      [client.serial, ['one']],
    ]);
  });

  it('gives PEM under CERT, as a JKS too', async () => {
    const settings = { cert: `${source}#store`, passphraseFrom: `${source}#pass`, ca: `${source}#store` };
    const plan = await planned(settings, { a: { store: jks(client, 'sesame'), pass: 'sesame' } });
    expect(plan.files).toEqual({ 'tls.crt': client.cert + root.cert, 'tls.key': client.key, 'ca.crt': root.cert });
  });
});

describe('several leaves', () => {
  const pair = (name, { cert, key }) => ({ [`${name}.crt`]: cert, [`${name}.key`]: key });
  const both = { ...pair('server', server), ...pair('client', client), 'ca.crt': root.cert + middle.cert };

  it("come with the server's first, which the further formats hold", async () => {
    const volume = adopted({ formats: 'combined', expectNames: 'localhost client', expectUsage: 'server client' });
    const plan = await volume.plan({ a: both });
    expect([plan.files['tls-combined.pem'], plan.warnings]).toEqual([server.cert + server.key, []]);
    expect(leavesOf(volume)).toEqual([
      [server.serial, ['server.crt', 'server.key', 'tls-combined.pem']],
      [client.serial, ['client.crt', 'client.key']],
    ]);
  });

  it('are refused if their keys have changed places', async () => {
    const a = { ...both, 'server.key': client.key, 'client.key': server.key };
    expect((await adopted().plan({ a })).reason).toBe('KeyMismatch');
  });

  it('must each lead to EXPECT_ISSUER', async () => {
    const a = { ...both, ...pair('client', issue({ name: 'client', issuer: newCa('stranger') })) };
    expect((await adopted({ expectIssuer: `${source}#ca.crt` }).plan({ a })).reason).toBe('ExpectedIssuerMissing');
  });

  it('are each compared with the one that they replace', async () => {
    const volume = adopted();
    await volume.plan({ a: both });
    const a = { ...both, ...pair('client', issue({ name: 'client', issuer: root, names: ['x'], usages: ['client'] })) };
    for (let round = 0; round < 2; round++) expect(reasonsOf(await volume.plan({ a }))).toEqual(['NameLost']);
  });

  it('may include one that has run out, which holds back no renewal of another', async () => {
    const volume = adopted();
    const brief = pair('old', issue({ issuer: root, to: Date.now() + HOUR }));
    await volume.plan({ a: { ...both, ...brief } });
    volume.now += 2 * HOUR;
    const plan = await volume.plan({ a: { ...both, ...brief, ...pair('server', renewed) } });
    expect([plan.files['server.crt'], reasonsOf(plan)]).toEqual([renewed.cert, ['CertificateExpired']]);
    const expired = pair('server', issue({ issuer: middle, from: 0, to: 0 }));
    expect((await volume.plan({ a: { ...both, ...expired } })).reason).toBe('LeafExpired');
  });

  it('may lose a whole leaf, but not half of one, nor the last', async () => {
    const volume = adopted();
    await volume.plan({ a: both });
    const without = (...names) => ({
      a: Object.fromEntries(Object.entries(both).filter(([name]) => !names.includes(name))),
    });
    expect((await volume.plan(without('client.key'))).reason).toBe('KeyMissing');
    expect((await volume.plan(without('client.crt'))).reason).toBe('LeafLost');
    expect((await volume.plan({ a: { ...both, 'client.key': '' } })).reason).toBe('FieldEmpty');
    expect((await volume.plan({ a: { ...both, 'client.crt': 'TODO' } })).reason).toBe('CertificateMissing');
    expect(reasonsOf(await volume.plan(without('client.crt', 'client.key')))).toEqual(['FieldLost']);
    expect((await volume.plan({ a: { 'ca.crt': root.cert } })).reason).toBe('LeafLost');
  });
});

it.each([
  ['a key that signs tokens', { 'jwt.key': strayKey }],
  ["a peer's certificate", { 'peer.crt': client.cert }],
  ["the CA's own key", { 'ca.key': root.key }],
  ["the intermediate's key", { 'signer.key': middle.key }],
  ['a request and parameters', { 'dh.pem': '-----BEGIN DH PARAMETERS-----\nMAA=\n-----END DH PARAMETERS-----\n' }],
  ['a document that quotes a key', { 'peer.crt': client.cert, 'account.json': JSON.stringify({ key: strayKey }) }],
])('takes %s beside a pair for no leaf and no fault', async (_, more) => {
  const volume = adopted();
  const a = { ...tlsFields(server, root), 'tls.crt': server.cert + middle.cert, ...more };
  expect(await volume.plan({ a })).toMatchObject({ files: a, warnings: [] });
  expect(leavesOf(volume)).toEqual([[server.serial, ['tls.crt', 'tls.key']]]);
  expect(volume.contents.cas().map(({ subject }) => subject)).toEqual(['CN=root']);
});

it('takes only the key from a tls.key with an old certificate in it, and does not count that file as the leaf', async () => {
  const volume = adopted();
  const a = { 'tls.crt': server.cert, 'tls.key': server.key + renewed.cert };
  expect(await volume.plan({ a })).toMatchObject({ files: a, warnings: [] });
  expect(leavesOf(volume)).toEqual([[server.serial, ['tls.crt']]]);
  expect((await volume.plan({ a: { ...a, 'tls.key': renewed.key + renewed.cert } })).reason).toBe('KeyMismatch');
});

it('knows a leaf that signs itself and calls itself a CA, as openssl req -x509 makes it', async () => {
  const own = newCa('web');
  expect((await adopted().plan({ a: { 'cert.pem': own.cert, 'key.pem': strayKey } })).reason).toBe('KeyMismatch');
  const volume = adopted();
  await volume.plan({ a: { one: own.cert, two: own.key, 'ca.crt': own.cert } });
  expect([leavesOf(volume), volume.contents.caFiles]).toEqual([[[own.serial, ['one', 'two']]], ['ca.crt']]);
  expect((await volume.plan({ a: { one: own.cert, two: strayKey, 'ca.crt': own.cert } })).reason).toBe('KeyMismatch');
});

it('refuses a wrong key and passes a sound set, under any names and in any mix of forms', async () => {
  const rsa = issue({ issuer: middle, type: 'rsa' });
  const formsOf = async (leaf, key) => [
    [leaf.cert + middle.cert, key],
    [leaf.der, derOf(key)],
    [key + leaf.cert],
    [leaf.cert + key],
    [await p12Of({ ...leaf, key })],
    [jks({ ...leaf, key })],
  ];
  const leaves = [server, client, rsa];
  const sound = await Promise.all(leaves.map((leaf) => formsOf(leaf, leaf.key)));
  const wrong = await Promise.all(leaves.map((leaf) => formsOf(leaf, strayKey)));
  const names = fc.uniqueArray(
    fc.tuple(fc.stringMatching(/^x[a-z\d]{1,6}$/), fc.constantFrom('', '.crt', '.key', '.pem', '.p12', '.txt')),
    { minLength: 30, maxLength: 30, selector: ([stem]) => stem },
  );
  const picks = fc.uniqueArray(fc.tuple(fc.nat(2), fc.nat(5)), { minLength: 1, maxLength: 5, selector: String });
  const extras = fc.subarray([root.cert, root.der, 'a password', '']);
  const property = fc.asyncProperty(names, picks, extras, fc.nat(), async (drawn, chosen, more, spoilt) => {
    const fieldsWith = (wrongIndex) => {
      const values = chosen.flatMap(([leaf, form], index) => (index === wrongIndex ? wrong : sound)[leaf][form]);
      return Object.fromEntries([...values, ...more].map((value, index) => [drawn[index].join(''), value]));
    };
    const volume = adopted();
    expect(await volume.plan({ a: fieldsWith(-1) })).toMatchObject({ verdict: 'accepted', warnings: [] });
    const serials = [...new Set(chosen.map(([leaf]) => leaves[leaf].serial))];
    expect(
      leavesOf(volume)
        .map(([serial]) => serial)
        .sort(),
    ).toEqual(serials.sort());
    expect((await adopted().plan({ a: fieldsWith(spoilt % chosen.length) })).reason).toBe('KeyMismatch');
  });
  await fc.assert(property, { ...SEEDED, numRuns: Number(process.env.RUNS ?? 60) });
});

it('never throws on a damaged keystore, and reads what a Secret holds without a plan', async () => {
  const store = jks(server);
  const outcomes = new Set();
  const property = fc.asyncProperty(fc.nat(store.length - 1), fc.nat(255), async (at, byte) => {
    const { leaves } = await readContents(present({ store: Buffer.from(store).fill(byte, at, at + 1) }).fields);
    outcomes.add(leaves.length);
  });
  await fc.assert(property, SEEDED);
  expect([...outcomes].sort()).toEqual([0, 1]);
});

it('adds no combined file for a known server whose adopted Secret is one already', async () => {
  const a = { 'site.pem': server.cert + middle.cert + server.key };
  expect(Object.keys((await adopted({ app: 'haproxy' }).plan({ a })).files)).toEqual(['site.pem']);
  expect((await adopted({ app: 'haproxy' }).plan({ a: tlsFields(server) })).files).toHaveProperty(['tls-combined.pem']);
});

describe('the two files of a working pair', () => {
  const encrypted = createPrivateKey(strayKey).export({
    type: 'pkcs8',
    format: 'pem',
    cipher: 'aes-256-cbc',
    passphrase: 'unknown',
  });
  const pair = { 'fullchain.cer': server.cert, privkey: server.key };

  it.each([
    ['get a key that nothing opens', tlsFields(server), { 'tls.crt': server.cert, 'tls.key': encrypted }],
    ['change places', tlsFields(server), { 'tls.crt': renewed.key, 'tls.key': renewed.cert }],
    ['get a stranger in front', tlsFields(server), { 'tls.crt': client.cert + renewed.cert, 'tls.key': renewed.key }],
    [
      'part, beside a copy of the old certificate',
      pair,
      { ...pair, 'fullchain.cer': renewed.cert, 'fullchain.cer.bak': server.cert },
    ],
  ])('may not %s', async (_, before, after) => {
    const volume = adopted();
    expect(await volume.plan({ a: before })).toMatchObject({ files: before });
    expect((await volume.plan({ a: after })).reason).toMatch(/^(KeyMismatch|ValueEncrypted)$/);
  });
});

it('holds tls.crt to the expected names, whatever lies beside it', async () => {
  const a = { ...tlsFields(issue({ names: ['other'] })), 'old.crt': server.cert, 'old.key': server.key };
  expect((await adopted({ expectNames: 'localhost' }).plan({ a })).reason).toBe('ExpectedNameMissing');
});

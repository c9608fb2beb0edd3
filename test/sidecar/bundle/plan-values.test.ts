// Values as people store them, where no other program is needed to make them.
import { X509Certificate, createPrivateKey, generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { matches } from '../../../src/sidecar/bundle/inputs.ts';
import { parseTemplate } from '../../../src/config/template.ts';
import { toPem } from '../../../src/pki/pem.ts';
import { toPkcs8 } from '../../../src/pki/key.ts';
import { writeKeystore } from '../../../src/pki/pkcs12-write.ts';
import { PEM_DAMAGES, SEEDED, awkwardText } from '../../support/arbitraries.ts';
import { HOUR, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned, reasonsOf, specOf } from '../../support/specs.ts';

const [root, other] = [newCa(), newCa('other')];
const leaf = issue({ issuer: root });
const source = 'secret://a';
const pem = (...certificates) => certificates.map(({ cert }) => cert).join('');
const keystore = (password, ...chain) =>
  writeKeystore(
    toPkcs8(createPrivateKey(leaf.key)),
    chain.map(({ der }) => new X509Certificate(der)),
    password,
  );
const [store, lockedStore, leafStore] = await Promise.all([
  keystore('', leaf, root),
  keystore('shut', leaf),
  keystore('', leaf),
]);

it.each([
  [{ source }, tlsFields(leaf, root), tlsFields(leaf, root)],
  [{ cert: `${source}#c`, key: `${source}#k` }, { c: leaf.cert, k: leaf.key }, tlsFields(leaf)],
  [{ key: source }, { k: leaf.key }, { 'tls.key': leaf.key }],
  [{ ca: source }, { x: root.cert, y: other.cert }, { 'ca.crt': pem(root, other) }],
  [{ ca: `${source}?match=*` }, { x: root.cert, y: other.cert }, { 'ca.crt': pem(root, other) }],
  [{ cert: `${source}#c`, expectIssuer: `${source}#r` }, { c: leaf.cert + leaf.key, r: root.cert }, tlsFields(leaf)],
])('repairs PEM in the same way under %j', async (settings, fields, files) => {
  for (const damage of [...PEM_DAMAGES, (text) => Buffer.from(text).toString('base64')]) {
    const a = Object.fromEntries(Object.entries(fields).map(([name, text]) => [name, damage(text)]));
    const plan = await planned(settings, { a });
    expect([plan.files, plan.warnings]).toEqual([files, []]);
  }
});

describe('KEY alone', () => {
  it('gives DER too, takes a key that cannot sign, and goes with CA through an overlap', async () => {
    const key = generateKeyPairSync('x25519', { privateKeyEncoding: { type: 'pkcs8', format: 'pem' } }).privateKey;
    const volume = new PlannedVolume({ key: `${source}#key`, ca: source, formats: 'der', caOverlap: '1h' });
    for (const ca of [root, other]) await volume.plan({ a: { key, 'ca.crt': ca.cert } });
    volume.now += HOUR;
    const { files, warnings } = await volume.retire({});
    expect([files, warnings]).toEqual([
      { 'tls.key': key, 'tls-key.der': expect.any(String), 'ca.crt': other.cert },
      [],
    ]);
  });

  const jwk = (key) => createPrivateKey(key).export({ format: 'jwk' });
  const halfWrong = createPrivateKey({ key: { ...jwk(leaf.key), d: jwk(newKey()).d }, format: 'jwk' });

  it.each([
    [{ a: leaf.key, b: root.key }, /several different/],
    [{ k: halfWrong.export({ type: 'pkcs8', format: 'pem' }) }, /is damaged/],
    [{ k: toPem('OPENSSH PRIVATE KEY', Buffer.alloc(9)) }, /no field holds a private key.*OpenSSH/],
  ])('is refused with a cause: %#', async (a, message) => {
    expect((await planned({ key: source }, { a })).message).toMatch(message);
  });

  it('is not what SOURCE gives while its certificate is still to come', async () => {
    expect((await planned({ source, key: 'secret://b' }, { a: { x: 'x' }, b: { k: leaf.key } })).reason).toBe(
      'CertificateMissing',
    );
  });
});

it('keeps the supplied order of two cross-signed forms of one issuer', async () => {
  const byRoot = newCa('middle', { issuer: root });
  const byOther = newCa('middle', { issuer: other, key: byRoot.key, to: Date.now() + 99 * HOUR });
  const own = issue({ issuer: byRoot });
  for (const issuers of [
    [byRoot, byOther],
    [byOther, byRoot],
    [byRoot, byOther, root, other],
    [byRoot, root, byOther, other],
  ]) {
    const { files } = await planned({ source }, { a: { 'tls.crt': pem(...issuers, own), 'tls.key': own.key } });
    expect(files['tls.crt']).toBe(pem(own, ...issuers));
  }
});

describe('?match', () => {
  const a = { 'ca.crt': root.cert, 'next.crt': other.cert, note: 'n' };

  it('takes the second CA that a warning names', async () => {
    const { files, warnings } = await planned({ ca: source }, { a });
    expect([files, warnings]).toEqual([
      { 'ca.crt': root.cert },
      [{ reason: 'CaIgnored', message: expect.stringContaining('"next.crt"') }],
    ]);
    const both = { files: { 'ca.crt': pem(root, other) }, warnings: [] };
    expect(await planned({ ca: `${source}?match=*.crt` }, { a })).toMatchObject(both);
    expect(await planned({ ca: `${source} ${source}#next.crt` }, { a })).toMatchObject(both);
  });

  it('picks the files of SOURCE, and the certificate but not the key of CERT', async () => {
    expect((await planned({ source: `${source}?match=n?t*` }, { a })).files).toEqual({ note: 'n' });
    const fields = { 'web.crt': leaf.cert, 'web.key': leaf.key, 'old.pem': other.cert };
    expect(await planned({ cert: `${source}?match=*.crt` }, { a: fields })).toMatchObject({
      files: tlsFields(leaf),
      warnings: [],
    });
  });

  it('is refused if it matches nothing, or something that is no CA', async () => {
    expect((await planned({ ca: `${source}?match=*.pem` }, { a })).message).toMatch(
      /matches "\*.pem". It has "ca.crt"/,
    );
    expect((await planned({ ca: `${source}?match=*.pem&optional` }, { a })).files).toEqual({});
    expect((await planned({ ca: `${source}?match=*` }, { a })).message).toMatch(/"note": it holds no certificate/);
  });

  it('keeps the CA of a field that turns blank, and may leave the leaf out after an edit', async () => {
    const volume = new PlannedVolume({ source, ca: 'secret://b?match=*.crt' });
    await volume.plan({ a: { ...tlsFields(leaf), x: 'x' }, b: a });
    volume.configure({ source: `${source}?match=x`, ca: 'secret://b?match=*.crt' });
    const { files } = await volume.plan({ a: { ...tlsFields(leaf), x: 'x' }, b: { ...a, 'next.crt': '' } });
    expect(files).toEqual({ x: 'x', 'ca.crt': pem(root, other) });
  });

  it('agrees with a regular expression', () => {
    const over = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
    const property = fc.property(over('a.😀*?'), over('a.😀*'), (pattern, name) => {
      const expression = pattern.replaceAll('.', '[.]').replaceAll('?', '.').replaceAll('*', '.*');
      expect(matches(pattern, name)).toBe(new RegExp(`^${expression}$`, 'u').test(name));
    });
    fc.assert(property, { ...SEEDED, numRuns: 3000 });
  });
});

describe('a keystore given as CA', () => {
  it.each([source, `${source}#store`])('is trusted for its CA only: %s', async (ca) => {
    const { files, warnings } = await planned({ ca }, { a: { store } });
    expect([files, warnings[0].message]).toEqual([
      { 'ca.crt': root.cert },
      expect.stringMatching(/"CN=web" and a private key/),
    ]);
    expect((await planned({ ca, cert: source }, { a: { store } })).warnings).toEqual([]);
  });

  it('is refused if it has no CA', async () => {
    expect((await planned({ ca: source }, { a: { leafStore } })).message).toMatch(/keystore holds no CA/);
  });
});

describe('what a checked field holds and the set leaves out', () => {
  const good = tlsFields(leaf, root);
  const block = (label) => toPem(label, Buffer.alloc(9));
  const plus = (name, more) => ({ ...good, [name]: good[name] + more });
  const sameKey = issue({ issuer: root, key: leaf.key, to: Date.now() + HOUR });

  it.each([
    [{ source }, plus('tls.crt', block('X509 CRL')), /"tls.crt" holds a revocation list/],
    [{ source }, plus('tls.crt', block('DH PARAMETERS')), /"tls.crt" holds a block of key parameters/],
    [{ source }, plus('tls.key', block('HUNTER2')), /"tls.key" holds a PEM block of an unknown kind, which/],
    [{ source }, plus('tls.crt', other.key), /"tls.crt" holds a private key/],
    [{ source }, plus('tls.key', other.cert), /"tls.key" holds the certificate "CN=other"/],
    [{ source }, plus('ca.crt', root.key), /"ca.crt" holds a private key/],
    [{ source }, plus('tls.crt', sameKey.cert), new RegExp(`serial ${sameKey.serial}`)],
    [
      { source },
      { ...good, 'ca.crt': Buffer.concat([root.der, Buffer.from('3003020100', 'hex')]) },
      /DER that is neither/,
    ],
    [{ cert: source, ca: source }, { ...good, lockedStore }, /"lockedStore" holds something encrypted/],
    [{ cert: source, ca: source }, { ...good, 'chain.pem': 'TODO' }, /"chain.pem" holds something other/],
  ])('is named in a warning: %#', async (settings, a, message) => {
    const { files, warnings } = await planned(settings, { a });
    expect([files, warnings.map((warning) => warning.message)]).toEqual([good, [expect.stringMatching(message)]]);
  });

  it.each([other.cert.replaceAll('-----', '—–'), other.cert.toLowerCase().slice(0, 28) + other.der.toString('base64')])(
    'is refused if it is a CA whose markers are misspelt, which would be lost: %#',
    async (more) => {
      expect(await planned({ source }, { a: plus('ca.crt', more) })).toMatchObject({
        reason: 'ValueDamaged',
        message: expect.stringMatching(/"ca.crt" holds a certificate or key whose BEGIN/),
      });
    },
  );

  it.each([
    [{ source }, plus('tls.key', block('EC PARAMETERS') + leaf.cert)],
    [
      { source, cert: source },
      { ...good, lockedStore },
    ],
    [
      { cert: `${source}#tls.crt`, ca: source },
      { ...good, lockedStore, cut: root.cert.slice(0, 99).slice(30), twin: root.cert },
    ],
    [{ ca: source }, { ...good, 'full.pem': pem(leaf, other), cut: other.cert.slice(0, 99) }],
  ])('needs no warning if it is kept, repeated or was not asked for: %#', async (settings, a) => {
    expect(reasonsOf(await planned(settings, { a }))).toEqual([]);
  });
});

it('puts any password into a URL', async () => {
  const templates = new Map([
    ['url', parseTemplate('postgres://u:{{ password | url }}@db/shop?p={{ password | url }}')],
  ]);
  const property = fc.asyncProperty(awkwardText, async (password) => {
    const { files } = await planned({ source }, { a: { password } }, { templates });
    const url = new URL(files.url);
    expect([decodeURIComponent(url.password), url.searchParams.get('p'), url.host]).toEqual([password, password, 'db']);
    expect(files.url).toMatch(/^postgres:\/\/u:[\w.~%-]*@/);
  });
  await fc.assert(property, SEEDED);
});

describe('FILE_MODE', () => {
  it.each([
    ['420', '0644'],
    ['416', '0640'],
    ['288', '0440'],
    ['511', '0777'],
  ])('names the ambiguity of %s', (fileMode, octal) => {
    expect(() => specOf({ source, fileMode })).toThrow(new RegExp(`ambiguous.*write ${octal}`));
  });

  it.each(['400', '440', '444', '600', '640', '644', '660', '0420'])('reads %s as octal', (fileMode) => {
    expect(specOf({ source, fileMode }).fileMode).toBe(parseInt(fileMode, 8));
  });
});

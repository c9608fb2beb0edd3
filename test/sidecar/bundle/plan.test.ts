import { X509Certificate, createPrivateKey, sign, verify } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseTemplate } from '../../../src/config/template.ts';
import { PEM_DAMAGES, SEEDED, awkwardText } from '../../support/arbitraries.ts';
import { HOUR, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { planned } from '../../support/specs.ts';

const root = newCa();
const middle = newCa('middle', { issuer: root });
const leaf = issue({ issuer: middle });
const source = 'secret://a';
const pem = (...certificates) => certificates.map(({ cert }) => cert).join('');

describe('PEM', () => {
  it('gives the same files whatever the damage, order and repetition', async () => {
    const oldRoot = newCa('old root');
    const crossSigned = newCa('root', { key: root.key, issuer: oldRoot });
    const blocks = [leaf.key, ...[leaf, middle, crossSigned, oldRoot, root].map(({ cert }) => cert)];
    const clean = { 'tls.crt': blocks.slice(1).join(''), 'tls.key': leaf.key };
    const shuffled = fc
      .subarray(blocks)
      .chain((extra) => fc.shuffledSubarray([...blocks, ...extra], { minLength: blocks.length + extra.length }));
    const property = fc.asyncProperty(
      shuffled,
      fc.shuffledSubarray(PEM_DAMAGES, { maxLength: 4 }),
      async (order, chosen) => {
        const all = chosen.reduce((text, damage) => damage(text), order.join(''));
        expect(await planned({ cert: source }, { a: { all } })).toMatchObject({ files: clean, warnings: [] });
      },
    );
    await fc.assert(property, SEEDED);
  });
});

describe('the leaf', () => {
  const now = Math.floor(Date.now() / 1000) * 1000;
  const renewal = (from, to) => issue({ issuer: middle, key: leaf.key, from: now + from * HOUR, to: now + to * HOUR });

  it('is the valid one that expires last, until a later one starts', async () => {
    const [expired, short, long, future] = [renewal(-9, -1), renewal(-1, 2), renewal(-1, 9), renewal(1, 99)];
    const secrets = { a: { 'tls.crt': pem(future, short, long, expired), 'tls.key': leaf.key } };
    expect(await planned({ source }, secrets, { now })).toMatchObject({
      files: { 'tls.crt': long.cert },
      requeueAt: now + HOUR,
    });
    expect(await planned({ source }, secrets, { now: now + HOUR })).toMatchObject({
      files: { 'tls.crt': future.cert },
      requeueAt: now + 99 * HOUR + 1,
    });
  });

  it("loses a certificate that only bears its issuer's name, with a warning", async () => {
    const impostor = newCa('middle', { issuer: root });
    const { files, warnings } = await planned(
      { source },
      { a: { 'tls.crt': pem(impostor, leaf, middle), 'tls.key': leaf.key } },
    );
    expect([files['tls.crt'], warnings.map(({ message }) => message)]).toEqual([
      pem(leaf, middle),
      [expect.stringContaining('dropped "CN=middle"')],
    ]);
  });

  it('may have an empty subject', async () => {
    const nameless = issue({ name: '', issuer: root, to: 0, from: 0 });
    expect((await planned({ source }, { a: tlsFields(nameless) })).message).toMatch(/"DNS:localhost.* expired/);
  });

  const jwk = (key) => createPrivateKey(key).export({ format: 'jwk' });
  const halfWrong = createPrivateKey({ key: { ...jwk(leaf.key), d: jwk(newKey()).d }, format: 'jwk' }).export({
    type: 'pkcs8',
    format: 'pem',
  });

  it('is refused if its RSA key cannot sign, whichever of its numbers are wrong', async () => {
    const [own, foreign] = [issue({ type: 'rsa' }), jwk(newKey('rsa'))];
    const message = Buffer.from('message');
    const outcomes = new Set();
    for (const wrong of [
      '',
      'd',
      'p',
      'q',
      'dp',
      'dq',
      'qi',
      'd dp',
      'd dq',
      'd qi',
      'd p',
      'd dp dq',
      'd p q dp dq qi',
    ]) {
      const numbers = Object.fromEntries(Object.entries(foreign).filter(([name]) => wrong.split(' ').includes(name)));
      const key = createPrivateKey({ key: { ...jwk(own.key), ...numbers }, format: 'jwk' });
      const signs = verify('sha256', message, own.cert, sign('sha256', message, key));
      const a = { 'tls.crt': own.cert, 'tls.key': key.export({ type: 'pkcs8', format: 'pem' }) };
      expect([wrong, (await planned({ source }, { a })).reason]).toEqual([wrong, signs ? undefined : 'ValueDamaged']);
      outcomes.add(signs);
    }
    expect(outcomes.size).toBe(2);
  });

  it.each([
    ['no fields at all', {}, /not ready: it has no fields/],
    ['no key', { 'tls.crt': leaf.cert }, /holds no private key/],
    ['no certificate', { 'tls.key': leaf.key }, /no certificate yet/],
    ['two keys', { 'tls.crt': leaf.cert, 'tls.key': leaf.key + root.key }, /several different private keys/],
    ['a key of another type', { 'tls.crt': leaf.cert, 'tls.key': newKey('ed25519') }, /matches no certificate/],
    ['a key whose private half is wrong', { 'tls.crt': leaf.cert, 'tls.key': halfWrong }, /key is damaged/],
    [
      'a chain that lost its start',
      { 'tls.crt': pem(middle, leaf).slice(40), 'tls.key': leaf.key },
      /END line has no BEGIN/,
    ],
    [
      'PEM in UTF-16',
      { ...tlsFields(leaf), 'tls.crt': Buffer.from(`\ufeff${leaf.cert}`, 'utf16le') },
      /Save it as UTF-8/,
    ],
    ['junk for a CA', { ...tlsFields(leaf), 'ca.crt': 'junk' }, /"ca.crt": it holds no certificate/],
  ])('is refused with %s', async (_, a, reason) => {
    expect((await planned({ source }, { a })).message).toMatch(reason);
  });
});

describe('which fields are used', () => {
  const other = issue();
  const a = { ...tlsFields(other, middle), token: 't' };

  it.each([
    ['an empty ca.crt is none', { source }, { a: { ...tlsFields(leaf), 'ca.crt': '\n' } }, tlsFields(leaf)],
    [
      'CERT and CA replace those of SOURCE',
      { source, cert: 'secret://b#c', ca: 'secret://c' },
      { a, b: { c: leaf.cert, k: leaf.key, x: 'x' }, c: { r: root.cert } },
      { ...tlsFields(leaf, root), token: 't' },
    ],
    ['CERT publishes nothing else', { cert: source }, { a }, tlsFields(other)],
    ['CA prefers ca.crt, and needs no key', { ca: `${source} ${source}` }, { a }, { 'ca.crt': middle.cert }],
    [
      'KEY goes with the certificate of SOURCE',
      { source, key: 'secret://b' },
      { a: { 'tls.crt': leaf.cert }, b: { k: leaf.key } },
      tlsFields(leaf),
    ],
    [
      '?optional forgives a missing field',
      { source: `${source}?optional#none ${source}#token` },
      { a },
      { token: 't' },
    ],
    ['RENAME rescues a name', { source, rename: 'a/b=ab' }, { a: { 'a/b': '1' } }, { ab: '1' }],
    [
      'names of built-in properties are plain names',
      { source },
      { a: { constructor: '1', toString: '2' } },
      { constructor: '1', toString: '2' },
    ],
  ])('%s', async (_, settings, secrets, files) => {
    expect((await planned(settings, secrets)).files).toEqual(files);
  });

  it.each([
    [{ ca: source }, { a: { 'tls.crt': pem(leaf, middle), 'tls.key': leaf.key } }, /trust is not inferred/],
    [{ source: `${source} secret://b` }, { a, b: { token: 'u' } }, /both have a field "token"/],
    [{ source: `${source}#token?optional` }, { a }, /Options go before/],
    [{ source: `${source}?base64#token` }, { a }, /not base64/],
    [{ source, rename: 'token=ca.crt' }, { a }, /two files would be named "ca.crt"/],
    [{ source, formats: 'env' }, { a: { 'a-b': '1', 'A.B': '2' } }, /both be A_B/],
    [{ source, passphraseFrom: source }, { a }, /several fields/],
    [{ source, formats: 'pkcs12', keystorePasswordFrom: 'secret://b' }, { a, b: { p: 'é' } }, /printable ASCII/],
  ])('refuses %j', async (settings, secrets, reason) => {
    expect((await planned(settings, secrets)).message).toMatch(reason);
  });
});

describe('CA_OVERLAP', () => {
  const settings = { ca: source, caOverlap: '1h' };
  const previous = (retiring) => ({ cas: [root, middle].map(({ cert }) => new X509Certificate(cert)), retiring });
  const plan = (wanted, retiring, now) =>
    planned(settings, { a: { 'ca.crt': pem(...wanted) } }, { now, previous: previous(retiring) });
  const since = (time) => ({ [root.fingerprint]: time });

  it('starts at the removal without changing a file, ends on time, and is cancelled by a return', async () => {
    const both = { 'ca.crt': pem(root, middle) };
    expect(await plan([middle], {}, 5)).toMatchObject({ files: both, retiring: since(5), requeueAt: HOUR + 5 });
    expect((await plan([middle], since(5), HOUR + 4)).files).toEqual(both);
    expect((await plan([middle], since(5), HOUR + 5)).files).toEqual({ 'ca.crt': middle.cert });
    expect((await plan([middle, root], since(5), 9)).retiring).toEqual({});
  });

  it('is not prolonged by a clock that is set back', async () => {
    expect((await plan([middle], since(99 * HOUR), 5)).requeueAt).toBe(HOUR + 5);
  });
});

describe('templates', () => {
  const render = (template, value) =>
    planned({ source }, { a: { value } }, { templates: new Map([['out', parseTemplate(template)]]) });

  // The filters shell and properties are read back by sh and by Java, in the tests of the built program.
  it('round-trip any text, plain and through json and base64', async () => {
    const property = fc.asyncProperty(awkwardText, async (text) => {
      expect((await render('<{{value}}>', text)).files.out).toBe(`<${text}>`);
      expect(JSON.parse((await render('{"a":{"b":{{ value | json }}}}', text)).files.out)).toEqual({ a: { b: text } });
      expect(Buffer.from((await render('{{ value|base64 }}', text)).files.out, 'base64').toString()).toBe(text);
    });
    await fc.assert(property, SEEDED);
  });

  it('can hold the braces of another template language', async () => {
    expect((await render('{{ "{{" }} .Name }}={{value}}{{"{{"}}', 'x')).files.out).toBe('{{ .Name }}=x{{');
  });

  it('refuse a missing name, and binary data in a text filter', async () => {
    expect((await render('{{ valeu }}', 'x')).message).toBe('template "out": the bundle has no field "valeu"');
    expect((await render('{{ value | shell }}', 'a\0')).message).toMatch(/is binary/);
    expect((await render('{{ value | json }}', Buffer.from([0xff]))).message).toMatch(/is binary/);
  });
});

// What no other program can judge for us. The verdicts on names, usages and issuers are in expectations-oracles.test.ts.
import { X509Certificate } from 'node:crypto';
import { rootCertificates } from 'node:tls';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { findPath } from '../../../src/pki/path.ts';
import { publicRootsFor } from '../../../src/pki/public-roots.ts';
import { SEEDED } from '../../support/arbitraries.ts';
import { HOUR, chained, issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned, present, specOf } from '../../support/specs.ts';

const root = newCa();
const middle = newCa('middle', { issuer: root });
const names = ['*.example.com', 'xn--bcher-kva.example', 'fd00::1', 'spiffe://example.com/ns/shop,sa/Web'];
const leaf = issue({ issuer: middle, names, usages: ['server', 'client'], keyUsage: 0x80 });
const source = 'secret://a';
const reasonFor = async (settings, a = chained(leaf, middle), others) =>
  (await planned({ source, ...settings }, { a, ...others })).reason;

describe('EXPECT_NAMES', () => {
  it.each(['Web.Example.com.', '*.example.com', 'bücher.example', '[fd00::1]', 'DNS:a.example.com, IP:fd00:0::1\r\n'])(
    'takes %j as people type it',
    async (expectNames) => expect(await reasonFor({ expectNames })).toBeUndefined(),
  );

  it.each([
    ['spiffe://example.com/ns/web', undefined],
    ['URI:SPIFFE://Example.com/ns/web', undefined],
    ['spiffe://example.com/ns/Web', 'ExpectedNameMissing'],
    ['spiffe://example.com/ns', 'ExpectedNameMissing'],
    ['example.com', 'ExpectedNameMissing'],
    ['*.a.example.com', 'ExpectedNameMissing'],
  ])('judges %s for a SPIFFE leaf', async (expectNames, reason) => {
    const svid = issue({ name: '', issuer: root, names: ['spiffe://example.com/ns/web', 'b.a.example.com'] });
    expect(await reasonFor({ expectNames }, tlsFields(svid))).toBe(reason);
  });

  it('is not fooled by a name that reads like two', async () => {
    const sly = issue({ names: ['spiffe://a/b, DNS:web.example.com, URI:spiffe://c/d'] });
    for (const expectNames of ['web.example.com', 'spiffe://c/d'])
      expect(await reasonFor({ expectNames }, tlsFields(sly))).toBe('ExpectedNameMissing');
  });
});

it.each([
  [{ expectNames: 'web.example.com:443' }, /has a port/],
  [{ expectNames: '.example.com' }, /not a DNS name/],
  [{ expectNames: '10.0.0.256' }, /not a DNS name/],
  [{ expectNames: 'CN=web' }, /not a DNS name/],
  [{ expectIssuer: 'CN=root' }, /where the CA's certificate is/],
  [{ expectUsage: 'serverAuth' }, /server, client/],
  [{ source: '', ca: source, expectNames: 'web' }, /also set/],
])('refuses the setting %j', (settings, message) => {
  expect(() => specOf({ source, ...settings })).toThrow(message);
});

describe('EXPECT_ISSUER', () => {
  const expectIssuer = 'secret://roots';

  it.each([
    ['an intermediate alone', { roots: { x: middle.cert } }, undefined],
    ['the leaf itself', { roots: { x: leaf.cert } }, 'ExpectedIssuerMissing'],
    ['a blank field', { roots: { 'ca.crt': '' } }, 'FieldEmpty'],
    ['a source that does not exist', {}, 'SourceMissing'],
  ])('with %s', async (_, sources, reason) => {
    expect(await reasonFor({ expectIssuer }, undefined, sources)).toBe(reason);
  });

  it('allows nothing when its only source is optional and missing, and publishes none of its CAs', async () => {
    expect(await reasonFor({ expectIssuer: `${expectIssuer}?optional` })).toBe('ExpectedIssuerMissing');
    const { files } = await planned({ source, expectIssuer }, { a: chained(leaf, middle), roots: { x: root.cert } });
    expect(files).toEqual(chained(leaf, middle));
  });

  it('judges each new leaf by the same reading of its source', async () => {
    const [spec, roots] = [specOf({ source, expectIssuer }), present({ x: root.cert })];
    const verdicts = [];
    for (const issuer of [root, newCa(), root]) {
      const readings = new Map([
        [source, present(tlsFields(issue({ issuer })))],
        [expectIssuer, roots],
      ]);
      verdicts.push((await planBundle(spec, readings, EMPTY_VOLUME, Date.now())).verdict);
    }
    expect(verdicts).toEqual(['accepted', 'refused', 'accepted']);
  });

  it('is judged again when a CA comes into date and goes out of it', async () => {
    const from = Math.floor(Date.now() / 1000) * 1000 + HOUR;
    const sources = {
      a: chained(leaf, middle),
      roots: { x: newCa('root', { key: root.key, from, to: from + HOUR }).cert },
    };
    const at = (now) => planned({ source, expectIssuer }, sources, { now });
    expect(await at(from - 1)).toMatchObject({ verdict: 'refused', requeueAt: from });
    expect(await at(from)).toMatchObject({ verdict: 'accepted', requeueAt: from + HOUR + 1 });
    expect((await at(from + HOUR + 1)).verdict).toBe('refused');
  });

  it('does not take a private CA for a public one', async () => {
    expect(await reasonFor({ expectIssuer: 'Public' }, chained(leaf, middle, root))).toBe('ExpectedIssuerMissing');
    expect(
      await reasonFor({ expectIssuer: `public ${expectIssuer}` }, undefined, { roots: { x: root.cert } }),
    ).toBeUndefined();
  });

  // No test can hold the key of a public certificate. But each root signed itself, which is a path of one link.
  it('finds each public root by the name of its issuer', () => {
    for (const text of rootCertificates) {
      const ca = new X509Certificate(text);
      expect(findPath(ca, [], publicRootsFor([ca]), Date.now()).problem).toBeUndefined();
    }
  });
});

describe('EXPECT_FIELDS', () => {
  it.each([
    [
      'a renamed field',
      { expectFields: 'user password' },
      { user: 'u', passwd: 'p' },
      /"password", but the fields are "user", "passwd"/,
    ],
    [
      "JSON's null",
      { source: 'aws-sm://a', expectFields: 'password' },
      '{"user":"u","password":null}',
      /fields are "user"/,
    ],
    ['an empty one', { expectFields: 'password' }, { password: ' \n' }, /empty in secret:\/\/a/],
    ['one that decodes to nothing', { source: `${source}?base64`, expectFields: 'x' }, { x: 'Cg==' }, /empty/],
    [
      'one that is not picked',
      { source: `${source}#user`, expectFields: 'x' },
      { user: 'u', x: 'x' },
      /fields are "user"/,
    ],
    ['a blank ca.crt', { expectFields: 'ca.crt' }, { ...tlsFields(leaf), 'ca.crt': '' }, /empty/],
    [
      'a ca.crt that CERT leaves out',
      { source: '', cert: source, expectFields: 'ca.crt' },
      tlsFields(leaf, root),
      /ca.crt/,
    ],
  ])('refuses %s', async (_, settings, a, message) => {
    expect(await planned({ source, ...settings }, { a })).toMatchObject({
      reason: 'ExpectedFieldMissing',
      message: expect.stringMatching(message),
    });
  });

  it('goes by the names before RENAME, and knows the files that CERT makes', async () => {
    expect(await reasonFor({ expectFields: 'x', rename: 'x=y' }, { x: '0' })).toBeUndefined();
    expect(
      await reasonFor({ source: '', cert: source, expectFields: 'tls.key all' }, { all: leaf.cert + leaf.key }),
    ).toBeUndefined();
  });
});

it('refuses a bundle with no leaf to judge, unless its optional source does not exist', async () => {
  expect(await reasonFor({ expectUsage: 'server' }, { token: 't' })).toBe('ExpectedUsageMissing');
  const settings = { source: `${source}?optional`, expectNames: 'web', expectFields: 'x', expectIssuer: 'secret://b' };
  expect((await planned(settings, {})).files).toEqual({});
});

it('survives any damage to the extensions of a leaf', async () => {
  const settings = {
    source,
    expectNames: 'a.example.com fd00::1',
    expectUsage: 'server client',
    expectIssuer: 'secret://b',
  };
  const fenced = newCa('middle', {
    key: middle.key,
    issuer: root,
    permitted: ['example.com', 'example', 'fd00::/ff00::'],
  });
  const reasons = new Set();
  const property = fc.asyncProperty(fc.nat(leaf.der.length - 1), fc.nat(255), async (at, byte) => {
    const a = { ...tlsFields(leaf), 'tls.crt': Buffer.from(leaf.der).fill(byte, at, at + 1) };
    reasons.add((await planned(settings, { a, b: { x: fenced.cert } })).reason);
    // Without expectations it is accepted, and then is the leaf that the next one is compared with.
    const volume = new PlannedVolume({ source });
    for (const fields of [tlsFields(leaf), a, tlsFields(leaf)]) await volume.plan({ a: fields });
  });
  await fc.assert(property, SEEDED);
  expect([...reasons]).toEqual(expect.arrayContaining(['ExpectedNameMissing', 'ExpectedIssuerMissing']));
});

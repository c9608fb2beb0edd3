import { describe, expect, it } from 'vitest';
import { HOUR, chained, der, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { extension, pathCases } from '../../support/path-cases.ts';
import { PlannedVolume, planned, reasonsOf } from '../../support/specs.ts';

const source = 'secret://a';
const publishCa = 'crd/widgets.example.com';
const root = newCa();
const middle = newCa('middle', { issuer: root });

describe('a path is judged as the strictest common client would', () => {
  it.each(pathCases())('$name', async ({ root, middle, leaf, go, others, isOnlyGo }) => {
    const a = { ...chained(leaf, middle), 'ca.crt': root.cert };
    const outcome = (reason, problem) =>
      problem ? { reason, message: expect.stringMatching(problem) } : { verdict: 'accepted' };
    const problem = isOnlyGo ? undefined : (go ?? others);
    expect(await planned({ source, publishCa }, { a })).toMatchObject(outcome('LeafUntrusted', go));
    expect(await planned({ source, expectIssuer: source }, { a })).toMatchObject(
      outcome('ExpectedIssuerMissing', problem),
    );
    const { verdict, warnings } = await planned({ source }, { a });
    expect([verdict, warnings.length]).toEqual(['accepted', problem ? 1 : 0]);
  });

  it('again at the moment that the CA expires', async () => {
    const to = Math.floor(Date.now() / 1000) * 1000 + HOUR;
    const ca = newCa('brief', { to });
    const a = tlsFields(issue({ issuer: ca }), ca);
    for (const settings of [{ source }, { source, publishCa }])
      expect(await planned(settings, { a })).toMatchObject({ warnings: [], requeueAt: to + 1 });
    expect(reasonsOf(await planned({ source }, { a }, { now: to + 1 }))).toEqual(['PathInvalid']);
  });

  it('and a leaf waits only for the forms of its root that are in date', async () => {
    const expired = newCa('root', { key: root.key, from: 0, to: 0 });
    const a = { ...tlsFields(issue({ issuer: root })), 'ca.crt': expired.cert + root.cert };
    const { trust, warnings } = await planned({ source, publishCa }, { a });
    expect([trust.issuers.map((ca) => ca.fingerprint256), warnings]).toEqual([[root.fingerprint], []]);
  });
});

it.each([
  [{ key: newKey('rsa', { modulusLength: 1024 }) }, /RSA key of 1024 bits.*TRIAL/],
  [{ digest: 'sha1' }, /signed with SHA-1/],
])('warns of a key or signature that libraries refuse: %#', async (options, message) => {
  const { warnings } = await planned({ source }, { a: tlsFields(issue({ issuer: root, ...options })) });
  expect(warnings).toEqual([{ reason: 'CryptographyWeak', message: expect.stringMatching(message) }]);
});

describe('in a bundle with no CAs', () => {
  const first = chained(issue({ issuer: middle }), middle);
  const under = (ca, name = 'next') => {
    const issuer = newCa(name, { issuer: ca });
    return chained(issue({ issuer }), issuer);
  };

  it.each([
    ['another root', under(newCa('stranger')), ['RootChanged'], /"CN=stranger".*EXPECT_ISSUER/],
    ['a root of the same name', under(newCa(), 'middle'), ['RootChanged'], /another key.*EXPECT_ISSUER/],
    ['another type of key', chained(issue({ issuer: middle, type: 'rsa' }), middle), ['KeyTypeChanged'], /RSA.*EC/],
    ['another intermediate', under(root), []],
    ['a chain that gains its root', chained(issue({ issuer: middle }), middle, root), []],
  ])('a leaf with %s', async (_, a, reasons, message) => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: first });
    const plan = await volume.plan({ a });
    expect(reasonsOf(plan)).toEqual(reasons);
    if (message) expect(plan.warnings[0].message).toMatch(message);
    expect((await volume.plan({ a })).warnings).toEqual(plan.warnings);
    expect((await volume.plan({ a: first })).warnings).toEqual([]);
  });

  it('a leaf that comes straight from another root is noticed too', async () => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: tlsFields(issue({ issuer: root })) });
    expect(reasonsOf(await volume.plan({ a: tlsFields(issue({ issuer: newCa('other') })) }))).toEqual(['RootChanged']);
  });
});

describe('a chain without its intermediate', () => {
  it.each([undefined, root])('is incomplete through every renewal, until it is whole: %#', async (ca) => {
    const volume = new PlannedVolume({ source });
    const renew = async (...issuers) => {
      const leaf = issue({ issuer: middle });
      return reasonsOf(await volume.plan({ a: { ...tlsFields(leaf, ca), ...chained(leaf, ...issuers) } }));
    };
    await renew(middle);
    expect(await renew()).toContain('ChainIncomplete');
    expect(await renew()).toEqual(['ChainIncomplete']);
    expect(await renew(middle)).toEqual([]);
  });

  it('is known in a new pod if a public CA issued it', async () => {
    const leaf = issue({ issuer: middle, moreExtensions: [extension('2b06010401d679020402', der(0x04))] });
    expect(reasonsOf(await planned({ source }, { a: chained(leaf) }))).toEqual(['ChainIncomplete']);
    expect(reasonsOf(await planned({ source }, { a: chained(leaf, middle) }))).toEqual([]);
  });
});

describe('an address that is stored as a DNS name', () => {
  const mistaken = issue({ names: [], moreExtensions: [extension('551d11', der(0x30, der(0x82, '10.0.0.5')))] });

  it('is named as such', async () => {
    const { message } = await planned({ source, expectNames: '10.0.0.5' }, { a: tlsFields(mistaken) });
    expect(message).toMatch(/has "10.0.0.5" as a DNS name.*as an IP address/);
  });

  it('is a lost name', async () => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: tlsFields(issue({ names: ['10.0.0.5'] })) });
    expect(reasonsOf(await volume.plan({ a: tlsFields(mistaken) }))).toEqual(['NameLost']);
  });
});

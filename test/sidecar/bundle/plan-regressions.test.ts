import { describe, expect, it } from 'vitest';
import { chained, issue, newCa } from '../../support/certs.ts';
import { PlannedVolume, reasonsOf } from '../../support/specs.ts';

const root = newCa();
const middle = newCa('middle', { issuer: root });
const names = ['*.example.com', 'xn--bcher-kva.example', 'fd00::1', 'spiffe://example.com/ns/shop,sa/Web'];
const leaf = issue({ issuer: middle, names, usages: ['server', 'client'], keyUsage: 0x80 });
const source = 'secret://a';

describe('with no setting, a set that is worse than the last', () => {
  const like = (options) => issue({ issuer: middle, names, usages: ['server', 'client'], ...options });
  const fields = (one = leaf, issuers = [middle]) => ({ ...chained(one, ...issuers), 'ca.crt': root.cert, token: 't' });
  const { token, ...tokenless } = fields();
  const stranger = newCa('stranger');

  it.each([
    [fields(like({ names: [...names.slice(1), 'wrong.example.org'] })), ['NameLost'], /"\*.example.com". EXPECT_NAMES/],
    [fields(like({ usages: ['server'] })), ['UsageLost'], /for a client.*EXPECT_USAGE/],
    [fields(like(), []), ['IntermediatesLost', 'TrustLost', 'ChainIncomplete'], /lost "CN=middle".*EXPECT_ISSUER/],
    [fields(like({ issuer: stranger }), [stranger]), ['TrustLost'], /pod's CAs. EXPECT_ISSUER/],
    [{ ...fields(), 'ca.crt': stranger.cert }, ['TrustLost'], /pod's CAs/],
    [{ ...tokenless, Token: token }, ['FieldLost'], /no longer has "token". EXPECT_FIELDS/],
    [{ ...fields(), token: '\n' }, ['FieldEmptied'], /nothing in "token". EXPECT_FIELDS/],
    [
      fields(leaf, [newCa('middle', { key: middle.key, issuer: root, from: 0, to: 0 })]),
      ['CertificateExpired'],
      /EXPECT_ISSUER/,
    ],
  ])('is written with a warning that lasts until it is put right: %#', async (a, reasons, message) => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: fields() });
    const plan = await volume.plan({ a });
    expect([reasonsOf(plan), plan.warnings[0].message]).toEqual([reasons, expect.stringMatching(message)]);
    expect((await volume.plan({ a })).warnings).toEqual(plan.warnings);
    const withAnotherCa = { ...a, 'ca.crt': a['ca.crt'] + newCa('more').cert };
    expect((await volume.plan({ a: withAnotherCa })).warnings).toEqual(plan.warnings);
    expect((await volume.plan({ a: fields() })).warnings).toEqual([]);
  });

  it('is undone without a warning only by a set that has all that was lost', async () => {
    const volume = new PlannedVolume({ source });
    const step = async (name, usage) =>
      reasonsOf(await volume.plan({ a: fields(like({ names: [name], usages: [usage] })) }));
    await step('a', 'server');
    expect(await step('b', 'client')).toEqual(['NameLost', 'UsageLost']);
    expect(await step('c', 'server')).toEqual(['NameLost']);
  });

  it('is the standard for the next one', async () => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: { password: 'one' } });
    expect(reasonsOf(await volume.plan({ a: { passwd: 'two' } }))).toEqual(['FieldLost']);
    expect(reasonsOf(await volume.plan({ a: { passwd: 'three' } }))).toEqual([]);
  });

  const next = newCa('next');
  const nextMiddle = newCa('next middle', { issuer: next });
  const sibling = newCa('sibling', { issuer: root });
  const roots = (...cas) => Object.fromEntries(cas.map(({ name, cert }) => [`${name}.crt`, cert]));
  const rotation = (renewed) => [
    { a: chained(leaf, middle), b: roots(root) },
    { a: chained(leaf, middle), b: roots(root, next) },
    { a: renewed, b: roots(root, next) },
    { a: renewed, b: roots(next) },
  ];
  const apart = { cert: source, ca: 'secret://b' };

  it.each([
    ['a renewal', { source }, [{ a: fields() }, { a: fields(like()) }]],
    [
      'a renewal under a new intermediate',
      { source },
      [{ a: chained(leaf, middle) }, { a: chained(like({ issuer: sibling }), sibling) }],
    ],
    [
      'a name that a wildcard takes over',
      { source },
      [{ a: fields(like({ names: ['a.example.com'] })) }, { a: fields() }],
    ],
    ['a root that leaves the chain', { source }, [{ a: fields(leaf, [middle, root]) }, { a: fields() }]],
    [
      "CAs that never were the leaf's",
      apart,
      [
        { a: chained(leaf, middle), b: roots(stranger) },
        { a: chained(like(), middle), b: roots(next) },
      ],
    ],
    ['each step of a CA rotation', apart, rotation(chained(like({ issuer: nextMiddle }), nextMiddle))],
    ['a rotation to a CA with no intermediate', apart, rotation(chained(like({ issuer: next })))],
    [
      'a root and a leaf that change together',
      { source, caOverlap: '1h' },
      [{ a: fields() }, { a: { ...fields(like({ issuer: next }), []), 'ca.crt': next.cert } }],
    ],
  ])('is not %s', async (_, settings, steps) => {
    const volume = new PlannedVolume(settings);
    for (const sources of steps)
      expect(await volume.plan(sources)).toMatchObject({ verdict: 'accepted', warnings: [] });
  });

  it('is not one that an edit of the settings made smaller', async () => {
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: { user: 'u', password: 'p' } });
    volume.configure({ source: `${source}#user` });
    expect((await volume.plan({ a: { user: 'u', password: 'p' } })).warnings).toEqual([]);
  });
});

// A leaf in one volume and its CAs in another behave as they do in one bundle.
import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { readOptions } from '../../../src/config/options.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { whyUnworkable } from '../../../src/sidecar/bundle/unworkable.ts';
import { chained, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, present, reasonsOf } from '../../support/specs.ts';

const source = 'secret://a';
const [root, next] = [newCa(), newCa('next')];
const middle = newCa('middle', { issuer: root });
const leaf = issue({ issuer: root });
const casOf = (...cas) => ({ version: 0, read: () => cas.map(({ der }) => new X509Certificate(der)) });

describe('with a volume for the leaf and one for the roots', () => {
  const readings = new Map([
    ['secret://tls', present(tlsFields(leaf))],
    ['secret://roots', present({ 'ca.crt': root.cert })],
  ]);
  async function plans(shared, ofRoots = {}) {
    const bundles = JSON.stringify({
      tls: { source: 'secret://tls' },
      roots: { source: 'secret://roots', ...ofRoots },
    });
    const specs = await readOptions({}, { bundles, adopted: 'true', ...shared }).bundles.parse();
    const results = await Promise.all(specs.map((spec) => planBundle(spec, readings, EMPTY_VOLUME, Date.now())));
    return results.map((plan) => plan.reason ?? reasonsOf(plan));
  }

  it.each([
    { expectNames: 'localhost' },
    { expectIssuer: 'secret://roots' },
    { expectUsage: 'server' },
    { expectFields: 'tls.key' },
    { app: 'haproxy' },
    { rename: 'tls.key=server.key' },
  ])('%j applies to the leaf alone', async (shared) => {
    expect(await plans(shared)).toEqual([[], []]);
  });

  it('a wrong leaf is still refused, and so is an expectation that is set for the roots themselves', async () => {
    expect(await plans({ expectNames: 'elsewhere' })).toEqual(['ExpectedNameMissing', []]);
    expect(await plans({}, { expectNames: 'localhost' })).toEqual([[], 'ExpectedNameMissing']);
  });

  it('a rotation gives no warning, and a root that leaves too early does', async () => {
    const volume = new PlannedVolume({ source });
    const step = async (one, ...cas) => {
      volume.otherCas = casOf(...cas);
      return reasonsOf(await volume.plan({ a: tlsFields(one) }));
    };
    const moved = issue({ issuer: next });
    expect([await step(leaf, root), await step(leaf, root, next), await step(moved, root, next)]).toEqual([[], [], []]);
    expect([await step(moved, root), await step(moved, root), await step(moved, next)]).toEqual([
      ['TrustLost'],
      ['TrustLost'],
      [],
    ]);
  });

  it("PUBLISH_CA publishes the leaf's root from the other volume", async () => {
    const volume = new PlannedVolume({ source, publishCa: 'crd/a.example.com' });
    volume.otherCas = casOf(next, root);
    const { trust } = await volume.plan({ a: tlsFields(leaf) });
    expect(trust.cas.map(({ subject }) => subject)).toEqual(['CN=root']);
  });
});

describe('a leaf that cannot work where the last one did', () => {
  async function contentsOf(a, { otherCas } = {}) {
    const volume = new PlannedVolume({ source, adopted: 'true' });
    volume.otherCas = otherCas;
    await volume.plan({ a });
    return volume.contents;
  }
  const held = async (before, after, facts) =>
    whyUnworkable(await contentsOf(before, facts), await contentsOf(after, facts), {
      otherCas: casOf(),
      isServed: () => true,
      expectsIssuer: false,
      ...facts,
    })?.reason;
  const forClients = issue({ issuer: root, usages: ['client'] });
  const foreign = issue({ issuer: next });
  const under = issue({ issuer: middle });
  const pair = (name, { cert, key }) => ({ [`${name}.pem`]: cert + key });
  const peer = issue({ name: 'peer', issuer: root });

  it.each([
    ['is for clients only', tlsFields(leaf), tlsFields(forClients), {}, 'LeafNotForServers'],
    ['comes from another root', tlsFields(leaf, root), tlsFields(foreign, root), {}, 'LeafNotTrusted'],
    ['comes from a root that has left', tlsFields(foreign, next), tlsFields(leaf, next), {}, 'LeafNotTrusted'],
    [
      'leaves the roots of another volume',
      tlsFields(leaf),
      tlsFields(foreign),
      { otherCas: casOf(root) },
      'LeafNotTrusted',
    ],
    ['has lost its intermediate', chained(under, middle), chained(under), { otherCas: casOf(root) }, 'LeafNotTrusted'],
    [
      'is the second of two',
      { ...pair('a', peer), ...pair('b', leaf) },
      { ...pair('a', peer), ...pair('b', forClients) },
      {},
      'LeafNotForServers',
    ],
  ])('is held if it %s', async (_, before, after, facts, reason) => {
    expect(await held(before, after, facts)).toBe(reason);
  });

  it.each([
    ['nothing serves the last one', tlsFields(leaf), tlsFields(forClients), { isServed: () => false }],
    [
      'only client use or a name goes',
      tlsFields(leaf),
      tlsFields(issue({ issuer: root, usages: ['server'], names: ['x'] })),
    ],
    ['its root comes with it', tlsFields(leaf, root), tlsFields(foreign, next)],
    ['another volume has its root', tlsFields(leaf, root), tlsFields(foreign, root), { otherCas: casOf(next) }],
    ['EXPECT_ISSUER has judged it', tlsFields(leaf, root), tlsFields(foreign, root), { expectsIssuer: true }],
    ["the CAs never were the leaf's", tlsFields(foreign, root), tlsFields(issue({ issuer: next }), root)],
    ['the pod has no CAs', tlsFields(leaf), tlsFields(foreign)],
    ['only the CAs change', tlsFields(leaf, root), tlsFields(leaf, next)],
  ])('is not held if %s', async (_, before, after, facts) => {
    expect(await held(before, after, facts)).toBeUndefined();
  });

  it('is judged without reading either set for the usual renewal', async () => {
    const unread = { leaves: expect.unreachable, cas: expect.unreachable };
    const candidate = { ...(await contentsOf(tlsFields(leaf, root))), ...unread };
    expect(whyUnworkable(unread, candidate, {})).toBeUndefined();
  });

  it('is refused with RSA-512 anywhere in its chain, and gets its trial with RSA-1024', async () => {
    const key = (modulusLength) => newKey('rsa', { modulusLength });
    const weakCa = newCa('weak', { issuer: root, key: key(512) });
    const volume = new PlannedVolume({ source });
    await volume.plan({ a: tlsFields(leaf) });
    for (const a of [tlsFields(issue({ issuer: root, key: key(512) })), chained(issue({ issuer: weakCa }), weakCa)])
      expect(await volume.plan({ a })).toMatchObject({
        reason: 'CryptographyBroken',
        message: expect.stringContaining('512 bits'),
      });
    expect(reasonsOf(await volume.plan({ a: tlsFields(issue({ issuer: root, key: key(1024) })) }))).toContain(
      'CryptographyWeak',
    );
  });
});

describe('the advice on CAs that stay after their field turns blank', () => {
  const messageAfterBlank = async (volume, name, others) => {
    await volume.plan({ a: { ...others, [name]: root.cert } });
    const plan = await volume.plan({ a: { ...others, [name]: '' } });
    expect([Object.values(plan.files), reasonsOf(plan)]).toEqual([expect.arrayContaining([root.cert]), ['CaKept']]);
    return plan.warnings[0].message;
  };

  it.each([
    [{ source }, 'ca.crt'],
    [{ source, adopted: 'true' }, 'ca.crt'],
    [{ source, adopted: 'true' }, 'roots.pem'],
  ])('works under %j for %s', async (settings, name) => {
    const beside = new PlannedVolume(settings);
    expect(await messageAfterBlank(beside, name, { token: 't' })).toMatch(/or delete the field$/);
    expect((await beside.plan({ a: { token: 't' } })).files).toEqual({ token: 't' });

    // A mounted source with no field reads as missing, so deleting its only field would be refused.
    const alone = new PlannedVolume(settings);
    expect(await messageAfterBlank(alone, name, {})).toMatch(/store the CAs to trust in it, or replace the pod$/);
    expect(await alone.plan({ a: { [name]: next.cert } })).toMatchObject({
      files: { [name]: next.cert },
      warnings: [],
    });
    const newPod = await new PlannedVolume(settings).plan({ a: { [name]: '' } });
    expect(Object.values(newPod.files).join('')).toBe('');
  });

  it('works for a field that CA names', async () => {
    const volume = new PlannedVolume({ ca: `${source}#ca.crt` });
    expect(await messageAfterBlank(volume, 'ca.crt', {})).toMatch(/add \?optional and delete the field$/);
    volume.configure({ ca: `${source}?optional#ca.crt` });
    expect((await volume.plan({})).files).toEqual({});
  });
});

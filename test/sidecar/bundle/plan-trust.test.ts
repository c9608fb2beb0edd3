import { X509Certificate } from 'node:crypto';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { planned } from '../../support/specs.ts';

const [root, other] = [newCa(), newCa('other')];
const middle = newCa('middle', { issuer: root });
const [leaf, lone] = [issue({ issuer: middle }), issue({ name: 'lone' })];
const settings = { source: 'secret://a', publishCa: 'crd/a.example.com' };
const names = (certificates) => certificates.map(({ subject }) => subject.slice(3));
const chained = { 'tls.crt': leaf.cert + middle.cert, 'tls.key': leaf.key };

it.each([
  ['a chain', { ...chained, 'ca.crt': other.cert + root.cert }, ['other', 'root'], ['root']],
  // A peer that holds only the root cannot verify a leaf that is served alone.
  ['a leaf alone', { ...tlsFields(leaf), 'ca.crt': root.cert + middle.cert }, ['root', 'middle'], ['middle']],
  ['a self-signed leaf', tlsFields(lone), ['lone'], ['lone']],
  ['a self-signed leaf that is its own ca.crt', tlsFields(lone, lone), ['lone'], ['lone']],
  ['only CAs', { 'ca.crt': root.cert }, ['root'], []],
])('gives the CAs to publish for %s', async (_, a, cas, issuers) => {
  const { trust } = await planned(settings, { a });
  expect([names(trust.cas), names(trust.issuers)]).toEqual([cas, issuers]);
});

it.each([
  ['no CA', chained],
  ['a missing intermediate', tlsFields(leaf, root)],
  ['a CA with the right name and another key', { ...chained, 'ca.crt': newCa().cert }],
  ['its own signature and another CA', tlsFields(lone, root)],
])('refuses to publish for a leaf with %s', async (_, a) => {
  expect((await planned(settings, { a })).reason).toBe('LeafUntrusted');
});

it('keeps a retiring CA in the files, and does not publish it', async () => {
  const previous = { cas: [new X509Certificate(other.cert)], retiring: {} };
  const a = { ...chained, 'ca.crt': root.cert };
  const { trust, certificates } = await planned({ ...settings, caOverlap: '1h' }, { a }, { previous });
  expect([trust.cas, certificates.cas, certificates.chains[0]].map(names)).toEqual([
    ['root'],
    ['other', 'root'],
    ['web', 'middle'],
  ]);
});

import { expect, it } from 'vitest';
import { PodBundles } from '../../../src/sidecar/verify/pod-bundles.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume } from '../../support/specs.ts';

const [first, second] = ['first', 'second'].map((name) => newCa(name));

function pod() {
  const volumes = new Map();
  const bundles = new PodBundles(volumes);
  /** Plans and writes a bundle as its reconciler would, and gives the bundles that must then plan again. */
  async function write(name, fields, settings = { source: 'secret://a' }) {
    if (!volumes.has(name)) volumes.set(name, new PlannedVolume(settings, { name }));
    const volume = volumes.get(name);
    volume.otherCas = bundles.otherCas(volume.spec);
    expect((await volume.plan({ a: fields })).verdict).toBe('accepted');
    return bundles.update(name);
  }
  return { write, otherCas: (name) => bundles.otherCas(volumes.get(name).spec) };
}

it("has no bundle plan again for another's CAs while it holds its own leaf's", async () => {
  const { write } = pod();
  for (const issuer of [first, second])
    for (const name of ['a', 'b', 'c']) expect(await write(name, tlsFields(issue({ issuer }), issuer))).toEqual([]);
});

it('has a leaf with no CA plan again when the CAs change, and only once until it has', async () => {
  const { write, otherCas } = pod();
  const [leaf, asCas] = [tlsFields(issue({ issuer: first })), { ca: 'secret://a' }];
  const subjects = (name) =>
    otherCas(name)
      .read()
      .map(({ subject }) => subject);
  await write('tls', leaf);
  const { version } = otherCas('tls');
  expect(await write('roots', { 'ca.crt': first.cert }, asCas)).toEqual(['tls']);
  expect(otherCas('tls').version).not.toBe(version);
  expect(await write('roots', { 'ca.crt': second.cert })).toEqual([]);
  expect(subjects('tls')).toEqual(['CN=second']);
  expect(await write('roots', { 'ca.crt': first.cert + second.cert })).toEqual(['tls']);
  expect(subjects('tls')).toEqual(['CN=first', 'CN=second']);
});

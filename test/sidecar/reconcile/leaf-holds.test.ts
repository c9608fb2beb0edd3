// A leaf that cannot work where the last one did is held, with no setting.
import { expect, it } from 'vitest';
import { podWith } from '../../simulation/bundle/pod.ts';
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { specOf } from '../../support/specs.ts';

const [ca, otherCa] = [newCa('root'), newCa('other')];
const first = () => tlsFields(issue({ issuer: ca }), ca);

const clearedOf = (pod) => pod.agent.reconcilers[0].steps.find(({ type }) => type === 'Cleared');

async function change(pod, fields, source = 'tls') {
  pod.put(source, fields);
  await pod.clock.advance(5000);
}

it.each([
  ['is for clients only', 'LeafNotForServers', () => issue({ issuer: ca, usages: ['client'] })],
  ["does not lead to the pod's CAs", 'LeafNotTrusted', () => issue({ issuer: otherCa })],
])('holds a leaf that %s, until the source is corrected', async (_, reason, leaf) => {
  const before = first();
  const pod = await podWith(before, { verifyAddress: ':443' });
  expect(clearedOf(pod)).toBeUndefined();
  await change(pod, tlsFields(leaf(), ca));
  expect(clearedOf(pod)).toMatchObject({ status: 'False', reason });
  expect(pod.agent.reconcilers[0].status()).toMatchObject({ settled: false, held: { set: expect.any(String) } });
  expect(pod.files('web')).toEqual(before);

  const corrected = first();
  await change(pod, corrected);
  expect([pod.files('web'), clearedOf(pod)]).toEqual([corrected, undefined]);
});

it("lets a held leaf in when another of the pod's bundles gains its root", async () => {
  const pod = await podWith(tlsFields(issue({ issuer: ca })));
  pod.put('roots', { 'ca.crt': ca.cert });
  pod.configure([...pod.configs[0], specOf({ source: 'secret://roots' }, { name: 'roots', dir: '/volume/roots' })]);
  await pod.clock.advance(5000);
  const next = tlsFields(issue({ issuer: otherCa }));
  await change(pod, next);
  expect(clearedOf(pod)?.reason).toBe('LeafNotTrusted');

  await change(pod, { 'ca.crt': ca.cert + otherCa.cert }, 'roots');
  expect([pod.files('web'), clearedOf(pod)]).toEqual([next, undefined]);
});

it('lets a held leaf in shortly before the present one expires', async () => {
  const pod = await podWith(tlsFields(issue({ issuer: ca, from: Date.now() - HOUR, to: Date.now() + HOUR / 4 }), ca));
  const next = tlsFields(issue({ issuer: otherCa }), ca);
  await change(pod, next);
  expect(clearedOf(pod)?.reason).toBe('LeafNotTrusted');
  await pod.clock.advance(HOUR / 4 - 60_000);
  expect(pod.files('web')).toEqual(next);
});

it("gives a pod's first files no hold", async () => {
  const fields = tlsFields(issue({ issuer: otherCa, usages: ['client'] }), ca);
  expect((await podWith(fields)).files('web')).toEqual(fields);
});

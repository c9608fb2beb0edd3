// What the volume keeps when a source turns bad, where that depends on what it held before.
import { describe, expect, it } from 'vitest';
import { HOUR, issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { podWith, webBundle } from '../../simulation/bundle/pod.ts';

const [oldCa, nextCa] = [newCa('old'), newCa('next')];
const leaf = issue();
const statusOf = (pod) => pod.agent.status().bundles[0].status();

async function put(pod, fields) {
  pod.put('tls', fields);
  await pod.clock.advance(5000);
}

async function restart(pod) {
  pod.kill();
  pod.start();
  await pod.clock.advance(5000);
}

describe('a source that loses its certificate and key but keeps other fields', () => {
  const rest = { 'ca.crt': oldCa.cert };

  it('is refused, also after a restart, until it has a certificate again', async () => {
    const pod = await podWith(tlsFields(leaf, oldCa));
    await put(pod, rest);
    await restart(pod);
    expect(pod.files('web')).toEqual(tlsFields(leaf, oldCa));
    expect(statusOf(pod)).toMatchObject({
      settled: false,
      error: expect.stringContaining('secret://tls no longer has tls.crt'),
    });
    const next = tlsFields(issue());
    await put(pod, next);
    expect(pod.app.files.web).toEqual(next);
  });

  it('is refused even if it is optional, until it is gone', async () => {
    const pod = await podWith(tlsFields(leaf, oldCa), { source: 'secret://tls?optional' });
    await put(pod, rest);
    expect(pod.files('web')).toEqual(tlsFields(leaf, oldCa));
    await put(pod, undefined);
    expect(pod.files('web')).toEqual({});
  });

  it.each([
    ['picks another field', { source: 'secret://tls#ca.crt' }],
    ['takes only the CAs', { source: '', ca: 'secret://tls' }],
  ])('is taken once an edit %s', async (_, settings) => {
    const pod = await podWith(tlsFields(leaf, oldCa));
    await put(pod, rest);
    pod.configure([webBundle(settings)]);
    await pod.clock.advance(5000);
    expect(pod.app.files.web).toEqual(rest);
  });

  it('is taken if the certificate came from another source, which an edit has dropped', async () => {
    const pod = await podWith(tlsFields(leaf));
    pod.put('other', rest);
    pod.configure([webBundle({ source: 'secret://other' })]);
    await pod.clock.advance(5000);
    expect(pod.app.files.web).toEqual(rest);
  });
});

describe('CA_OVERLAP', () => {
  const brief = issue({ to: Date.now() + HOUR / 2 });

  it.each([
    ['is deleted', leaf, undefined, /was deleted/],
    ['has a wrong key', leaf, { ...tlsFields(leaf, oldCa), 'tls.key': newKey() }, /matches no certificate/],
    ['still has a leaf that has since expired', brief, tlsFields(brief, nextCa), /expired/],
  ])('ends on time while the source %s', async (_, held, later, reason) => {
    const pod = await podWith(tlsFields(held, oldCa), { caOverlap: '1h', formats: 'combined' });
    await put(pod, tlsFields(held, nextCa));
    const during = pod.files('web');
    expect(during['ca.crt']).toBe(oldCa.cert + nextCa.cert);
    await put(pod, later);

    await pod.clock.advance(HOUR - 15_000);
    expect(pod.files('web')).toEqual(during);
    await pod.clock.advance(10_000);
    expect(pod.app.files.web).toEqual({ ...during, 'ca.crt': nextCa.cert });
    expect(statusOf(pod)).toMatchObject({ settled: false, error: expect.stringMatching(reason), refusals: 1 });
  });
});

import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { merge } from '../../../src/sidecar/gates/publish-ca/merge.ts';
import {
  LEASES_ANNOTATION,
  parseLeases,
  patchFor,
  readContents,
} from '../../../src/sidecar/gates/publish-ca/target-contents.ts';
import { base64, fromBase64, namesIn } from '../../support/ca-targets.ts';
import { newCa } from '../../support/certs.ts';

const KIND = 'validatingwebhookconfiguration';
const TIMING = { lease: 7000, renewBelow: 5000 };
const START = Date.parse('2030-01-01T00:00:00Z');
const [a, b, foreign] = ['a', 'b', 'foreign'].map((name) => newCa(name));
const parsed = (ca) => new X509Certificate(ca.cert);

const holding = (...texts) => ({
  metadata: { resourceVersion: '7' },
  webhooks: texts.map((text, index) => ({ name: `hook${index}`, clientConfig: { caBundle: text && base64(text) } })),
});
const textsOf = ({ webhooks }) => webhooks.map(({ clientConfig }) => fromBase64(clientConfig.caBundle));
const namesOf = ({ webhooks }) => webhooks.map(({ clientConfig }) => namesIn(clientConfig.caBundle).join());
const leasesOf = ({ metadata }) => parseLeases(metadata.annotations[LEASES_ANNOTATION]);

/** The object after one replica's merge, with why a patch was due. */
function merged(object, needed, { after = 0, mayRemove = true, memory = { leases: new Map(), cas: new Map() } } = {}) {
  const contents = readContents(KIND, object);
  const now = START + after;
  const heldSince = new Map(needed.map(({ fingerprint }) => [fingerprint, now]));
  const next = merge(contents, { needed: needed.map(parsed), memory, heldSince, mayRemove, now }, TIMING);
  return { ...object, ...(next.due && patchFor(KIND, object, contents, next)), due: next.due };
}
const settled = (object, needed, options) => merged(merged(object, needed, options), needed, options);

describe('the merge', () => {
  it('adds to each webhook what it lacks, on condition of the resourceVersion', () => {
    const next = merged(holding(undefined, foreign.cert, a.cert), [a]);
    expect(namesOf(next)).toEqual(['a', 'foreign,a', 'a']);
    expect(next).toMatchObject({ due: 'add', metadata: { resourceVersion: '7' } });
  });

  it.each(['', '\n', ' \r\n'])('takes the blank caBundle %j as empty', (blank) => {
    expect(textsOf(merged(holding(blank), [a]))).toEqual([`# added by certferry\n${a.cert}`]);
  });

  it('records since when a CA is held only once it has been seen there', () => {
    const added = merged(holding(''), [a]);
    expect(leasesOf(added).get(a.fingerprint).heldSince).toBeUndefined();
    expect(leasesOf(merged(added, [a], { after: 40 })).get(a.fingerprint).heldSince).toBe(START + 40);
  });

  it('renews a lease only when it runs low, and never shortens it', () => {
    const object = settled(holding(''), [a]);
    expect(merged(object, [a], { after: 1900 }).due).toBeUndefined();
    expect(leasesOf(merged(object, [a], { after: 2100 })).get(a.fingerprint).neededUntil).toBe(START + 9100);
    expect(leasesOf(merged(object, [a, b], { after: -500 })).get(a.fingerprint).neededUntil).toBe(START + 7000);
  });

  it("keeps another replica's CA until its lease has ended and all have had time to renew", () => {
    const object = settled(holding(''), [a]);
    expect(namesOf(merged(object, [b], { after: 6999 }))).toEqual(['a,b']);
    expect(namesOf(merged(object, [b], { after: 7000, mayRemove: false }))).toEqual(['a,b']);
    expect(namesOf(merged(object, [b], { after: 7000 }))).toEqual(['b']);
  });

  it('removes a CA only from the webhooks to which certferry added it', () => {
    expect(namesOf(merged(settled(holding(a.cert, ''), [a]), [b], { after: 8000 }))).toEqual(['a,b', 'b']);
  });

  it.each([undefined, '{', 'null', '[1]', `{"${a.fingerprint}":{"neededUntil":"soon"}}`])(
    'gives its own CAs a new lease when the annotation is %s',
    (annotation) => {
      const object = { ...settled(holding(''), [a]), metadata: { annotations: { [LEASES_ANNOTATION]: annotation } } };
      const next = merged(object, [b], { after: 60_000 });
      expect(namesOf(next)).toEqual(['a,b']);
      expect(namesOf(merged(next, [b], { after: 67_000 }))).toEqual(['b']);
    },
  );

  it("restores another replica's CA after a reset, while its lease lasts", () => {
    const memory = { leases: leasesOf(settled(holding(''), [a])), cas: new Map([[a.fingerprint, parsed(a)]]) };
    expect(namesOf(merged(holding(''), [b], { memory, after: 1000 }))).toEqual(['a,b']);
    expect(namesOf(merged(holding(''), [b], { memory, after: 8000 }))).toEqual(['b']);
  });

  it('holds what is needed, keeps foreign text byte for byte and comes to rest, whatever the history', () => {
    const text = fc.constantFrom(
      foreign.cert,
      foreign.cert.trim(),
      foreign.cert.replaceAll('\n', '\r\n'),
      `# Zürich\n${foreign.cert}${a.cert}`,
    );
    const step = fc.tuple(fc.subarray([a, b, foreign], { minLength: 1 }), fc.nat(9000));
    const history = fc.property(fc.array(text, { minLength: 1, maxLength: 2 }), fc.array(step), (texts, steps) => {
      let [object, after] = [holding(...texts), 0];
      for (const [needed, pause] of steps) {
        after += pause;
        object = settled(object, needed, { after });
        textsOf(object).forEach((now, index) => {
          expect(now.startsWith(texts[index])).toBe(true);
          expect(namesIn(base64(now))).toEqual(expect.arrayContaining(needed.map(({ name }) => name)));
        });
        expect(merged(object, needed, { after }).due).toBeUndefined();
      }
    });
    fc.assert(history, { seed: 1, numRuns: 40 });
  });
});

it.each([
  ['a placeholder', 'CA_BUNDLE', /holds something other than certificates/],
  ['a private key', a.cert + a.key, /holds a private key/],
  ['base64', base64(a.cert), /base64 twice/],
  ['DER', a.der, /holds something other than certificates/],
  ['indented PEM', a.cert.replace(/^/gm, '  '), /is indented/],
  ['half a certificate', a.cert + b.cert.slice(0, 200), /cut short/],
  ['a byte order mark', `\ufeff${a.cert}`, /byte order mark/],
  ['a damaged certificate', a.cert.replace(/\n.{8}/, '\nAAAAAAAA'), /damaged certificate/],
  ['too many certificates', a.cert.repeat(1001), /more than 1000/],
])('refuses a caBundle with %s, and names the webhook', (_, text, message) => {
  const read = () => readContents(KIND, holding(b.cert, text));
  expect(read).toThrow(message);
  expect(read).toThrow(/webhook "hook1"/);
});

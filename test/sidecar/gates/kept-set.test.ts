import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Keeper } from '../../../src/sidecar/gates/canary/keeper.ts';
import { KeptSecret, keptReferences, parseKeptSet, toKeptSource } from '../../../src/sidecar/gates/canary/kept-set.ts';
import { canarySpec } from '../../simulation/canary/ledger.ts';
import { recordingLog, virtualClock } from '../../support/virtual-clock.ts';

const STORED = fs.readFileSync(join(import.meta.dirname, '../../fixtures/canary/kept-set-format-1.json'), 'utf8');
const readingOf = (version) => ({ state: 'present', version, fields: new Map([['value', Buffer.from('hunter2')]]) });

it('reads and writes every field of format 1', async () => {
  const spec = canarySpec({ source: 'secret://web aws-sm://prod/db configmap://extra?optional' });
  const openSource = async ({ version }) => ({ round: async (observer) => observer.read(readingOf(version)) });
  const secret = new KeptSecret(spec, {}, { pod: {}, clock: virtualClock(), openSource });
  const kept = parseKeptSet(STORED);
  expect(kept).toEqual(JSON.parse(STORED));

  const readings = new Map();
  for (const [index, reference] of secret.references.entries())
    readings.set(reference.label, await secret.restore(reference, kept.sources[index]));
  expect([...readings.get('secret://web').fields]).toEqual([
    ['greeting', Buffer.from('hello\n')],
    ['constructor', Buffer.from([255, 0])],
  ]);
  expect(secret.references.map((reference) => toKeptSource(reference, readings))).toEqual(kept.sources);
});

it.each([
  ['cut short', STORED.slice(0, 100)],
  ['of another format', STORED.replace('"format":1', '"format":2')],
  ['with a version that names another parameter', STORED.replace('"4711"', '"1:../other"')],
])('does not take what is %s', (_, text) => {
  expect(parseKeptSet(text)).toBeUndefined();
});

it("keeps only the pod's own namespace, and AWS values that have a version to ask for", () => {
  const acm = 'aws-acm://arn:aws:acm:us-east-1:123456789012:certificate/3c0d6f0e-6a53-4a43-9a3e-5c1f2b7d8e90';
  const kept = ['secret://a', 'configmap://shop/b', 'aws-sm://c', 'aws-ssm:///d'];
  const source = [...kept, 'secret://pki/e', 'aws-ssm:///f/', acm].join(' ');
  const spec = canarySpec({ source, expectIssuer: 'configmap://roots' });
  expect(keptReferences(spec, 'shop').map(({ label }) => label)).toEqual(kept);
  expect(keptReferences({ ...spec, discovered: true }, 'shop')).toEqual([]);
});

/** A pod that started on the set `new` with no trial, beside a Secret that holds `stored`, if anything. */
function newPod(stored) {
  const clock = virtualClock();
  const encode = (set) => btoa(JSON.stringify({ ...JSON.parse(STORED), set }));
  let data = stored ? { 'default.json': encode(stored) } : {};
  const api = {
    get: async () => ({ metadata: { resourceVersion: '1' }, data }),
    patch: async (body) => (data = body.data),
  };
  const openSource = async () => ({ round: async (observer) => observer.read(readingOf('2')) });
  const dependencies = { clock, random: () => 0, log: recordingLog(), pod: {}, resyncInterval: 300_000, openSource };
  const spec = canarySpec();
  const keeper = new Keeper(new KeptSecret(spec, api, dependencies), { spec, dependencies, wake() {} });
  const set = { name: 'new', digest: 'new', readings: new Map([['secret://web-tls', readingOf('2')]]) };
  return async (time, { health = 'healthy', ...record } = {}) => {
    const input = { candidate: set, present: set, ledger: { proven: { proof: 'checks' } } };
    const records = [{ bundle: 'default', names: ['new'], claims: [], ...record }];
    keeper.step(
      { ...input, isHealthyOnProven: health === 'healthy', isFailingOnProven: health === 'failing' },
      records,
      1,
    );
    await clock.advance(time);
    return data['default.json'] && JSON.parse(atob(data['default.json'])).set;
  };
}

it("lets a pod's first set fill an empty Secret at once, and replace another only after a trial's length", async () => {
  expect(await newPod()(1)).toBe('new');
  const keptAfter = newPod('old');
  expect([await keptAfter(9000), await keptAfter(2000)]).toEqual(['old', 'new']);
});

it.each([
  ['the application fails on it', { health: 'failing' }],
  ['a canary tries it', { claims: [{ pod: 'a', from: 0, until: 40_000 }] }],
  ['it fails in the canary', { verdict: { passed: false, pod: 'a' } }],
])("does not keep a pod's first set if %s", async (_, doubt) => {
  expect(await newPod()(60_000, doubt)).toBeUndefined();
  const keptAfter = newPod('old');
  expect([await keptAfter(5000), await keptAfter(60_000, doubt)]).toEqual(['old', 'old']);
});

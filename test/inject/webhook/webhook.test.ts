import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { ExpiringCache } from '../../../src/inject/webhook/cluster.ts';
import { patchBetween } from '../../../src/inject/webhook/patch.ts';
import { renderReview } from '../../../src/inject/webhook/review.ts';

function applied(document, patch) {
  const root = { document: structuredClone(document) };
  for (const { op, path, value } of patch) {
    const keys = `document${path}`.split('/').map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
    const parent = keys.slice(0, -1).reduce((at, key) => at[key], root);
    if (op === 'remove') expect(Object.hasOwn(parent, keys.at(-1)) && delete parent[keys.at(-1)]).toBe(true);
    else if (Array.isArray(parent)) parent.splice(keys.at(-1) === '-' ? parent.length : keys.at(-1), 0, value);
    else parent[keys.at(-1)] = value;
  }
  return root.document;
}

it('makes a patch that turns one object into the other, and none between equals', () => {
  const key = fc.constantFrom('a', 'certferry/x', '~1', '', 'constructor');
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(key, tie('value'), { noNullPrototype: true, maxKeys: 3 }),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 0, false, ''),
      fc.array(fc.nat(1)),
      fc.array(tie('object'), { maxLength: 2 }),
      tie('object'),
    ),
  }));
  const property = fc.property(object, object, (before, after) => {
    expect(JSON.stringify(patchBetween(applied(before, patchBetween(before, after)), after))).toBe('[]');
    expect(applied(before, patchBetween(before, after))).toEqual(after);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it('leaves out of a patch the items of a list that stay', () => {
  const before = { containers: [{ env: [1], mount: 'a' }], volumes: [{ name: 'a' }] };
  const after = { containers: [{ env: [1], mount: 'b' }], volumes: [{ name: 'a' }, { name: 'b' }] };
  expect(patchBetween(before, after)).toEqual([
    { op: 'add', path: '/containers/0/mount', value: 'b' },
    { op: 'add', path: '/volumes/-', value: { name: 'b' } },
  ]);
});

it('shares an answer while it is fresh, and never a failure', async () => {
  let now = 0;
  const cache = new ExpiringCache({ elapsed: () => now }, 5000);
  const ask = vi.fn(async () => now);
  expect(await Promise.all([cache.get('a', ask), cache.get('a', ask)])).toEqual([0, 0]);
  now = 4999;
  expect([await cache.get('a', ask), await cache.get('b', ask)]).toEqual([0, 4999]);
  now = 5000;
  expect([await cache.get('a', ask), await cache.get('b', ask)]).toEqual([5000, 4999]);
  expect(ask).toHaveBeenCalledTimes(3);
  await expect(cache.get('c', () => Promise.reject(new Error('down')))).rejects.toThrow('down');
  expect(await cache.get('c', ask)).toBe(5000);
  for (let index = 0; index < 10_000; index++) cache.get(`${index}`, ask);
  expect(await cache.get('c', async () => 'asked again')).toBe('asked again');
});

it('keeps a warning on one line', () => {
  const { response } = JSON.parse(renderReview({ uid: 'u' }, { result: 'valid', warnings: ['a\r\nb'] }));
  expect(response.warnings).toEqual(['certferry: a b']);
});

// Each parser either gives a result or refuses in certferry's own words. How their time grows is in the benchmark.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Fault } from '../../src/lib/errors.ts';
import { readEvents } from '../../src/kube/watch.ts';
import { fieldsOf } from '../../src/sidecar/sources/json/fields.ts';
import { writeKeystore } from '../../src/pki/pkcs12-write.ts';
import { certificatesFromPem } from '../../src/pki/certificate.ts';
import { toPkcs8 } from '../../src/pki/key.ts';
import { createPrivateKey } from 'node:crypto';
import { SEEDED } from '../support/arbitraries.ts';
import { issue } from '../support/certs.ts';
import { PARSERS } from '../support/parsers.ts';
import { planned } from '../support/specs.ts';

async function outcomeOf(parse, input) {
  try {
    await parse(input);
    return 'read';
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    return 'refused';
  }
}

describe.each(Object.entries(PARSERS))('%s', (_, { parse, sample, tokens, worst }) => {
  it('survives seeded edits of a good input', async () => {
    const edit = fc.tuple(
      fc.nat(sample.length),
      fc.nat(6),
      fc.oneof(fc.constantFrom('', ...tokens), fc.string({ unit: 'binary', maxLength: 2 })),
    );
    const outcomes = new Set();
    const property = fc.asyncProperty(fc.array(edit, { maxLength: 5 }), async (edits) => {
      outcomes.add(
        await outcomeOf(
          parse,
          edits.reduce((text, [at, cut, insert]) => text.slice(0, at) + insert + text.slice(at + cut), sample),
        ),
      );
    });
    await fc.assert(property, { ...SEEDED, numRuns: 2000 });
    expect([...outcomes].sort()).toEqual(['read', 'refused']);
  });

  it('gets through long runs of each token with no error but a refusal', async () => {
    const errors = [];
    for (const input of worst(100_000)) await outcomeOf(parse, input).catch((error) => errors.push(error));
    expect(errors).toEqual([]);
  });
});

it('refuses a damaged certificate or keystore with a reason of its own', async () => {
  const leaf = issue();
  const store = await writeKeystore(toPkcs8(createPrivateKey(leaf.key)), certificatesFromPem(leaf.cert), '');
  for (const [bytes, key, numRuns] of [
    [leaf.der, leaf.key, 1000],
    [store, '', 60],
  ]) {
    const reasons = new Set();
    // An error of Node's or of a parser makes the plan throw, which fails the property.
    const property = fc.asyncProperty(fc.nat(bytes.length - 1), fc.nat(255), async (at, byte) => {
      const { reason } = await planned(
        { cert: 'secret://a' },
        { a: { value: Buffer.from(bytes).fill(byte, at, at + 1), key } },
      );
      reasons.add(reason);
    });
    await fc.assert(property, { ...SEEDED, numRuns });
    expect(reasons).toContain('ValueDamaged');
    expect(reasons).not.toContain('LimitExceeded');
  }
});

it('reads the same watch events however the stream is cut', async () => {
  const events = ['é', '密', '\n'].map((name) => ({
    type: 'MODIFIED',
    object: { metadata: { name, resourceVersion: '1' } },
  }));
  const stream = Buffer.from(events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  const property = fc.asyncProperty(fc.array(fc.nat(stream.length)), async (places) => {
    const cuts = [0, ...places.sort((a, b) => a - b)];
    const seen = [];
    await readEvents(
      cuts.map((start, index) => stream.subarray(start, cuts[index + 1])),
      (event) => seen.push(event),
    );
    expect(seen).toEqual(events);
  });
  await fc.assert(property, SEEDED);
});

it('finds the same members in any JSON object as JSON.parse does', () => {
  const property = fc.property(
    fc.dictionary(fc.string(), fc.jsonValue()),
    fc.constantFrom(0, 2, '\r\n'),
    (object, spacing) => {
      const text = JSON.stringify(object, null, spacing);
      const members = [...fieldsOf('a', `\ufeff ${text}\r\n`)].map(([name, bytes]) => [
        name,
        typeof object[name] === 'string' ? `${bytes}` : JSON.parse(bytes),
      ]);
      expect(members).toEqual(Object.entries(JSON.parse(text)).filter(([, value]) => value !== null));
    },
  );
  fc.assert(property, SEEDED);
});

it.each(['{not json', '[1]', '"a"', ' 12 ', ''])('takes %j from AWS as one field', (value) => {
  expect(fieldsOf('prod/db', value)).toEqual(new Map([['db', Buffer.from(value)]]));
});

it.each(['```json\n{"a": "b"}\n```', '// exported\r\n{\n "a": "b"}', "{'a': 'b'}", '{"a": "b"', '{"a": 1, "a": 2}'])(
  'refuses %j from AWS, not taking it for one field',
  (value) => {
    expect(() => fieldsOf('prod/db', value)).toThrow(/JSON/);
  },
);

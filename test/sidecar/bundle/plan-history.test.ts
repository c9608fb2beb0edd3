// Plans that depend on what the volume holds.
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { readProvenance } from '../../../src/sidecar/bundle/provenance.ts';
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned, present, reasonsOf, specOf } from '../../support/specs.ts';

const [root, other] = [newCa(), newCa('other')];
const [leaf, renewed] = [issue({ issuer: root }), issue({ issuer: root })];
const source = 'secret://a';

async function filled(settings, sources, isRecorded = true) {
  const volume = new PlannedVolume(settings);
  expect((await volume.plan(sources)).verdict).toBe('accepted');
  if (!isRecorded) volume.forgetProvenance();
  return volume;
}

it('lets a bug through as it is, and not as a refusal', async () => {
  const bug = new TypeError();
  const fail = () => {
    throw bug;
  };
  const readings = new Map([[source, present(tlsFields(leaf, root))]]);
  const plan = (extra, volume) => planBundle(specOf({ source, caOverlap: '1h' }, extra), readings, volume, Date.now());
  await expect(plan({}, { ...EMPTY_VOLUME, casIn: fail })).rejects.toBe(bug);
  await expect(plan({ templates: new Map([['out', { map: fail }]]) }, EMPTY_VOLUME)).rejects.toBe(bug);
});

describe.each([
  ['with a record', true],
  ['with no record', false],
])('%s of where its files came from', (_, isRecorded) => {
  it.each([{ source }, { cert: source, ca: source }, { cert: source, ca: `${source}?optional#ca.crt` }])(
    'keeps the CAs of a ca.crt that turns blank, and takes the new leaf: %j',
    async (settings) => {
      const volume = await filled(settings, { a: tlsFields(leaf, root) }, isRecorded);
      for (const blank of ['', '\r\n', `\ufeff${' '.repeat(99)}`]) {
        const plan = await volume.plan({ a: { ...tlsFields(renewed), 'ca.crt': blank } });
        expect([plan.files, reasonsOf(plan)]).toEqual([tlsFields(renewed, root), ['CaKept']]);
      }
      expect(await volume.plan({ a: tlsFields(renewed, root) })).toMatchObject({ warnings: [] });
    },
  );

  it('refuses a source that would now give no files, unless it is optional', async () => {
    const [full, hollow] = [{ a: { token: 't', 'ca.crt': '' } }, { a: { 'ca.crt': '' } }];
    expect((await (await filled({ source }, full, isRecorded)).plan(hollow)).reason).toBe('SourceEmpty');
    expect((await (await filled({ source: `${source}?optional` }, full, isRecorded)).plan(hollow)).files).toEqual({});
  });

  it.each([
    ['{username:u}', /lost its double quotes/],
    ['{\\"username\\":\\"u\\"}', /escaped/],
    [JSON.stringify('{"username":"u"}'), /encoded twice/],
    [`'{"username":"u"}'`, /single quotes/],
    ['[{"username":"u"}]', /list/],
    ['null', /missing/],
    [' ', /white space/],
    ['file://new.json', /address/],
  ])('refuses a JSON secret that becomes %s', async (db, message) => {
    const volume = await filled({ source: 'aws-sm://db' }, { db: '{"username":"u"}' }, isRecorded);
    expect(await volume.plan({ db })).toMatchObject({
      reason: 'SourceNotJson',
      message: expect.stringMatching(message),
    });
  });

  it('keeps the order of CAs that only change their order', async () => {
    const volume = await filled({ ca: source }, { a: { 'ca.crt': root.cert + other.cert } }, isRecorded);
    const { provenance, files } = await volume.plan({ a: { 'ca.crt': other.cert + root.cert } });
    expect(files).toEqual({ 'ca.crt': root.cert + other.cert });
    expect((await volume.plan({ a: { 'ca.crt': root.cert + other.cert } })).provenance).toEqual(provenance);
  });
});

it('reads nothing back from the volume for a plain renewal', async () => {
  const cas = { 'ca.crt': root.cert + other.cert, token: 't' };
  const volume = await filled({ source }, { a: { ...tlsFields(leaf), ...cas } });
  volume.contents = {
    ...volume.contents,
    read: expect.unreachable,
    chain: expect.unreachable,
    leaves: expect.unreachable,
    cas: expect.unreachable,
    casIn: expect.unreachable,
  };
  expect((await volume.plan({ a: { ...tlsFields(renewed), ...cas } })).verdict).toBe('accepted');
});

describe('a blank ca.crt', () => {
  const blank = { ...tlsFields(leaf), 'ca.crt': '' };

  it('removes the CAs once the field is deleted, and is fine from then on', async () => {
    const volume = await filled({ source }, { a: tlsFields(leaf, root) });
    await volume.plan({ a: blank });
    expect((await volume.plan({ a: tlsFields(leaf) })).files).toEqual(tlsFields(leaf));
    expect((await volume.plan({ a: blank })).files).toEqual(tlsFields(leaf));
  });

  it('keeps only the CAs of its own source', async () => {
    const volume = await filled({ ca: `${source} secret://b` }, { a: { 'ca.crt': root.cert }, b: { x: other.cert } });
    const next = newCa('next');
    const { files } = await volume.plan({ a: { 'ca.crt': '' }, b: { x: next.cert } });
    expect(files).toEqual({ 'ca.crt': root.cert + next.cert });
  });

  it('does not inherit the CAs of a source that an edit dropped', async () => {
    const volume = await filled({ source, ca: 'secret://b' }, { a: blank, b: { x: root.cert } });
    volume.configure({ source });
    expect((await volume.plan({ a: blank })).files).toEqual(tlsFields(leaf));
  });

  it('is refused if the CAs that should stay cannot be read, or if CA never had any', async () => {
    const volume = await filled({ source }, { a: tlsFields(leaf, root) });
    volume.contents = { ...volume.contents, casIn: () => [] };
    expect((await volume.plan({ a: blank })).reason).toBe('FieldEmpty');
    expect((await planned({ ca: source }, { a: blank })).reason).toBe('FieldEmpty');
  });
});

describe('one source of several', () => {
  it('is refused if only its passphrase is left', async () => {
    const settings = { source: `${source} secret://b`, passphraseFrom: `${source}#pass` };
    const volume = await filled(settings, { a: { token: 't', pass: 'p' }, b: { x: 'x' } });
    expect((await volume.plan({ a: { pass: 'p' }, b: { x: 'x' } })).reason).toBe('SourceEmpty');
  });

  it('may give nothing after an edit of the settings', async () => {
    const volume = await filled({ source }, { a: tlsFields(leaf) });
    volume.configure({ source, cert: 'secret://b' });
    expect((await volume.plan({ a: tlsFields(leaf), b: tlsFields(renewed) })).files).toEqual(tlsFields(renewed));
  });
});

describe('an AWS value that is not a JSON object', () => {
  it('is refused even if it looks like no mistake, and has the name of the picked field', async () => {
    const volume = await filled({ source: 'aws-sm://db#db' }, { db: '{"db":"u"}' });
    expect((await volume.plan({ db: 'plain' })).reason).toBe('SourceNotJson');
  });

  it('is taken where it never was one, with a warning if it looks like a mistake', async () => {
    const volume = await filled({ source: 'aws-sm://db' }, { db: 'one' });
    expect(await volume.plan({ db: 'two' })).toMatchObject({ files: { db: 'two' }, warnings: [] });
    expect(reasonsOf(await volume.plan({ db: '{username:u}' }))).toEqual(['SourceLooksWrong']);
  });

  it('is judged by its content under CERT', async () => {
    const volume = await filled({ cert: 'aws-sm://web' }, { web: JSON.stringify(tlsFields(leaf)) });
    expect((await volume.plan({ web: renewed.cert + renewed.key })).files).toEqual(tlsFields(renewed));
  });
});

it('reads a stored record with every field, and one from before leaves were known by content', () => {
  const stored = JSON.parse(readFileSync('test/fixtures/provenance.json', 'utf8'));
  expect(readProvenance(stored)).toEqual(stored);
  const released = { ...stored, contents: undefined, sourceModes: undefined };
  expect(readProvenance(released)).toEqual(released);
});

it.each([null, 1, [], { sources: [null] }, { sources: [], cas: [], rename: [[]], regressions: [] }])(
  'takes %j in the state file for no record',
  async (provenance) => {
    const volume = await filled({ source }, { a: tlsFields(leaf, root) });
    volume.contents = { ...volume.contents, provenance };
    expect((await volume.plan({ a: tlsFields(renewed, root) })).files).toEqual(tlsFields(renewed, root));
  },
);

it('asks to be made again at each time at which it would change, and no sooner', async () => {
  const start = Math.floor(Date.now() / 1000) * 1000;
  const at = (hours) => start + hours * HOUR;
  const middle = newCa('middle', { issuer: root, to: at(3) });
  const brief = issue({ issuer: middle, from: at(1), to: at(5) });
  const volume = await filled({ source, caOverlap: '3h' }, { a: tlsFields(leaf, other) });
  const a = { ...tlsFields(brief, root), 'tls.crt': brief.cert + middle.cert };
  const seen = [];
  for (volume.now = start; volume.now !== undefined;) {
    const plan = await volume.plan({ a });
    seen.push([volume.now, plan.reason ?? [...reasonsOf(plan), ...Object.keys(plan.retiring)].join(' ')]);
    volume.now = plan.requeueAt;
  }
  expect(seen).toEqual([
    [at(0), 'LeafNotYetValid'],
    [at(1), other.fingerprint],
    [at(3) + 1, `CertificateExpired ${other.fingerprint}`],
    [at(4), 'CertificateExpired'],
    [at(5) + 1, 'LeafExpired'],
  ]);
});

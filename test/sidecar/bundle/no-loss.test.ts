// Values that would be lost, or would do harm, on their way into a file.
import { describe, expect, it } from 'vitest';
import { toPem } from '../../../src/pki/pem.ts';
import { readingOfValue } from '../../../src/sidecar/sources/json/fields.ts';
import { readingAt } from '../../../src/sidecar/sources/json/pointer.ts';
import { HOUR, der, issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned, reasonsOf } from '../../support/specs.ts';

const source = 'secret://a';

describe("JSON's null", () => {
  const settings = { source: 'aws-sm://db' };
  const db = '{"user":"app","password":null,"word":"null","list":[null]}';

  it('is a missing field', async () => {
    expect((await planned(settings, { db })).files).toEqual({ user: 'app', word: 'null', list: '[null]' });
    expect(await planned({ source: 'aws-sm://db#password' }, { db })).toMatchObject({
      reason: 'FieldMissing',
      message: expect.stringContaining('has null for the field "password"'),
    });
  });

  it.each(['aws-sm://db', 'aws-sm://db?match=*', 'aws-sm://db?optional#password'])(
    'never replaces a value in %s',
    async (reference) => {
      const volume = new PlannedVolume({ source: reference });
      await volume.plan({ db: '{"user":"app","password":"one"}' });
      expect(await volume.plan({ db })).toMatchObject({
        reason: 'FieldEmpty',
        message: expect.stringContaining('"password"'),
      });
    },
  );

  it('holds nothing back where the volume has the word that an earlier release wrote for it', async () => {
    const volume = new PlannedVolume(settings);
    await volume.plan({ db: '{"user":"old","password":"null"}' });
    expect((await volume.plan({ db: '{"user":"new","password":null}' })).files).toEqual({ user: 'new' });
  });

  it.each(['null', 'undefined\n', ' '])('never replaces a whole value, and nor does %j', async (value) => {
    const volume = new PlannedVolume(settings);
    await volume.plan({ db: 'one' });
    expect((await volume.plan({ db: value })).reason).toBe('FieldEmpty');
  });

  it('is a missing field under ?path too', () => {
    const at = (keys, raw) => {
      const pointer = { keys, optional: false };
      const reading = readingOfValue('db', '1', '{"data":{"password":null,"user":"app"}}', { pointer });
      return readingAt(pointer, { kind: 'aws', raw }, reading);
    };
    expect(at(['data'])).toMatchObject({ fields: new Map([['user', Buffer.from('app')]]), nullFields: ['password'] });
    expect(at(['data', 'password'], true).reason).toMatch(/has null for the key "password"/);
  });
});

it('refuses a JSON string that UTF-8 cannot hold, and would change', async () => {
  expect((await planned({ source: 'aws-sm://db' }, { db: '{"a":"\\ud83d"}' })).message).toMatch(
    /half of a \\u surrogate/,
  );
  expect((await planned({ source: 'aws-sm://db' }, { db: '{"a":"\\ud83d\\ude00"}' })).files).toEqual({ a: '😀' });
});

describe('secrets.env', () => {
  const plan = (name) => planned({ source, formats: 'env' }, { a: { [name]: 'x' } });

  it.each([
    'path',
    'ld-preload',
    'LD_LIBRARY_PATH',
    'ifs',
    'bash.env',
    'env',
    'ps4',
    'uid',
    'node_options',
    'pythonpath',
  ])('refuses a field named %s', async (name) => {
    expect(await plan(name)).toMatchObject({
      reason: 'EnvNameReserved',
      message: expect.stringContaining(`"${name}"`),
    });
  });

  it.each(['db-path', 'ldap_password', 'username', 'host', 'environment', 'bashful'])(
    'takes one named %s',
    async (name) => {
      expect((await plan(name)).files['secrets.env']).toMatch(/^export \w+='x'\n$/);
    },
  );
});

describe('a revocation list', () => {
  const [root, next] = [newCa(), newCa('next')];
  const leaf = issue({ issuer: root });
  const hex = (text) => Buffer.from(text, 'hex');
  const algorithm = der(0x30, der(0x06, hex('2a8648ce3d040302')));
  const listOf = ({ name }) => {
    const issuer = der(0x30, der(0x31, der(0x30, der(0x06, hex('550403')), der(0x0c, name))));
    return der(
      0x30,
      der(0x30, der(0x02, [1]), algorithm, issuer, der(0x17, '260101000000Z')),
      algorithm,
      der(0x03, [0, 1]),
    );
  };
  const [crl, nextCrl] = [root, next].map((ca) => toPem('X509 CRL', listOf(ca)));

  it.each([
    [{ source }, { ...tlsFields(leaf), 'ca.crt': crl + root.cert + crl }],
    [{ ca: source }, { 'ca.crt': Buffer.concat([root.der, listOf(root)]) }],
    [{ ca: source }, { 'root.pem': root.cert, 'root.crl': listOf(root) }],
    [{ source, adopted: 'true', caOverlap: '1h' }, { 'ca.crt': root.cert + crl }],
  ])('stays in ca.crt under %j', async (settings, a) => {
    const { files, warnings } = await planned(settings, { a });
    expect([files['ca.crt'], warnings]).toEqual([root.cert + crl, []]);
  });

  it('stays for as long as its CA does, through a blank field and an overlap', async () => {
    const volume = new PlannedVolume({ ca: source, caOverlap: '1h' });
    const caFileFor = async (text) => (await volume.plan({ a: { 'ca.crt': text } })).files['ca.crt'];
    await caFileFor(root.cert + crl);
    expect(await caFileFor('')).toBe(root.cert + crl);
    expect(await caFileFor(next.cert + nextCrl)).toBe(root.cert + next.cert + [crl, nextCrl].sort().join(''));
    volume.now += HOUR;
    const retired = await volume.retire({});
    expect([retired.files['ca.crt'], reasonsOf(retired)]).toEqual([next.cert + nextCrl, []]);
  });
});

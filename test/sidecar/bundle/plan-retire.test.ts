// The end of CA_OVERLAP while the sources are bad, from the volume alone.
import { expect, it } from 'vitest';
import { parseTemplate } from '../../../src/config/template.ts';
import { Budget } from '../../../src/lib/limits.ts';
import { decodeMaterial } from '../../../src/pki/decode.ts';
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { PlannedVolume, planned } from '../../support/specs.ts';

const [old, next] = [newCa('old'), newCa('next')];
const leaf = issue({ issuer: next });
const fields = (ca) => ({ ...tlsFields(leaf, ca), token: 't', password: 'opens it\n' });
const base = { source: 'secret://a', caOverlap: '1h' };

async function overlapping(settings, extra, others) {
  const volume = new PlannedVolume({ ...base, ...settings }, extra);
  await volume.plan({ a: fields(old), ...others });
  await volume.plan({ a: fields(next), ...others });
  return volume;
}

async function trustedIn(volume, password) {
  const store = volume.contents.read('truststore.p12');
  const { certificates } = await decodeMaterial(store, [Buffer.from(password)], new Budget());
  return certificates.map(({ subject }) => subject);
}

it.each([true, false])('gives the files of a good source, on time (with a record: %s)', async (isRecorded) => {
  const settings = { formats: 'combined der env pkcs12', rename: 'ca.crt=roots.pem token=ca.crt tls.key=key.pem' };
  const extra = { templates: new Map([['out', parseTemplate('{{ token }} {{ ca.crt | base64 }}')]]) };
  const volume = await overlapping(settings, extra);
  if (!isRecorded) volume.forgetProvenance();
  const end = volume.now + HOUR;
  expect(await volume.plan({})).toMatchObject({ reason: 'SourceMissing', requeueAt: end });
  volume.now = end - 1;
  expect(await volume.retire({})).toBeUndefined();

  volume.now = end;
  const { files, retiring } = await volume.retire({});
  expect([files, retiring]).toEqual([(await planned({ ...base, ...settings }, { a: fields(next) }, extra)).files, {}]);
  expect(await trustedIn(volume, 'changeit')).toEqual(['CN=next']);
  expect(await volume.retire({})).toBeUndefined();
});

it('seals the stores with the password in the volume, not with one in the refused source', async () => {
  const volume = await overlapping({ formats: 'pkcs12', keystorePasswordFrom: 'secret://a#password' });
  volume.now += HOUR;
  await volume.retire({ a: { password: 'another' } });
  expect(await trustedIn(volume, 'opens it')).toEqual(['CN=next']);
});

it('waits while the password of the stores is not to be had', async () => {
  const b = { password: 'apart' };
  const volume = await overlapping({ formats: 'pkcs12', keystorePasswordFrom: 'secret://b' }, {}, { b });
  volume.now += HOUR;
  expect(await volume.retire({})).toBeUndefined();
  expect(await volume.retire({ b: { password: 'another' } })).toBeUndefined();
  await volume.retire({ b });
  expect(await trustedIn(volume, 'apart')).toEqual(['CN=next']);
});

it('makes no set from a damaged volume', async () => {
  const volume = await overlapping();
  const { read } = volume.contents;
  volume.contents = { ...volume.contents, read: (name) => (name === 'token' ? undefined : read(name)) };
  volume.now += HOUR;
  expect(await volume.retire({})).toBeUndefined();
});

it('finds the files after an edit of RENAME, and is not held up by a clock that is set back', async () => {
  const volume = await overlapping({ rename: 'ca.crt=roots.pem' });
  volume.configure(base);
  volume.now -= 99 * HOUR;
  expect((await volume.retire({})).requeueAt).toBe(volume.now + HOUR);
  volume.now += HOUR;
  expect((await volume.retire({})).files).toEqual(fields(next));
});

// What one plan knows of the last, through the state file of the built program.
import { expect, it } from 'vitest';
import { issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { generationOf } from '../../support/folders.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

const [root, other] = [newCa(), newCa('other')];
const warningsOf = async (sidecar) => (await sidecar.bundle()).warnings.map(({ reason }) => reason).sort();

it('keeps its warnings, and the CAs of a blank ca.crt, across a restart', async () => {
  const stage = scene();
  const source = stage.folder({ ...tlsFields(issue({ issuer: root }), root), token: secretValue() });
  const first = await stage.run({ source: source.reference });
  await first.settled();
  const narrow = issue({ issuer: root, names: ['localhost'] });
  source.set({ ...tlsFields(narrow), 'ca.crt': '' });
  await expect.poll(() => stage.files()).toEqual(tlsFields(narrow, root));
  const generation = generationOf(stage.dir);
  await first.stop('SIGKILL');

  const second = await stage.run({ source: source.reference });
  await second.settled();
  expect(await warningsOf(second)).toEqual(['CaKept', 'FieldLost', 'NameLost']);
  expect(generationOf(stage.dir)).toBe(generation);
});

it('writes nothing for CAs that only change their order', async () => {
  const stage = scene();
  const source = stage.folder({ 'ca.crt': root.cert + other.cert });
  await stage.once('init', { ca: source.reference });
  const generation = generationOf(stage.dir);
  source.set({ 'ca.crt': other.cert + root.cert });
  const { code } = await stage.once('init', { ca: source.reference });
  expect([code, generationOf(stage.dir)]).toEqual([0, generation]);
});

needs('moto_server')('in Secrets Manager', () => {
  it('refuses a JSON secret that became other text while the sidecar was down, until ?raw asks for it', async () => {
    const { stage, own } = await awsScene();
    const login = { username: 'shop', password: secretValue() };
    await own.put('db', login);
    await stage.once('init', { source: 'aws-sm://db', env: own.keys });
    const text = secretValue();
    await own.put('db', text);
    const sidecar = await stage.run({ source: 'aws-sm://db', env: own.keys });
    await expect.poll(sidecar.error).toContain('aws-sm://db is no longer a JSON object');
    expect(stage.files()).toEqual(login);
    await sidecar.stop();
    await stage.once('init', { source: 'aws-sm://db?raw', env: own.keys });
    expect(stage.files()).toEqual({ db: text });
  });

  it('gives a clean tls.key for a signing key alone', async () => {
    const { stage, own } = await awsScene();
    const key = newKey('ed25519');
    await own.put('signing', key.replaceAll('\n', '\\n'));
    const { code } = await stage.once('init', { key: 'aws-sm://signing', env: own.keys });
    expect([code, stage.files()]).toEqual([0, { 'tls.key': key }]);
  });
});

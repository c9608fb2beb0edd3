import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { generationOf, modeOf } from '../../support/folders.ts';
import { scene } from '../../support/scene.ts';

const fields = tlsFields(issue());
const DAMAGE = {
  'a link is deleted': (dir) => fs.rmSync(join(dir, 'tls.key')),
  'a link is replaced by a file': (dir) => (
    fs.rmSync(join(dir, 'tls.crt')),
    fs.writeFileSync(join(dir, 'tls.crt'), 'mine')
  ),
  '..data is deleted': (dir) => fs.rmSync(join(dir, '..data')),
  'a file is deleted': (dir) => fs.rmSync(join(dir, '..data/tls.key')),
  'a file is edited': (dir) => fs.appendFileSync(join(dir, 'tls.crt'), 'x'),
  'the folder is deleted': (dir) => fs.rmSync(dir, { recursive: true }),
};

async function running(content = fields, settings = {}) {
  const stage = scene();
  const [source, hook] = [stage.folder(content), await stage.server()];
  const run = () => stage.run({ source: source.reference, reloadUrl: hook.url, resyncInterval: '1s', ...settings });
  const sidecar = await run();
  await sidecar.settled();
  return { stage, source, hook, sidecar, run };
}

it.each(Object.keys(DAMAGE))('repairs the volume and tells the application when %s', async (damage) => {
  const { stage, hook, sidecar } = await running();
  DAMAGE[damage](stage.dir);
  await expect.poll(stage.files).toEqual(fields);
  await expect.poll(() => hook.calls).toHaveLength(2);
  await sidecar.caughtUp();
  expect([hook.calls.length, sidecar.logged(/put back/).length]).toEqual([2, 1]);
});

it('repairs from the last good set while the source is bad', async () => {
  const { stage, source, sidecar } = await running();
  source.set({ ...fields, 'tls.key': issue().key });
  await sidecar.behind({ Accepted: 'KeyMismatch' });
  DAMAGE['the folder is deleted'](stage.dir);
  await expect.poll(stage.files).toEqual(fields);
});

it('puts back a mode and the state file, and has no news for the application', async () => {
  const { stage, hook, sidecar } = await running();
  fs.chmodSync(join(stage.dir, 'tls.key'), 0o666);
  fs.rmSync(join(stage.dir, '..state'), { recursive: true });
  await expect.poll(() => modeOf(join(stage.dir, 'tls.key'))).toBe('640');
  await sidecar.caughtUp();
  expect([hook.calls.length, fs.readdirSync(join(stage.dir, '..state'))]).toEqual([1, ['state.json']]);
});

it.each(['variables', 'a config file'])(
  'is not ready with a key that was cut while it was down, until it can repair it: %s',
  async (form) => {
    const stage = scene();
    const [source, bundle] = [stage.folder(fields), form === 'variables' ? '' : 'web'];
    const settings = { source: source.reference, ...(bundle && { config: stage.config({ web: {} }) }) };
    await stage.once('init', settings);
    fs.truncateSync(join(stage.dir, bundle, 'tls.key'));
    source.set({ ...fields, 'tls.key': issue().key });
    const sidecar = await stage.run(settings);
    expect((await sidecar.get('/readyz')).code).toBe(503);
    await sidecar.behind({ Accepted: 'KeyMismatch', Written: 'FilesDamaged' }, bundle || undefined);
    expect((await stage.once('status')).stdout).toMatch(/tls\.key \(damaged\)/);
    source.set(fields);
    await expect.poll(() => stage.files(bundle)).toEqual(fields);
    expect((await sidecar.get('/readyz')).code).toBe(200);
  },
);

it('keeps a retiring CA when the state file is lost, also under RENAME', async () => {
  const [old, fresh] = [newCa(), newCa()];
  const { stage, source, sidecar, run } = await running(
    { 'ca.crt': old.cert },
    { caOverlap: '1h', rename: 'ca.crt=roots.pem' },
  );
  source.set({ 'ca.crt': fresh.cert });
  await expect.poll(stage.files).toEqual({ 'roots.pem': old.cert + fresh.cert });
  await sidecar.stop();
  fs.rmSync(join(stage.dir, '..state/state.json'));
  await (await run()).settled();
  expect(stage.files()).toEqual({ 'roots.pem': old.cert + fresh.cert });
});

it('lets a retiring CA leave on time when it restarts while its source is bad', async () => {
  const [old, fresh] = [newCa(), newCa()];
  const { stage, source, sidecar, run } = await running({ 'ca.crt': old.cert }, { caOverlap: '6s' });
  source.set({ 'ca.crt': fresh.cert });
  await expect.poll(async () => (await sidecar.bundle()).swaps).toBe(2);
  await sidecar.stop();
  source.set({ 'ca.crt': 'not a certificate' });
  await run();
  await expect.poll(stage.files).toEqual({ 'ca.crt': fresh.cert });
});

it('neither writes nor notifies when the CAs only change their order', async () => {
  const [one, two] = [newCa(), newCa()];
  const { stage, source, hook, sidecar } = await running({ 'ca.crt': one.cert + two.cert });
  const generation = generationOf(stage.dir);
  source.set({ 'ca.crt': two.cert + one.cert });
  await sidecar.caughtUp();
  expect([generationOf(stage.dir), hook.calls.length]).toEqual([generation, 1]);
});

it('wakes a watcher of a file at the swap, not when the old generation goes', async () => {
  const { stage, source } = await running();
  const old = join(stage.dir, generationOf(stage.dir), 'tls.crt');
  const next = tlsFields(issue());
  const heard = new Promise((resolve) => {
    const watcher = fs.watch(join(stage.dir, 'tls.crt'), () => resolve([stage.files(), fs.existsSync(old)]));
    stage.after(() => watcher.close());
  });
  source.set(next);
  expect(await heard).toEqual([next, true]);
});

it('stays out of a folder that another certferry keeps, and lets init pass beside it only with the same files', async () => {
  const { stage, source, sidecar } = await running();
  const generation = generationOf(stage.dir);
  const other = stage.folder({ a: '1' }, 'other').reference;
  const [second, init, alike] = await Promise.all([
    stage.once('run', { source: other }),
    stage.once('init', { source: other, timeout: '5s' }),
    stage.once('init', { source: source.reference }),
  ]);
  for (const refused of [second, init])
    expect(refused).toMatchObject({ code: 1, all: expect.stringMatching(/another certferry keeps.*VolumeInUse/) });
  expect([alike.code, stage.files(), generationOf(stage.dir)]).toEqual([0, fields, generation]);

  await sidecar.stop('SIGKILL');
  await stage.run({ source: other });
  await expect.poll(stage.files).toEqual({ a: '1' });
});

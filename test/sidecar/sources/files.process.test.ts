import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { replaceFile } from '../../support/folders.ts';
import { scene } from '../../support/scene.ts';

it('follows a file that is created late, rewritten in place, replaced, and whose folder is made anew', async () => {
  const stage = scene();
  const [folder, file] = [stage.path('a/b'), stage.path('a/b/token')];
  const sidecar = await stage.run({ source: `file://${file}` });
  await expect.poll(() => sidecar.error()).toMatch(/does not exist/);
  const create = (value) => (fs.mkdirSync(folder, { recursive: true }), fs.writeFileSync(file, value));
  for (const [token, change] of Object.entries({
    created: create,
    rewritten: create,
    replaced: (value) => replaceFile(file, value),
    remade: (value) => (fs.rmSync(stage.path('a'), { recursive: true }), create(value)),
    again: create,
  })) {
    change(token);
    await expect.poll(stage.files).toEqual({ token });
  }
});

it('follows one file of a mounted Secret, and a link to a folder that is pointed elsewhere', async () => {
  const stage = scene();
  const mounted = stage.folder({ a: '1', other: 'x' });
  for (const version of ['1', '2']) stage.folder({ b: version }, `v${version}`);
  fs.symlinkSync('v1', stage.path('current'));
  await stage.run({ source: `${mounted.reference}/a file://${stage.path('current')}` });
  await expect.poll(stage.files).toEqual({ a: '1', b: '1' });
  mounted.set({ a: '2', other: 'x' });
  await expect.poll(stage.files).toEqual({ a: '2', b: '1' });
  fs.symlinkSync('v2', stage.path('next'));
  fs.renameSync(stage.path('next'), stage.path('current'));
  await expect.poll(stage.files).toEqual({ a: '2', b: '2' });
});

it('follows a link to a file in another folder, when that file is rewritten or replaced', async () => {
  const stage = scene();
  const target = stage.path('elsewhere/real');
  fs.mkdirSync(stage.path('elsewhere'));
  fs.writeFileSync(target, 'first');
  fs.symlinkSync(target, stage.path('token'));
  await (await stage.run({ source: `file://${stage.path('token')}` })).settled();
  for (const [token, change] of [fs.writeFileSync, replaceFile, fs.writeFileSync].entries()) {
    change(target, String(token));
    await expect.poll(stage.files).toEqual({ token: String(token) });
  }
});

it('follows sources that share a folder, when it is moved away and made anew and when one of them is dropped', async () => {
  const stage = scene();
  const folder = stage.path('shared');
  const write = (value) => {
    fs.mkdirSync(folder, { recursive: true });
    for (const name of ['a', 'b']) replaceFile(`${folder}/${name}`, value);
  };
  write('first');
  const [a, b, all] = ['/a', '/b', ''].map((name) => ({ source: `file://${folder}${name}` }));
  await stage.run({ config: stage.config({ a, b, all }) });
  const expectEverywhere = (value) =>
    expect
      .poll(() => ['a', 'b', 'all'].map((name) => stage.files(name)))
      .toEqual([{ a: value }, { b: value }, { a: value, b: value }]);
  await expectEverywhere('first');
  fs.renameSync(folder, stage.path('old'));
  for (const value of ['remade', 'again']) {
    write(value);
    await expectEverywhere(value);
  }
  stage.config({ b });
  await expect.poll(() => fs.readdirSync(stage.dir)).toEqual(['b']);
  write('alone');
  await expect.poll(() => stage.files('b')).toEqual({ b: 'alone' });
});

it('follows 500 sibling folders within the heap cap', async () => {
  const stage = scene();
  const sources = Array.from({ length: 500 }, (_, index) => stage.folder({ n: String(index) }, `teams/t${index}`));
  const bundles = Object.fromEntries(sources.map(({ reference }, index) => [`t${index}`, { source: reference }]));
  const sidecar = await stage.run({ config: stage.config(bundles) });
  await expect.poll(async () => (await sidecar.get('/readyz')).code, { timeout: 90_000, interval: 250 }).toBe(200);
  sources[499].set({ n: 'changed' });
  await expect.poll(() => stage.files('t499')).toEqual({ n: 'changed' });
});

it('lets an optional source take its files with it', async () => {
  const stage = scene();
  const [kept, extra] = [stage.folder({ a: '1' }), stage.folder({ b: '2' }, 'extra')];
  await stage.run({ source: `${kept.reference} ${extra.reference}?optional` });
  await expect.poll(stage.files).toEqual({ a: '1', b: '2' });
  fs.rmSync(extra.path, { recursive: true });
  await expect.poll(() => fs.readdirSync(stage.dir).filter((name) => !name.startsWith('..'))).toEqual(['a']);
});

it('writes and signals a change of only the chain, the CA or the mode, and a value that goes back', async () => {
  const stage = scene();
  const root = newCa();
  const middle = newCa('middle', { issuer: root });
  const leaf = issue({ issuer: middle });
  const source = stage.folder(tlsFields(leaf));
  const app = await stage.app();
  const settings = { source: source.reference, process: app.title };
  const sidecar = await stage.run(settings);
  await expect.poll(app.signals).toBe(1);
  const chained = { ...tlsFields(leaf), 'tls.crt': leaf.cert + middle.cert };
  for (const [index, fields] of [chained, { ...chained, 'ca.crt': root.cert }, chained].entries()) {
    source.set(fields);
    await expect.poll(app.signals).toBe(index + 2);
    expect(stage.files()).toEqual(fields);
  }
  await sidecar.settled();
  await sidecar.stop();
  await stage.run({ ...settings, fileMode: '0400' });
  await expect.poll(app.signals).toBe(5);
  expect(fs.statSync(`${stage.dir}/tls.key`).mode & 0o777).toBe(0o400);
});

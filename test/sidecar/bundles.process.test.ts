import fs from 'node:fs';
import { expect, it } from 'vitest';
import { generationOf, modeOf } from '../support/folders.ts';
import { mayRead } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { scene } from '../support/scene.ts';
import { secretValue } from '../support/secrets.ts';

const yaml = (bundles) => JSON.stringify({ bundles });

it('adds, changes and removes bundles as a mounted ConfigMap is swapped, and leaves the others alone', async () => {
  const stage = scene();
  const [a, b] = [stage.folder({ a: '1' }, 'a'), stage.folder({ b: '2' }, 'b')];
  const [hookA, hookB] = [await stage.server(), await stage.server()];
  const mounted = stage.folder({ 'config.yaml': 'bundles: {}\n' }, 'config');
  const sidecar = await stage.run({ config: `${mounted.path}/config.yaml`, fileMode: '0600' });
  await expect.poll(async () => (await sidecar.get('/readyz')).code).toBe(200);

  const one = { source: a.reference, reloadUrl: hookA.url };
  mounted.set({ 'config.yaml': yaml({ one }) });
  await sidecar.settled('one');
  const generation = generationOf(`${stage.dir}/one`);
  mounted.set({ 'config.yaml': yaml({ one, two: { source: b.reference, reloadUrl: hookB.url } }) });
  await sidecar.settled('two');
  mounted.set({
    'config.yaml': yaml({ one, two: { source: [a.reference, b.reference], reloadUrl: hookB.url, fileMode: '0440' } }),
  });
  await expect.poll(() => hookB.calls).toHaveLength(2);
  expect(stage.files('two')).toEqual({ a: '1', b: '2' });
  expect(['one/a', 'two/a'].map((name) => modeOf(`${stage.dir}/${name}`))).toEqual(['600', '440']);

  mounted.set({ 'config.yaml': yaml({ one }) });
  await expect.poll(() => fs.readdirSync(stage.dir)).toEqual(['one']);
  expect([generationOf(`${stage.dir}/one`), hookA.calls.length]).toEqual([generation, 1]);
});

it('keeps the last good config through invalid edits, and names the line and key', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' });
  const good = `bundles:\n  web:\n    source: ${source.reference}\n`;
  const sidecar = await stage.run({ config: stage.config(good) });
  await sidecar.settled('web');
  for (const [edit, error] of [
    [`${good}    rolArn: x\n`, 'line 4, bundles.web: unknown key "rolArn"; did you mean "roleArn"?'],
    [`${good}    roleArn:\n`, 'line 4, bundles.web.roleArn: it is empty'],
    [`${good}    reloadUrl: "${secretValue()}\n`, 'this is not valid YAML'],
    ['', 'it has no "bundles" key'],
  ]) {
    stage.config(edit);
    await expect.poll(async () => (await sidecar.status()).config.error).toContain(error);
  }
  fs.rmSync(stage.path('config.yaml'));
  await expect.poll(async () => (await sidecar.status()).config.error).toContain('it does not exist');
  expect((await sidecar.get('/metrics')).body).toContain('certferry_config_ok 0');
  source.set({ a: '2' });
  await expect.poll(() => stage.files('web')).toEqual({ a: '2' });
});

it.each(['run', 'init', 'check'])('%s exits 2 if the config is wrong from the start', async (command) => {
  const stage = scene();
  const { code, stderr } = await stage.once(command, { config: stage.config('bundles:\n  web: { source: x }') });
  expect([code, stderr]).toEqual([
    2,
    expect.stringContaining('config.yaml: line 2, bundles.web.source: this is not a reference'),
  ]);
});

it('stays ready when it restarts over its files with a config that is invalid, and takes the next good one', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' });
  const settings = { source: source.reference, config: stage.config({ web: {} }) };
  await stage.once('init', settings);
  stage.config('bundles: [');
  const sidecar = await stage.run(settings);
  await expect
    .poll(() => sidecar.status())
    .toMatchObject({ ready: true, config: { error: expect.stringMatching(/not valid YAML/) } });
  source.set({ a: '2' });
  stage.config({ web: {} });
  await expect.poll(() => stage.files('web')).toEqual({ a: '2' });
});

it('waits only for required bundles, and lets no failure hold back another', async () => {
  const stage = scene();
  const good = { source: stage.folder({ a: '1' }).reference };
  const missing = { source: `file://${stage.path('missing')}` };
  expect(
    (await stage.once('init', { config: stage.config({ missing: { ...missing, required: false }, good }) })).code,
  ).toBe(0);
  const { code, stdout } = await stage.once('init', { config: stage.config({ missing, other: good }), timeout: '4s' });
  expect([code, stdout]).toEqual([1, expect.stringMatching(/giving up: missing: .* does not exist/)]);
  expect(stage.files('other')).toEqual({ a: '1' });

  const sidecar = await stage.run({ config: stage.path('config.yaml') });
  await sidecar.settled('other');
  expect((await sidecar.get('/readyz')).code).toBe(503);
  stage.config({ missing: { ...missing, required: false }, other: good });
  await expect.poll(async () => (await sidecar.get('/readyz')).code).toBe(200);
});

it('removes a bundle that left the config while it was down, but no foreign file', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' }).reference;
  await stage.once('init', { source, config: stage.config({ gone: {}, shared: {} }) });
  fs.writeFileSync(`${stage.dir}/shared/mine`, 'keep');
  fs.mkdirSync(`${stage.dir}/foreign`);
  expect((await stage.once('init', { config: stage.config({}) })).code).toBe(0);
  expect(fs.readdirSync(stage.dir, { recursive: true }).sort()).toEqual(['foreign', 'shared', 'shared/mine']);
});

needs('kube-apiserver')('a config in a ConfigMap', () => {
  it('is awaited and followed, and its bundles share one watch of a Secret', async () => {
    const { stage, namespace, proxy } = await kubeScene({
      rules: [mayRead('configmaps', 'teams'), mayRead('secrets', 'web-tls')],
    });
    await namespace.putSecret('web-tls', { a: '1', b: '2' });
    const sidecar = await stage.run({ config: 'configmap://teams#config.yaml' });
    await expect
      .poll(() => sidecar.status())
      .toMatchObject({ ready: false, config: { error: expect.stringMatching(/does not exist/) } });
    const a = { source: 'secret://web-tls#a' };
    await namespace.putConfigMap('teams', { 'config.yaml': yaml({ a }) });
    await sidecar.settled('a');
    await namespace.putConfigMap('teams', { 'config.yaml': yaml({ a, b: { source: 'secret://web-tls#b' } }) });
    await expect.poll(() => stage.files('b')).toEqual({ b: '2' });
    expect(proxy.seen('list').filter(({ url }) => url.includes('secrets'))).toHaveLength(1);

    await sidecar.stop();
    proxy.close();
    const cutOff = await stage.run({ config: 'configmap://teams#config.yaml' });
    expect((await cutOff.get('/readyz')).code).toBe(200);
  });
});

it('takes the bundles from CERTFERRY_BUNDLES, and names the variable when they are wrong', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' }).reference;
  const bundles = `\uFEFFweb:\r\n  source: ${source}\r\ndb: { source: "${source}", rename: a=b }\r\n`;
  expect((await stage.once('check', { bundles })).code).toBe(0);
  await (await stage.run({ bundles })).settled('db');
  await expect.poll(() => [stage.files('web'), stage.files('db')]).toEqual([{ a: '1' }, { b: '1' }]);
  for (const wrong of [{ bundles: 'web: { sorce: x }' }, { bundles, config: stage.config({}) }])
    expect(await stage.once('check', wrong)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('CERTFERRY_BUNDLES'),
    });
});

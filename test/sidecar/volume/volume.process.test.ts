import { X509Certificate, createPrivateKey } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { ROOT } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { filesIn, generationOf, modeOf } from '../../support/folders.ts';
import { privateMounts } from '../../support/mounts.ts';
import { needsNamespaces } from '../../support/needs.ts';
import { seeded } from '../../support/random.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

const hidden = (dir) =>
  fs
    .readdirSync(dir)
    .filter((name) => name.startsWith('..'))
    .sort();
const tidy = (dir) => [generationOf(dir), '..data', '..state'];

it("has the kubelet's layout and the right modes, whatever the umask, and keeps setgid and foreign files", async () => {
  const stage = scene();
  fs.mkdirSync(stage.dir, { recursive: true });
  fs.chmodSync(stage.dir, 0o2775);
  fs.writeFileSync(join(stage.dir, 'mine'), 'keep');
  const source = stage.folder({ ...tlsFields(issue(), newCa()), token: secretValue() }).reference;
  await stage.once('init', { source, wrapper: ['sh', '-c', 'umask 077; exec "$@"', 'sh'] });
  expect(fs.readlinkSync(join(stage.dir, 'tls.crt'))).toBe('..data/tls.crt');
  expect(hidden(stage.dir)).toEqual(tidy(stage.dir));
  const names = ['.', '..data', 'tls.crt', 'ca.crt', 'tls.key', 'token', '..state/state.json'];
  expect(names.map((name) => modeOf(join(stage.dir, name)))).toEqual([
    '2775',
    '2755',
    '644',
    '644',
    '640',
    '640',
    '600',
  ]);
  expect(stage.files().mine).toBe('keep');
});

it('does not overwrite a foreign file, and warns of a sticky folder', async () => {
  const stage = scene();
  fs.mkdirSync(stage.dir, { recursive: true });
  fs.chmodSync(stage.dir, 0o1777);
  fs.writeFileSync(join(stage.dir, 'b'), 'mine');
  const sidecar = await stage.run({ source: stage.folder({ a: '1', b: '2' }).reference });
  await expect.poll(() => sidecar.error()).toMatch(/"b" is in the way/);
  expect(stage.files()).toEqual({ b: 'mine' });
  expect(sidecar.logged(/is sticky/)).toHaveLength(1);
  fs.rmSync(join(stage.dir, 'b'));
  await expect.poll(stage.files).toEqual({ a: '1', b: '2' });
});

it('never shows a tight reader a missing file or a mismatched pair, and clears old generations', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  await (await stage.run({ source: source.reference })).settled();
  const changes = setInterval(() => source.set(tlsFields(issue())), 300);
  stage.after(() => clearInterval(changes));
  const pairs = new Set();
  const generations = new Set();
  for (let reads = 0; generations.size < 6; reads++) {
    const generation = fs.realpathSync(join(stage.dir, '..data'));
    generations.add(generation);
    pairs.add(['tls.crt', 'tls.key'].map((name) => fs.readFileSync(join(generation, name), 'utf8')).join('|'));
    fs.statSync(join(stage.dir, 'tls.key'));
    if (reads % 100 === 0) await setImmediate();
  }
  clearInterval(changes);
  const matches = [...pairs]
    .map((pair) => pair.split('|'))
    .map(([cert, key]) => new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)));
  expect(matches).toEqual(Array(6).fill(true));
  await expect.poll(() => hidden(stage.dir).length).toBe(3);
});

it('holds one whole set after kill -9 in the middle of writing, then tidies up and delivers the signal', async () => {
  const stage = scene();
  const random = seeded(1);
  // Many files make the write long enough to hit. Each set also has a name of its own.
  const setOf = (round) =>
    Object.fromEntries([...Array(150).keys(), `only-${round}`].map((name) => [name, `set ${round}`]));
  const source = stage.folder(setOf(0));
  await stage.once('init', { source: source.reference });
  const app = await stage.app();
  const settings = { source: source.reference, process: app.title };
  for (let round = 1; round <= 8; round++) {
    source.set(setOf(round));
    const signals = app.signals();
    const watcher = fs.watch(stage.dir);
    const victim = stage.spawn('run', settings);
    // Odd rounds aim at the writing of the files, even ones at the swap and what follows it.
    await new Promise((resolve) =>
      watcher.on('change', (_, name) => (round % 2 || name === '..data_tmp') && resolve()),
    );
    watcher.close();
    if (random() < 0.7) await sleep(random() * 10);
    await victim.stop('SIGKILL');
    expect([setOf(round - 1), setOf(round)]).toContainEqual(stage.files());

    const next = await stage.run(settings);
    await next.settled();
    await expect.poll(app.signals).toBeGreaterThan(signals);
    await next.stop();
    await stage.once('init', settings);
    expect(fs.readdirSync(stage.dir).sort()).toEqual([...tidy(stage.dir), ...Object.keys(setOf(round))].sort());
    expect(stage.files()).toEqual(setOf(round));
  }
});

it.each([
  ['damaged', () => `{"format": 1, ${secretValue()}`, /state.json is damaged/, ['state.json']],
  [
    'from a newer release',
    () => '{"format": 2}',
    /format 2, from a newer certferry/,
    ['state.json', 'state.json.format-2'],
  ],
])('keeps the files when the state file is %s, and notifies once to be safe', async (_, content, message, left) => {
  const stage = scene();
  const fields = tlsFields(issue());
  const source = stage.folder(fields);
  await stage.once('init', { source: source.reference });
  const generation = generationOf(stage.dir);
  fs.writeFileSync(join(stage.dir, '..state/state.json'), content());
  const app = await stage.app();
  for (const complaints of [1, 0]) {
    const sidecar = await stage.run({ source: source.reference, process: app.title });
    await sidecar.settled();
    await sidecar.stop();
    expect(sidecar.logged(message)).toHaveLength(complaints);
  }
  expect([stage.files(), generationOf(stage.dir), app.signals()]).toEqual([fields, generation, 1]);
  expect(fs.readdirSync(join(stage.dir, '..state'))).toEqual(left);
});

it('opens a volume of format 1 whole: no rewrite, the pending signal, and the retiring CA', async () => {
  const stage = scene();
  const fixture = JSON.parse(fs.readFileSync(join(ROOT, 'test/fixtures/volume-format-1.json'), 'utf8'));
  for (const [name, { link, mode, content }] of Object.entries(fixture.volume)) {
    const path = join(stage.dir, name);
    fs.mkdirSync(join(path, '..'), { recursive: true });
    if (link) fs.symlinkSync(link, path);
    else fs.writeFileSync(path, content, { mode: parseInt(mode, 8) });
  }
  const before = [stage.files(), generationOf(stage.dir)];
  const hook = await stage.server();
  const sidecar = await stage.run({
    source: stage.folder(fixture.source).reference,
    caOverlap: '3650d',
    reloadUrl: hook.url,
  });
  await sidecar.caughtUp();
  expect([stage.files(), generationOf(stage.dir)]).toEqual(before);
  expect(hook.calls).toHaveLength(1);
  expect((await sidecar.bundle()).certificates.map(({ retiringSince }) => retiringSince)).toEqual([
    fixture.retiringSince,
    undefined,
  ]);
  expect(sidecar.lines.filter(({ level }) => level === 'error')).toEqual([]);
});

needsNamespaces()('a small memory volume', () => {
  it.each(['full', 'read-only'])(
    'keeps the last good files while it is %s, across a restart too, and then recovers',
    async (fault) => {
      const stage = scene();
      const mounts = await privateMounts(stage);
      fs.mkdirSync(stage.path('volume'));
      await mounts.mount('-t', 'tmpfs', '-o', 'size=128k', 'tmpfs', stage.path('volume'));
      const [dir, filler] = [stage.dir, stage.path('volume/filler')].map(mounts.inside);
      const [first, second] = [tlsFields(issue()), tlsFields(issue())];
      const source = stage.folder(first);
      const app = await stage.app();
      const settings = { source: source.reference, process: app.title, wrapper: mounts.wrapper };
      let sidecar = await stage.run(settings);
      await sidecar.settled();

      if (fault === 'full') expect(() => fs.writeFileSync(filler, Buffer.alloc(200_000))).toThrow(/ENOSPC/);
      else await mounts.mount('-o', 'remount,bind,ro', stage.path('volume'));
      source.set(second);
      await expect.poll(() => sidecar.error()).toContain(`the volume is ${fault}`);
      await sidecar.stop();
      sidecar = await stage.run(settings);
      await expect.poll(() => sidecar.error()).toContain(`the volume is ${fault}`);
      expect([filesIn(dir), (await sidecar.get('/readyz')).code, app.signals()]).toEqual([first, 200, 1]);

      if (fault === 'full') fs.rmSync(filler);
      else await mounts.mount('-o', 'remount,bind,rw', stage.path('volume'));
      await expect.poll(app.signals).toBe(2);
      expect([filesIn(dir), await sidecar.error()]).toEqual([second, '']);
    },
  );
});

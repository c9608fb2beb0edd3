import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { uniqueName } from '../../support/kube.ts';
import { needsNamespaces } from '../../support/needs.ts';
import { scene } from '../../support/scene.ts';

/** A volume that `init` has filled, so that the sidecar starts with nothing to say. */
async function prepared() {
  const stage = scene();
  const source = stage.folder({ value: '0' });
  await stage.once('init', { source: source.reference });
  let count = 0;
  const change = async () => {
    source.set({ value: `${++count}` });
    await expect.poll(stage.files).toEqual({ value: `${count}` });
  };
  return { stage, source, change, run: (settings) => stage.run({ source: source.reference, ...settings }) };
}

it('waits until the application has a handler, and delivers even after a crash in between', async () => {
  const { stage, change, run } = await prepared();
  const app = await stage.app({ late: true });
  const sidecar = await run({ process: app.title });
  await change();
  await expect.poll(() => sidecar.error()).toMatch(/no handler for SIGHUP yet/);
  await sidecar.stop('SIGKILL');
  await run({ process: app.title });
  app.child.stdin.write('now\n');
  await expect.poll(app.signals).toBe(1);
  expect(app.running).toBe(true);
});

it('finds an application that has restarted, and does not signal it for files that it started on', async () => {
  const { stage, change, run } = await prepared();
  const old = await stage.app();
  const sidecar = await run({ process: old.title });
  await change();
  await expect.poll(old.signals).toBe(1);
  await old.stop('SIGKILL');
  await change();
  await expect.poll(() => sidecar.error()).toMatch(/no process is named/);
  const fresh = await stage.app({ title: old.title });
  await sidecar.caughtUp();
  expect(await fresh.allSignals()).toBe(0);
  await change();
  await expect.poll(fresh.signals).toBe(1);
});

it('signals the topmost process, not its wrapper or workers, by a name longer than the kernel keeps', async () => {
  const { stage, change, run } = await prepared();
  const name = uniqueName('a-rather-long-name-');
  const script = [
    '#!/bin/sh',
    'trap "echo $1" HUP',
    '[ $1 = master ] && { $0 worker & $0 worker & }',
    'echo up',
    'while [ -e $0 ]; do sleep 0.05; done',
  ];
  fs.writeFileSync(stage.path(name), script.join('\n'), { mode: 0o755 });
  const tree = stage.launch('sh', ['-c', `trap "echo wrapper" HUP; ./${name} master; exit`], { cwd: stage.path() });
  stage.after(() => fs.rmSync(stage.path(name), { force: true }));
  await expect.poll(() => tree.stdout).toBe('up\nup\nup\n');
  const sidecar = await run({ process: name });
  await change();
  await sidecar.settled();
  // Each shell runs its trap before it leaves its loop.
  fs.rmSync(stage.path(name));
  await tree.exited;
  expect(tree.stdout).toBe('up\nup\nup\nmaster\n');
});

it('refuses to choose between unrelated processes, and takes a PID file instead', async () => {
  const { stage, change, run } = await prepared();
  const pidFile = stage.path('app.pid');
  const first = await stage.app({ pidFile, signal: 'SIGUSR2' });
  const second = await stage.app({ title: first.title, signal: 'SIGUSR2' });
  const sidecar = await run({ process: first.title, signal: 'usr2' });
  await change();
  await expect.poll(() => sidecar.error()).toMatch(/several unrelated processes.*Use PID_FILE/);
  await sidecar.stop();
  await run({ pidFile, signal: 'usr2' });
  await expect.poll(first.signals).toBe(1);
  expect(second.signals()).toBe(0);
});

it('never signals itself', async () => {
  const { stage, change, run } = await prepared();
  const sidecar = await run({ pidFile: stage.path('app.pid'), signal: 'SIGTERM', splay: '0s' });
  fs.writeFileSync(stage.path('app.pid'), `${sidecar.pid}`);
  await change();
  await expect.poll(() => sidecar.error()).toMatch(/is not running/);
});

it('owes the first write only to an application that is already running', async () => {
  const stage = scene();
  const title = uniqueName('app');
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference, process: title });
  await expect.poll(sidecar.unmet).toEqual({ Notified: 'ProcessNotFound' });
  const app = await stage.app({ title });
  await sidecar.caughtUp();
  expect(await app.allSignals()).toBe(0);
});

it('merges a burst', async () => {
  const { stage, source, change, run } = await prepared();
  const app = await stage.app();
  const sidecar = await run({ process: app.title });
  await change();
  await expect.poll(app.signals).toBe(1);
  for (let value = 1; value <= 20; value++) await sleep(10).then(() => source.set({ value: `burst ${value}` }));
  await expect.poll(stage.files).toEqual({ value: 'burst 20' });
  await sidecar.caughtUp();
  expect([2, 3]).toContain(await app.allSignals());
});

it('gives bundles with one target one signal', async () => {
  const stage = scene();
  const source = stage.folder({ value: '0' });
  const config = stage.config({ a: {}, b: {}, c: { fileMode: '0600' } });
  await stage.once('init', { source: source.reference, config });
  const app = await stage.app();
  const sidecar = await stage.run({ source: source.reference, config, process: app.title });
  await sidecar.settled('c');
  source.set({ value: '1' });
  await expect.poll(app.signals).toBe(1);
  for (const name of ['a', 'b', 'c']) await sidecar.caughtUp(name);
  expect([await app.allSignals(), ...['a', 'b', 'c'].map((name) => stage.files(name).value)]).toEqual([
    1,
    '1',
    '1',
    '1',
  ]);
});

it('restarts with SIGTERM once, and spares an application that started after the swap', async () => {
  const { stage, change, run } = await prepared();
  const old = await stage.app();
  const sidecar = await run({ process: old.title, signal: 'SIGTERM', splay: '0s' });
  await change();
  expect(await old.exited).toBe('SIGTERM');

  await change();
  await expect.poll(() => sidecar.error()).toMatch(/no process is named/);
  await sidecar.stop('SIGKILL');
  const fresh = await stage.app({ title: old.title });
  await (await run({ process: old.title, signal: 'SIGTERM', splay: '0s' })).caughtUp();
  expect([await fresh.allSignals(), fresh.running]).toEqual([0, true]);
});

needsNamespaces()('in a process namespace of its own', () => {
  it('names shareProcessNamespace', async () => {
    const { change, run } = await prepared();
    const sidecar = await run({ process: uniqueName(), wrapper: ['unshare', '-rp', '--mount-proc', '--kill-child'] });
    await change();
    await expect.poll(() => sidecar.error()).toMatch(/Set shareProcessNamespace: true/);
  });
});

import fs from 'node:fs';
import { expect, it } from 'vitest';
import { freePort } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

const linesOf = (path) => (fs.existsSync(path) ? fs.readFileSync(path, 'utf8').split('\n').slice(0, -1) : []);

it('calls a URL with its method and credentials, and shows neither the credentials nor the reply', async () => {
  const stage = scene();
  const token = secretValue();
  const hook = await stage.server((_, response, count) => response.writeHead(count === 1 ? 503 : 204).end(token));
  const reloadUrl = `http://user:${token}@127.0.0.1:${hook.port}/-/reload?token=${token}`;
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference, reloadUrl, reloadMethod: 'put' });
  await sidecar.settled();
  const call = {
    method: 'PUT',
    url: `/-/reload?token=${token}`,
    headers: { authorization: `Basic ${btoa(`user:${token}`)}` },
  };
  expect(hook.calls).toMatchObject([call, call]);
  expect((await sidecar.bundle()).notifications).toEqual([{ notifier: 'http', succeeded: 1, failed: 1 }]);
});

it('stays pending while nothing listens, is ready meanwhile, and calls the hook once it does', async () => {
  const stage = scene();
  const [source, port] = [stage.folder({ a: '1' }), await freePort()];
  const sidecar = await stage.run({ source: source.reference, reloadUrl: `http://127.0.0.1:${port}` });
  await expect.poll(sidecar.unmet).toEqual({ Notified: 'ApplicationNotStarted' });
  expect((await sidecar.get('/readyz')).code).toBe(200);
  source.set({ a: '2' });
  await expect.poll(stage.files).toEqual({ a: '2' });
  await expect.poll(() => sidecar.error()).toMatch(/nothing listens there/);
  const hook = await stage.server(undefined, port);
  await sidecar.settled();
  expect(hook.calls).toMatchObject([{ method: 'POST' }]);
});

it('retries hooks that fail or hang, with back-off, and delays no other bundle', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' });
  const failing = await stage.server((_, response) => response.writeHead(500).end());
  const hanging = await stage.server((_, response, count) => count > 1 && response.end());
  const working = await stage.server();
  const pids = stage.path('pids');
  const config = stage.config({
    failing: { reloadUrl: failing.url },
    hanging: { reloadUrl: hanging.url },
    stuck: { reloadCommand: ['sh', '-c', `[ -e ${pids} ] || { sleep 100 & echo $! >${pids}; wait; }`] },
    working: { reloadUrl: working.url },
  });
  await stage.once('init', { source: source.reference, config });
  source.set({ a: '2' });
  const sidecar = await stage.run({ source: source.reference, config });
  await sidecar.settled('working');
  expect(await sidecar.bundle('hanging')).toMatchObject({ stage: 'written', error: null });

  await Promise.all([sidecar.settled('hanging'), sidecar.settled('stuck')]);
  expect(
    sidecar
      .logged(/no answer within 10s/)
      .map(({ bundle }) => bundle)
      .sort(),
  ).toEqual(['hanging', 'stuck']);
  const state = (pid) => linesOf(`/proc/${pid}/status`).find((line) => line.startsWith('State')) ?? 'gone';
  expect(state(linesOf(pids)[0])).toMatch(/gone|zombie/);
  await expect.poll(() => failing.calls.length).toBeGreaterThan(3);
  expect(failing.calls[3].at - failing.calls[2].at).toBeGreaterThan(1900);
  expect([working.calls.length, await sidecar.error('failing')]).toEqual([1, expect.stringMatching(/answered 500/)]);
});

it('runs a command with no shell, drops its output, and retries it until it succeeds', async () => {
  const stage = scene();
  const source = stage.folder({ a: secretValue() });
  await stage.once('init', { source: source.reference });
  const script = `#!/bin/sh\ncat ${stage.dir}/a; cat ${stage.dir}/a >&2; echo "$1" >>calls; [ $(wc -l <calls) = 2 ]`;
  fs.writeFileSync(stage.path('hook'), script, { mode: 0o755 });
  const sidecar = await stage.run({ source: source.reference, reloadCommand: ` ${stage.path('hook')}  $HOME;id ` });
  source.set({ a: secretValue() });
  await expect.poll(() => linesOf(stage.path('calls'))).toEqual(['$HOME;id', '$HOME;id']);
  await sidecar.settled();
  expect(sidecar.logged(/exit code 1/)).toHaveLength(1);
});

it('says when a command cannot start', async () => {
  const stage = scene();
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference, reloadCommand: '["/nowhere/reload"]' });
  await expect.poll(() => sidecar.error()).toMatch(/cannot start "\/nowhere\/reload" \(ENOENT\)/);
});

it('writes at once under SPLAY, and still owes the notification after a restart', async () => {
  const stage = scene();
  const [source, hook] = [stage.folder({ a: '1' }), await stage.server()];
  await stage.once('init', { source: source.reference });
  const settings = { source: source.reference, reloadUrl: hook.url };
  const sidecar = await stage.run({ ...settings, splay: '3000d' });
  source.set({ a: '2' });
  await expect.poll(stage.files).toEqual({ a: '2' });
  await sidecar.refresh();
  await expect.poll(sidecar.unmet).toEqual({ Notified: 'NotificationPending' });
  expect(hook.calls).toEqual([]);
  await sidecar.stop();
  await (await stage.run({ ...settings, splay: '200ms' })).settled();
  expect(hook.calls).toHaveLength(1);
});

// Trials with real processes. The scenarios are in test/sidecar/reconcile/transcripts, and those with nginx in test/pods.
import fs from 'node:fs';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { askHealth } from '../../../src/sidecar/verify/health-url.ts';
import { issue, tlsFields } from '../../support/certs.ts';
import { docBlock, settingsIn } from '../../support/docs.ts';
import { replaceFile } from '../../support/folders.ts';
import { servedSerial } from '../../support/handshake.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

it('takes back a password that fails the health check, keeps it out across kill -9, and lets it in by force', async () => {
  const stage = scene();
  const [good, bad, token] = [secretValue(), secretValue(), secretValue()];
  const source = stage.folder({ password: good });
  const health = await stage.server((request, response) => {
    response.statusCode = stage.files().password === good && request.headers['x-token'] === token ? 204 : 503;
    response.end();
  });
  const forceFile = stage.path('force');
  fs.writeFileSync(forceFile, '');
  const healthUrl = `${health.url}/ready?token=${encodeURIComponent(token)}`;
  const settings = { source: source.reference, trial: '1h', healthUrl, healthHeaders: `X-Token: ${token}`, forceFile };
  const first = await stage.run(settings);
  await first.settled();
  source.set({ password: bad });
  await first.behind({ Written: 'SetHeld', Proven: 'RolledBack' });
  expect(await first.bundle()).toMatchObject({
    rollbacks: 1,
    held: { until: null, forceable: true },
    error: expect.stringContaining(`${health.url}/ready is unhealthy: it answers 503`),
  });

  await first.stop('SIGKILL');
  const second = await stage.run(settings);
  await second.behind({ Written: 'SetHeld', Proven: 'RolledBack' });
  const { swaps, held } = await second.bundle();
  expect([swaps, stage.files().password]).toEqual([0, good]);
  expect(await stage.once('init', settings)).toMatchObject({ code: 0 });

  replaceFile(forceFile, `another,${held.set}`);
  await second.behind({ Proven: 'Unhealthy' });
  expect([stage.files().password, await second.warnings()]).toEqual([bad, ['HoldForced']]);
});

it('takes a set back at once when the application ends on it, and does not signal its successor', async () => {
  const stage = scene();
  const old = issue();
  const source = stage.folder(tlsFields(old));
  await stage.once('init', { source: source.reference });
  const app = await stage.app({ dir: stage.dir, exits: true });
  const sidecar = await stage.run({
    source: source.reference,
    process: app.title,
    verifyAddress: `:${app.port}`,
    trial: '1h',
  });
  await sidecar.settled();
  source.set(tlsFields(issue()));
  await app.exited;
  await expect.poll(() => sidecar.unmet()).toMatchObject({ Proven: 'Comparing' });
  // The next process starts on the proven files. A signal would end it too.
  const successor = await stage.app({ dir: stage.dir, title: app.title, port: app.port, exits: true });
  await sidecar.behind({ Written: 'SetHeld', Proven: 'RolledBack' });
  expect([successor.running, await servedSerial(app.port), await sidecar.error()]).toEqual([
    true,
    old.serial,
    expect.stringMatching(/ended when/),
  ]);
});

it('asks for health as the kubelet does', async () => {
  const stage = scene();
  const answers = {
    '/up': [399],
    '/down': [400],
    '/away': [302, 'http://elsewhere.invalid/'],
    '/moved': [302, '/down'],
    '/loop': [302, '/loop'],
  };
  const hosts = new Set();
  const server = createServer(issue(), ({ url, headers }, response) => {
    hosts.add(headers.host);
    response.writeHead(answers[url][0], { location: answers[url][1] ?? '' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close());
  const ask = (path) =>
    askHealth(`https://127.0.0.1:${server.address().port}${path}`, [['Host', 'web']], AbortSignal.timeout(30_000)).then(
      () => 'healthy',
      ({ message }) => message,
    );
  expect([await Promise.all(Object.keys(answers).map(ask)), [...hosts]]).toEqual([
    ['healthy', 'it answers 400', 'healthy', 'it answers 400', 'it redirects 10 times'],
    ['web'],
  ]);
});

/** A sidecar with no trial, and an application that it has settled on. */
async function servingScene(appOptions) {
  const stage = scene();
  const old = issue();
  const source = stage.folder(tlsFields(old));
  await stage.once('init', { source: source.reference });
  const app = await stage.app({ dir: stage.dir, ...appOptions });
  const sidecar = await stage.run({ source: source.reference, process: app.title, verifyAddress: `:${app.port}` });
  await sidecar.settled();
  return { app, sidecar, old, change: () => source.set(tlsFields(issue())) };
}

it('shows the leaf that is served when it is not the one in the file', async () => {
  const { sidecar, old, change } = await servingScene({ ignore: 1000 });
  change();
  await expect.poll(() => sidecar.error()).toMatch(/another certificate/);
  const { certificates, error } = await sidecar.bundle();
  const served = certificates.find(({ kind }) => kind === 'served');
  expect(served?.serial).toBe(old.serial);
  expect(error).toContain(`${old.serial}, valid until ${served.notAfter}`);
  expect((await sidecar.get('/metrics')).body).toMatch(
    new RegExp(`kind="served"} ${Date.parse(served.notAfter) / 1000}\n`),
  );
});

it('allows that something else ended the application after a reload', async () => {
  const { app, sidecar, change } = await servingScene();
  change();
  await expect.poll(() => app.signals()).toBe(1);
  await app.stop('SIGKILL');
  await expect.poll(() => sidecar.warnings()).toEqual(['ApplicationRestarted']);
  expect((await sidecar.bundle()).warnings[0].message).toMatch(/or something else ended it/);
});

it('gives a process a moment to take the signal', async () => {
  const { app, sidecar, change } = await servingScene();
  app.child.kill('SIGSTOP');
  change();
  await expect.poll(() => sidecar.logged(/^notified/)).toHaveLength(1);
  await sleep(200);
  app.child.kill('SIGCONT');
  await sidecar.settled();
  expect(sidecar.logged(/is stopped, or blocks/)).toEqual([]);
});

it('waits for an application that nothing tells, and never rejects a set for that', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  await stage.once('init', { source: source.reference });
  const app = await stage.app({ dir: stage.dir });
  const sidecar = await stage.run({ source: source.reference, verifyAddress: `:${app.port}`, trial: '1s' });
  await sidecar.settled();
  source.set(tlsFields(issue()));
  await sleep(4000);
  expect(await sidecar.bundle()).toMatchObject({ swaps: 1, settled: false });
  // This stands for the application's own timer.
  app.child.kill('SIGHUP');
  await sidecar.settled();
  expect((await sidecar.bundle()).swaps).toBe(1);
});

/** An application that reads its bundles' passwords some time after its hook is called, and is healthy unless one is bad. */
async function slowToReload(stage, folders, lag) {
  let isHealthy = true;
  const isBad = (folder) => fs.readFileSync(join(stage.dir, folder, 'password'), 'utf8') === 'bad';
  const { url } = await stage.server((request, response) => {
    if (request.url === '/reload') setTimeout(() => (isHealthy = !folders.some(isBad)), lag);
    response.writeHead(isHealthy || request.url === '/reload' ? 200 : 500).end();
  });
  return { reloadUrl: `${url}/reload`, healthUrl: `${url}/health` };
}

it('does not call a forced set proven for a check that came before the reload', async () => {
  const stage = scene();
  const source = stage.folder({ password: 'good' });
  const forceFile = stage.path('force');
  fs.writeFileSync(forceFile, '');
  const app = await slowToReload(stage, ['.'], 500);
  const sidecar = await stage.run({ source: source.reference, trial: '1h', forceFile, ...app });
  await sidecar.settled();
  source.set({ password: 'bad' });
  await sidecar.behind({ Written: 'SetHeld', Proven: 'RolledBack' });
  await expect.poll(async () => (await fetch(app.healthUrl)).status).toBe(200);
  replaceFile(forceFile, (await sidecar.bundle()).held.set);
  await sidecar.behind({ Proven: 'Unhealthy' });
  expect(await sidecar.warnings()).toEqual(['HoldForced']);
});

it("gives a bundle its trial although another bundle's bad set has the application failing", async () => {
  const stage = scene();
  const [a, b] = ['a', 'b'].map((name) => stage.folder({ password: 'good' }, `source-${name}`));
  const app = await slowToReload(stage, ['a', 'b'], 0);
  const config = stage.config({ a: { source: a.reference }, b: { source: b.reference } });
  const sidecar = await stage.run({ config, trial: '1h', ...app });
  for (const name of ['a', 'b']) await sidecar.settled(name);
  a.set({ password: 'bad' });
  await expect.poll(async () => (await fetch(app.healthUrl)).status).toBe(500);
  b.set({ password: 'bad' });
  for (const name of ['a', 'b']) await sidecar.behind({ Written: 'SetHeld', Proven: 'RolledBack' }, name);
  await expect.poll(async () => (await fetch(app.healthUrl)).status).toBe(200);
});

it('runs the example for an application of your own', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  await stage.once('init', { source: source.reference });
  const app = await stage.app({ dir: stage.dir, signal: 'SIGUSR2' });
  const example = settingsIn(parse(docBlock('tasks/add-your-own-application.md', 'Add your own application')));
  const settings = { ...example, source: source.reference, process: app.title, verifyAddress: `:${app.port}` };
  const sidecar = await stage.run(settings);
  await sidecar.settled();
  expect(await stage.once('check', settings)).toMatchObject({ code: 0 });
  const next = issue();
  source.set(tlsFields(next));
  await sidecar.behind({ Proven: 'OnTrial' });
  await sidecar.settled();
  expect(await servedSerial(app.port)).toBe(next.serial);
});

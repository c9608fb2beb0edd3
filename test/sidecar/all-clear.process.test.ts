// A bundle is settled only while the application really has its files, and could be given the next ones.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, tlsFields } from '../support/certs.ts';
import { uniqueName } from '../support/kube.ts';
import { describeIf, needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { freePort } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const resyncInterval = '1s';

async function prepared(fields = { a: '1' }) {
  const stage = scene();
  const source = stage.folder(fields);
  await stage.once('init', { source: source.reference });
  return { stage, source, run: (settings) => stage.run({ source: source.reference, ...settings }) };
}

it.each(['the sidecar', 'init'])(
  'names a misspelt PROCESS when %s wrote only the first files, and is ready',
  async (writer) => {
    const stage = scene();
    const [source, app] = [stage.folder({ a: '1' }).reference, await stage.app()];
    if (writer === 'init') await stage.once('init', { source });
    const sidecar = await stage.run({ source, process: `${app.title}x` });
    await sidecar.behind({ Notified: 'ProcessNotFound' });
    expect([(await sidecar.bundle()).taken, (await sidecar.get('/readyz')).code]).toEqual([false, 200]);
  },
);

describeIf(process.getuid() === 0, 'only root can run a process as another user')('another user', () => {
  it('may not signal the application, and says so before any change', async () => {
    const stage = scene();
    fs.chmodSync(stage.path(), 0o777);
    const app = await stage.app();
    const wrapper = ['setpriv', '--reuid=65532', '--regid=65532', '--clear-groups'];
    const settings = { source: stage.folder({ a: '1' }).reference, process: app.title, wrapper };
    await stage.once('init', settings);
    const sidecar = await stage.run(settings);
    await sidecar.behind({ Notified: 'SignalForbidden' });
    expect(await sidecar.error()).toMatch(/user 65532 may not signal.*runAsUser/);
  });
});

it('notices within a resync that the application is gone, and that it is back', async () => {
  const { stage, run } = await prepared();
  const app = await stage.app();
  const sidecar = await run({ process: app.title, resyncInterval });
  await sidecar.settled();
  await app.stop('SIGKILL');
  await sidecar.behind({ Notified: 'ProcessGone' });
  const restarted = await stage.app({ title: app.title });
  await sidecar.settled();
  expect(await restarted.allSignals()).toBe(0);
});

it('looks at the application on a refresh, and is never settled in between', async () => {
  const { stage, run } = await prepared();
  const app = await stage.app();
  const sidecar = await run({ process: app.title });
  await sidecar.caughtUp();
  await app.stop('SIGKILL');
  // This second request waits for its turn.
  await sidecar.get('/refresh', { method: 'POST' });
  const verdicts = new Set();
  const reason = async () => (verdicts.add((await sidecar.bundle()).settled), (await sidecar.unmet()).Notified);
  await expect.poll(reason).toBe('ProcessGone');
  expect([...verdicts]).toEqual([false]);
});

it('tells a notifier that a config edit adds, and no other again', async () => {
  const stage = scene();
  const [source, hook, app] = [stage.folder({ a: '1' }), await stage.server(), await stage.app()];
  const config = stage.config({ web: {} });
  await stage.once('init', { source: source.reference, config });
  const sidecar = await stage.run({ source: source.reference, config });
  source.set({ a: '2' });
  await expect.poll(() => stage.files('web')).toEqual({ a: '2' });
  stage.config({ web: { process: app.title } });
  await expect.poll(app.signals).toBe(1);
  await sidecar.settled('web');
  stage.config({ web: { process: app.title, reloadUrl: hook.url } });
  await expect.poll(() => hook.calls).toHaveLength(1);
  await sidecar.caughtUp('web');
  expect(await app.allSignals()).toBe(1);
});

it('keeps the first files pending while RELOAD_COMMAND fails, and retries', async () => {
  const stage = scene();
  const sidecar = await stage.run({
    source: stage.folder({ a: '1' }).reference,
    reloadCommand: `test -e ${stage.path('up')}`,
  });
  await sidecar.behind({ Notified: 'ApplicationNotStarted' });
  fs.writeFileSync(stage.path('up'), '');
  await sidecar.settled();
  expect((await sidecar.bundle()).notifications).toEqual([{ notifier: 'command', succeeded: 1, failed: 0 }]);
});

it.each([
  ['RELOAD_URL', async () => ({ reloadUrl: `http://127.0.0.1:${await freePort()}` }), 'ApplicationNotStarted'],
  ['RELOAD_COMMAND', () => ({ reloadCommand: '/nowhere/reload' }), 'NotificationFailed'],
])('says that %s cannot work though nothing is pending', async (_, settings, reason) => {
  const { run } = await prepared();
  const sidecar = await run(await settings());
  await sidecar.behind({ Notified: reason });
  expect((await sidecar.bundle()).stage).toBe('written');
});

it('is not taken while SIGTERM is ignored, also after a restart, until the process is replaced', async () => {
  const { stage, source, run } = await prepared();
  const app = await stage.app({ signal: 'SIGTERM' });
  const settings = { process: app.title, signal: 'SIGTERM', splay: '0s' };
  const first = await run(settings);
  source.set({ a: '2' });
  await expect.poll(app.signals).toBe(1);
  await first.behind({ Notified: 'RestartPending' });
  await first.stop();
  const second = await run(settings);
  await second.behind({ Notified: 'RestartPending' });
  expect(await app.allSignals()).toBe(1);
  await app.stop('SIGKILL');
  await stage.app({ title: app.title });
  await second.settled();
});

it('is not taken while the application is stopped, with the signal still waiting for it', async () => {
  const { stage, source, run } = await prepared();
  const app = await stage.app();
  const sidecar = await run({ process: app.title });
  app.child.kill('SIGSTOP');
  source.set({ a: '2' });
  await expect.poll(stage.files).toEqual({ a: '2' });
  await sidecar.behind({ Notified: 'SignalNotHandled' });
  app.child.kill('SIGCONT');
  await sidecar.settled();
  expect(await app.allSignals()).toBe(1);
});

it('reports a reload signal that ended the application as a restart, and does not repeat it', async () => {
  const { stage, source, run } = await prepared(tlsFields(issue()));
  const app = await stage.app({ exits: true });
  // The other server never reloads, so verification goes on asking for reloads.
  const [stale, hook] = [await stage.app({ dir: stage.dir }), await stage.server()];
  const sidecar = await run({ process: app.title, reloadUrl: hook.url, verifyAddress: `:${stale.port}` });
  source.set(tlsFields(issue()));
  await app.exited;
  await expect.poll(sidecar.warnings).toEqual(['ApplicationRestarted']);
  const restarted = await stage.app({ title: app.title });
  await expect.poll(() => hook.calls.length).toBeGreaterThan(1);
  expect(await restarted.allSignals()).toBe(0);
});

it('is behind once the leaf in the volume has expired, unless ALLOW_EXPIRED', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  const config = stage.config({ strict: {}, lenient: { allowExpired: true } });
  const sidecar = await stage.run({ source: source.reference, config });
  source.set(tlsFields(issue({ to: Date.now() + 6000 })));
  await sidecar.behind({ Accepted: 'LeafExpired', Written: 'ServedLeafExpired' }, 'strict');
  expect((await sidecar.bundle('strict')).taken).toBe(false);
  await expect.poll(() => sidecar.warnings('lenient')).toContain('ServedLeafExpired');
  await sidecar.settled('lenient');
});

it('is behind while an edit of the config is refused, and says why', async () => {
  const stage = scene();
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference, config: stage.config({ web: {} }) });
  await sidecar.settled('web');
  for (const [wrong, cause] of [
    [{ web: { proces: 'nginx' } }, /proces/],
    ['bundles:\n', /bundles: \{\}/],
  ]) {
    stage.config(wrong);
    await expect.poll(() => sidecar.error('web')).toMatch(cause);
    await sidecar.behind({ Read: 'ConfigRefused' }, 'web');
    expect([(await sidecar.status()).problems, stage.files('web')]).toMatchObject([
      [{ reason: 'ConfigRefused' }],
      { a: '1' },
    ]);
  }
  stage.config({ web: {} });
  await sidecar.settled('web');
});

describeIf(!spawnSync('python3', ['--version']).error, 'python3 is missing')(
  'an application with no handler in /proc',
  () => {
    async function python(stage, body) {
      const pidFile = stage.path('app.pid');
      const script = `import os, signal, sys, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])\nopen(sys.argv[1], 'w').write(str(os.getpid()))\n${body}`;
      return { pidFile, app: stage.launch('python3', ['-uc', script, pidFile], {}, 'SIGKILL') };
    }

    it('is signalled while it waits in sigwait', async () => {
      const { stage, source, run } = await prepared();
      const { pidFile, app } = await python(stage, "while signal.sigwait([signal.SIGHUP]): print('reload')");
      const sidecar = await run({ pidFile });
      source.set({ a: '2' });
      await expect.poll(() => app.stdout).toBe('reload\n');
      await sidecar.settled();
    });

    it('is otherwise signalled only with SIGNAL_UNCHECKED, which the reason suggests', async () => {
      const { stage, source, run } = await prepared();
      const polls =
        "while True:\n  time.sleep(0.1)\n  if signal.sigpending(): signal.sigwait([signal.SIGHUP]); print('reload')";
      const { pidFile, app } = await python(stage, polls);
      const careful = await run({ pidFile });
      source.set({ a: '2' });
      await expect.poll(stage.files).toEqual({ a: '2' });
      await expect.poll(() => careful.error()).toMatch(/SIGNAL_UNCHECKED=true/);
      await careful.stop();
      expect(app.stdout).toBe('');
      await (await run({ pidFile, signalUnchecked: true })).settled();
      await expect.poll(() => app.stdout).toBe('reload\n');
    });
  },
);

needs('kube-apiserver')('a Secret that can no longer be read', () => {
  it('keeps its files and is not settled, once it is deleted and once the right is revoked', async () => {
    const { stage, namespace } = await kubeScene();
    const fields = { a: uniqueName() };
    await namespace.putSecret('web-tls', fields);
    const sidecar = await stage.run({ source: 'secret://web-tls', resyncInterval });
    await sidecar.settled();
    await namespace.deleteSecret('web-tls');
    await sidecar.behind({ Accepted: 'SourceMissing' });
    await namespace.putSecret('web-tls', fields);
    await sidecar.settled();
    await namespace.call('DELETE', `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace.name}/rolebindings`);
    await sidecar.behind({ Read: 'SourceForbidden' });
    expect([stage.files(), (await sidecar.get('/readyz')).code]).toEqual([fields, 200]);
  });
});

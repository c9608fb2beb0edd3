// What is left for `kubectl describe pod` and the log when the process cannot go on.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { privateMounts } from '../support/mounts.ts';
import { needsNamespaces } from '../support/needs.ts';
import { scene } from '../support/scene.ts';
import { MARK, secretValue } from '../support/secrets.ts';

/** A container with the file that the kubelet mounts. */
async function container() {
  const stage = scene();
  const { wrapper, mount, inside } = await privateMounts(stage);
  await mount('-t', 'tmpfs', 'tmpfs', '/dev');
  const log = inside('/dev/termination-log');
  const source = stage.folder({ a: 'b' }).reference;
  async function end(command, settings) {
    fs.writeFileSync(log, '');
    const result = await stage.once(command, { source, wrapper, ...settings });
    return { ...result, message: fs.readFileSync(log, 'utf8') };
  }
  return { stage, end };
}

/** Node flags that run `code` once the program has started. */
function later(code) {
  const hook = `process.on('newListener', (name) => name === 'SIGTERM' && setImmediate(function faulty() { ${code} }))`;
  return ['--import', `data:text/javascript,${encodeURIComponent(hook)}`];
}

needsNamespaces()('the termination message', () => {
  it.each(['run', 'init'])('names a wrong variable, flag or config file of %s', async (command) => {
    const { stage, end } = await container();
    const config = { source: '', config: stage.config('bundles: { web: { sorce: x } }') };
    for (const [settings, named] of [
      [{ env: { CERTFERRY_PROCES: 'nginx' } }, 'did you mean CERTFERRY_PROCESS'],
      [{ args: ['--proces', 'nginx'] }, "unknown option '--proces'"],
      [{ args: ['nginx'] }, 'neither a command nor a flag'],
      [config, 'sorce'],
    ])
      expect(await end(command, settings)).toMatchObject({ code: 2, message: expect.stringContaining(named) });
  });

  it('names a wrong flag with no command, and a port that is taken', async () => {
    const { stage, end } = await container();
    expect((await end(undefined, { args: ['--proces=nginx'] })).message).toContain('unknown option');
    const listen = `127.0.0.1:${(await stage.server()).port}`;
    expect(await end('run', { listen })).toMatchObject({ code: 1, message: expect.stringContaining('port is taken') });
  });

  it('is left alone by help, by success, and by a command under kubectl exec', async () => {
    const { end } = await container();
    expect(await end('run', { args: ['--help'] })).toMatchObject({ code: 0, message: '' });
    expect(await end('init')).toMatchObject({ code: 0, message: '' });
    expect(await end('status', { args: ['--jsno'] })).toMatchObject({ code: 2, message: '' });
  });

  it.each([
    ['thrown', (error) => `throw ${error}`],
    ['rejected', (error) => `Promise.reject(${error})`],
  ])('and the log hold the frames of a bug that is %s, and none of its message', async (_, raise) => {
    const { end } = await container();
    const env = { TEXT: `${secretValue()}\n    at ${secretValue()}` };
    const { code, stderr, message } = await end('run', {
      nodeFlags: later(raise('new TypeError(process.env.TEXT)')),
      env,
    });
    expect([code, stderr]).toEqual([1, `certferry: ${message}\n`]);
    expect(message).toMatch(/TypeError \(InternalError\).*\n {4}at .*faulty/);
    expect(message).not.toContain(MARK);
  });
});

it("goes on when its log's reader has gone", async () => {
  const stage = scene();
  const source = stage.folder({ a: '0' });
  const sidecar = await stage.run({ source: source.reference });
  sidecar.child.stdout.destroy();
  for (const a of ['1', '2']) {
    source.set({ a });
    await expect.poll(stage.files).toEqual({ a });
  }
  expect([await sidecar.stop(), sidecar.stderr]).toEqual([0, '']);
});

import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { issue, tlsFields } from '../support/certs.ts';
import { freePort } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

it('probes the sidecar, and says why it is not ready', async () => {
  const [stage, port] = [scene(), await freePort()];
  const probe = (...args) => stage.once('probe', { args });
  const source = stage.folder({ 'tls.crt': issue().cert, 'tls.key': issue().key });
  const [silent, wrong] = await Promise.all([probe(`${port}/healthz`), probe('/readyz')]);
  expect(silent).toMatchObject({ code: 1, stdout: expect.stringContaining(`does not answer on port ${port}`) });
  expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining('PORT/readyz') });

  stage.spawn('run', {
    args: ['--source', source.path, '--dir', stage.path('volume/certs'), '--listen', `127.0.0.1:${port}`],
  });
  await expect.poll(() => probe(`${port}/healthz`)).toMatchObject({ code: 0, stdout: '' });
  expect(await probe(`${port}/readyz`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^default: .*\(KeyMismatch\)\n$/),
  });
  source.set(tlsFields(issue()));
  await expect.poll(() => probe(`${port}/readyz`)).toMatchObject({ code: 0 });
});

it('asks less often the longer it waits', async () => {
  let requests = 0;
  const server = createServer((_, response) => response.writeHead(503).end(`request ${++requests}`));
  onTestFinished(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { code, stdout } = await scene().once('probe', { args: [`${server.address().port}/healthz`] });
  expect([code, stdout]).toEqual([1, `request ${requests}\n`]);
  expect(requests).toBeLessThan(30);
});

import { once } from 'node:events';
import { connect } from 'node:net';
import { rootCertificates } from 'node:tls';
import { expect, it } from 'vitest';
import { LIMITS } from '../../../src/lib/limits.ts';
import { scene } from '../../support/scene.ts';

it('serves a status of over 4 MiB whole, in pages and to `status`, while forty clients never read theirs', async () => {
  const stage = scene();
  const names = Array.from({ length: 80 }, (_, index) => `team-${79 - index}`);
  const source = stage.folder({ 'ca.crt': rootCertificates.join('\n') });
  const sidecar = await stage.run({
    source: source.reference,
    config: stage.config(Object.fromEntries(names.map((name) => [name, {}]))),
  });
  await expect.poll(async () => (await sidecar.get('/readyz')).code, { timeout: 100_000 }).toBe(200);

  const idlers = await Promise.all(
    Array.from({ length: 40 }, async () => {
      const socket = connect(sidecar.port, '127.0.0.1')
        .pause()
        .on('error', () => {});
      stage.after(() => socket.destroy());
      await once(socket, 'connect');
      return socket;
    }),
  );
  for (const socket of idlers) socket.write('GET /status HTTP/1.1\r\nhost: pod\r\n\r\n');
  expect((await sidecar.get('/healthz')).code).toBe(200);

  // Plain requests, since searching these replies for leaks would take longer than the test.
  const get = async (route) => (await fetch(`http://127.0.0.1:${sidecar.port}${route}`)).text();
  const pages = [await get('/status?continue=')];
  for (let next; (next = JSON.parse(pages.at(-1)).continue);) pages.push(await get(`/status?continue=${next}`));
  expect(Math.max(...pages.map(({ length }) => length))).toBeLessThan(LIMITS.replyBytes.most / 2);
  expect(pages.flatMap((page) => JSON.parse(page).bundles.map(({ name }) => name))).toEqual(names.toSorted());

  const whole = await get('/status');
  expect(whole.length).toBeGreaterThan(LIMITS.replyBytes.most);
  expect(JSON.parse(whole).bundles.map(({ name }) => name)).toEqual(names);
  const { code, stdout } = await stage.once('status');
  expect([code, stdout.match(/ Written +True /g).length]).toEqual([0, 80]);
});

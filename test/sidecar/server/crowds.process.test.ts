// Many clients, or large requests. Each certferry here has a heap of 128 MiB.
import { once } from 'node:events';
import { Agent } from 'node:https';
import { connect } from 'node:net';
import { expect, it } from 'vitest';
import { LIMITS } from '../../../src/lib/limits.ts';
import { lockAddress } from '../../../src/sidecar/volume/lock.ts';
import { plainPod } from '../../support/injector.ts';
import { scene } from '../../support/scene.ts';
import { reviewOf, startWebhook } from '../../support/webhook-scene.ts';

const { most } = LIMITS.connections;

/** Opens connections one after another, and leaves each unfinished. Gives a function that lists those still open. */
async function crowd(stage, address, count, opening = 'GET /status HTTP/1.1\r\nhost: po') {
  const sockets = [];
  stage.after(() => sockets.forEach((socket) => socket.destroy()));
  while (sockets.length < count) {
    const socket = connect({ host: '127.0.0.1', ...address }).on('error', () => {});
    try {
      await once(socket.resume(), 'connect');
    } catch (error) {
      // A Unix socket whose backlog is full says so, where TCP would wait.
      if (error.code === 'EAGAIN') continue;
      throw error;
    }
    sockets.push(socket);
    socket.write(opening);
  }
  return () => sockets.flatMap((socket, index) => (socket.closed ? [] : index));
}

it('closes the oldest of too many unfinished requests, and answers the probes', async () => {
  const stage = scene();
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference });
  const open = await crowd(stage, { port: sidecar.port }, most + 100);
  await expect.poll(() => open()[0]).toBe(100);
  expect((await sidecar.get('/healthz')).code).toBe(200);
});

it("counts the connections to the lock's socket against the same limit", async () => {
  const stage = scene();
  const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference });
  const open = await crowd(stage, { path: lockAddress(stage.dir) }, most + 100);
  await expect.poll(() => open()[0]).toBe(100);
  expect((await sidecar.get('/healthz')).code).toBe(200);
});

it("keeps the API server's connection to the webhook through a crowd, and takes new ones", async () => {
  const stage = scene();
  const webhook = await startWebhook(stage);
  const agent = new Agent({ keepAlive: true });
  stage.after(() => agent.destroy());
  const review = reviewOf(plainPod({}));
  await webhook.post('/mutate', review, { agent });

  const open = await crowd(stage, { port: webhook.port }, 2 * most + 10, '');
  expect((await webhook.post('/mutate', review)).code).toBe(200);
  await expect.poll(() => open().length).toBeLessThan(most);
  const { sending, reply } = webhook.open('/mutate', { agent });
  sending.end(JSON.stringify(review));
  expect([(await reply).code, sending.reusedSocket]).toEqual([200, true]);
});

it('refuses reviews with too many values, bundles or annotations, and admits those at the limits', async () => {
  const webhook = await startWebhook(scene());
  const withValues = (count, value = {}) => reviewOf({ ...plainPod(), status: { more: Array(count).fill(value) } });
  const replies = await Promise.all([1, 2, 3, 4].map(() => webhook.post('/mutate', withValues(1_000_000))));
  for (const reply of replies) expect(reply).toMatchObject({ code: 413, body: expect.stringContaining('JSON values') });
  expect((await webhook.post('/mutate', withValues(LIMITS.reviewValues.most - 100, 'key'))).code).toBe(200);
  // Punctuation inside a string is no value, whatever escapes come before it.
  const prose = plainPod({ note: '\\"{,['.repeat(LIMITS.reviewValues.most) });
  expect((await webhook.post('/mutate', reviewOf(prose))).code).toBe(200);

  const withBundles = (count, more) => {
    const bundles = Array.from({ length: count }, (_, index) => `b${index}: { source: 'aws-sm://a' }\n`).join('');
    return webhook.review('/mutate', plainPod({ 'certferry/bundles': bundles, ...more }));
  };
  expect((await withBundles(LIMITS.annotationBundles.most)).patch).toBeDefined();
  expect((await withBundles(LIMITS.annotationBundles.most + 1)).status.message).toMatch(
    /200 bundles.*certferry\/config/,
  );
  const long = { 'certferry/reload-command': 'a'.repeat(LIMITS.annotationBytes.most) };
  expect((await withBundles(1, long)).status.message).toMatch(/65536 bytes.*certferry\/config/);
});

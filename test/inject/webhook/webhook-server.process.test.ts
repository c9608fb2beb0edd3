import { once } from 'node:events';
import { Agent } from 'node:https';
import { describe, expect, it } from 'vitest';
import { LIMITS } from '../../../src/lib/limits.ts';
import { issue, newKey, tlsFields } from '../../support/certs.ts';
import { servedSerial } from '../../support/handshake.ts';
import { IMAGE, plainPod } from '../../support/injector.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { reviewOf, startWebhook } from '../../support/webhook-scene.ts';

const plain = reviewOf(plainPod({}));

describe('a request that is no review', () => {
  it('is refused with its cause, and harms no later one', async () => {
    const webhook = await startWebhook(scene());
    const without = (field) => ({ ...plain, request: { ...plain.request, [field]: undefined } });
    for (const [body, cause] of [
      ['', 'not JSON'],
      [`{"password": ${secretValue()}`, 'not JSON'],
      ['null', 'not an AdmissionReview'],
      [{ ...plain, apiVersion: 'admission.k8s.io/v1beta1' }, 'admission.k8s.io/v1\n'],
      [{ ...plain, request: [] }, 'request.uid'],
      ...['uid', 'kind', 'operation', 'object'].map((field) => [without(field), `request.${field}`]),
    ])
      expect(await webhook.post('/mutate', body)).toMatchObject({ code: 400, body: expect.stringContaining(cause) });
    expect((await webhook.post('/mutate', plain, { headers: { 'content-type': 'text/yaml' } })).code).toBe(415);
    expect((await webhook.post('/mutate', '', { method: 'GET' })).code).toBe(405);
    expect((await webhook.post('/', plain)).code).toBe(404);
    expect(JSON.parse((await webhook.post('/mutate?timeout=10s', plain)).body)).toEqual({
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: { uid: 'u-1', allowed: true },
    });
    expect((await webhook.health('/metrics')).body).toContain('{route="mutate",result="malformed"} 10\n');
  });

  it('is refused by its size: before the body if that is declared, and at the limit if not', async () => {
    const webhook = await startWebhook(scene());
    const { most } = LIMITS.reviewBytes;
    const declared = webhook.open('/mutate', { headers: { 'content-length': most + 1 } });
    declared.sending.flushHeaders();
    expect(await declared.reply).toMatchObject({ code: 413, body: expect.stringContaining(`${most} bytes`) });
    const endless = webhook.open('/validate');
    endless.sending.write(' '.repeat(most + 1));
    expect((await endless.reply).code).toBe(413);
    expect((await webhook.post('/mutate', JSON.stringify(plain).padEnd(most))).code).toBe(200);
  });

  it('cannot keep ordinary reviews out by being large and slow', async () => {
    const webhook = await startWebhook(scene());
    const large = JSON.stringify(plain).padEnd(300_000);
    const slow = Array.from({ length: 5 }, () =>
      webhook.open('/mutate', { headers: { 'content-length': large.length } }),
    );
    for (const { sending } of slow) sending.flushHeaders();
    expect((await Promise.race(slow.map(({ reply }) => reply))).code).toBe(429);
    expect((await webhook.post('/mutate', plain)).code).toBe(200);
    for (const { sending } of slow) sending.destroy();
    await Promise.allSettled(slow.map(({ reply }) => reply));
    await expect.poll(async () => (await webhook.post('/mutate', large)).code).toBe(200);
  });

  it('gets a refusal and never a patch, if it holds a pod that no API server would send', async () => {
    const webhook = await startWebhook(scene());
    const deep = JSON.stringify(reviewOf(plainPod(undefined, { deep: 0 }))).replace(
      '"deep":0',
      `"deep":${'['.repeat(90_000)}${']'.repeat(90_000)}`,
    );
    for (const body of [
      reviewOf({ ...plainPod(), spec: null }),
      reviewOf(plainPod(undefined, { containers: 7 })),
      deep,
    ])
      expect(JSON.parse((await webhook.post('/mutate', body)).body).response).toEqual({
        uid: 'u-1',
        allowed: false,
        status: { code: expect.any(Number), message: expect.any(String) },
      });
    expect((await webhook.health('/healthz')).code).toBe(200);
  });
});

it('serves a new certificate from the next handshake, and keeps the last good one', async () => {
  const { port, ca, certs, logged, health } = await startWebhook(scene());
  const next = issue({ issuer: ca, type: 'rsa', to: Date.UTC(2049, 0) });
  certs.set(tlsFields(next));
  expect(await servedSerial(port)).toBe(next.serial);
  expect((await health('/metrics')).body).toContain(`expiration_timestamp_seconds ${Date.UTC(2049, 0) / 1000}\n`);
  const last = issue({ issuer: ca });
  for (const key of [newKey('ec'), newKey('rsa'), '']) {
    certs.set(tlsFields({ ...last, key }));
    expect(await servedSerial(port)).toBe(next.serial);
  }
  await expect.poll(() => logged(/last good certificate stays: the key does not belong/)).toHaveLength(1);
  certs.set(tlsFields(last));
  expect(await servedSerial(port)).toBe(last.serial);
});

it('ends a busy connection itself only with an answer that says so', async () => {
  const webhook = await startWebhook(scene());
  const agent = new Agent({ keepAlive: true });
  const replies = [];
  while (replies.length < 101) replies.push(await webhook.post('/mutate', plain, { agent }));
  expect(replies.filter(({ code }) => code !== 200)).toEqual([]);
  expect(replies.flatMap(({ headers }, index) => (headers.connection === 'close' ? [index] : []))).toEqual([99]);
  // The API server gives up an idle connection after 90 seconds.
  expect(Number(/timeout=(\d+)/.exec(replies[0].headers['keep-alive'])[1])).toBeGreaterThan(90);
  agent.destroy();
});

describe('after SIGTERM', () => {
  it('is not ready, and still answers, closing each connection', async () => {
    const webhook = await startWebhook(scene(), ['--shutdown-delay', '1h']);
    const agent = new Agent({ keepAlive: true });
    expect((await webhook.post('/mutate', plain, { agent })).headers.connection).toBe('keep-alive');
    expect((await webhook.health('/readyz')).code).toBe(200);
    webhook.program.child.kill('SIGTERM');
    await expect.poll(async () => (await webhook.health('/readyz')).code).toBe(503);
    for (let round = 0; round < 2; round++)
      expect(await webhook.post('/mutate', plain, { agent })).toMatchObject({
        code: 200,
        headers: { connection: 'close' },
      });
    expect((await webhook.health('/healthz')).code).toBe(200);
  });

  it('finishes the review that it has begun, and then exits 0', async () => {
    const webhook = await startWebhook(scene(), ['--shutdown-delay', '0s']);
    const { sending, reply } = webhook.open('/mutate', { headers: { expect: '100-continue' } });
    await once(sending, 'continue');
    webhook.program.child.kill('SIGTERM');
    await expect.poll(() => servedSerial(webhook.port).catch(({ code }) => code)).toBe('ECONNREFUSED');
    sending.end(JSON.stringify(plain));
    expect((await reply).code).toBe(200);
    expect(await webhook.program.exited).toBe(0);
  });
});

it('names a wrong flag, and a certificate or port that it cannot use', async () => {
  const stage = scene();
  const { port, certs } = await startWebhook(stage);
  const good = ['--image', IMAGE, '--cert-dir', certs.path, '--health-listen', '127.0.0.1:0'];
  for (const [args, code, message] of [
    [[], 2, /--image/],
    [[...good, '--image', ' '], 2, /--image: it is empty/],
    [[...good, '--image-pull-policy', 'sometimes'], 2, /--image-pull-policy: .*IfNotPresent/],
    [[...good, '--resources', 'cpu: 1'], 2, /--resources: write requests and limits/],
    [[...good, '--resources', '{"limit":{}}'], 2, /--resources: write requests and limits/],
    [[...good, '--resources', '{"limits":{"memory":"128MB"}}'], 2, /--resources: limits.memory is not a quantity/],
    [[...good, '--resources', '{"requests":{"cpu":2},"limits":{"cpu":1}}'], 2, /request for cpu is above its limit/],
    [[...good, '--shutdown-delay', '10'], 2, /--shutdown-delay: .*not a duration/],
    [[...good, '--cert-dir', stage.path('none')], 1, /tls.crt and tls.key in .*none \(--cert-dir\): ENOENT/],
    [[...good, '--listen', `127.0.0.1:${port}`], 1, /cannot listen on .*: the port is taken.*--listen/],
  ])
    expect(await stage.once('webhook', { args })).toMatchObject({ code, stderr: expect.stringMatching(message) });
});

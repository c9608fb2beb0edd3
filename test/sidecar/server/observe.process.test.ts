import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { docBlock } from '../../support/docs.ts';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

const keysOf = (value) =>
  Array.isArray(value)
    ? keysOf(value[0])
    : value && typeof value === 'object'
      ? Object.entries(value).flatMap(([key, inner]) => [key, ...keysOf(inner).map((path) => `${key}.${path}`)])
      : [];

it('gives a status with the documented fields, and metrics that follow events', async () => {
  const stage = scene();
  const ca = newCa('root', { to: 4_000_000_000_000 });
  const leaf = issue({ issuer: ca, to: 3_000_000_000_000 });
  const source = stage.folder({ ...tlsFields(leaf, ca), token: secretValue() }, 'odd"name');
  const sidecar = await stage.run({ source: source.reference, reloadUrl: (await stage.server()).url });
  await sidecar.settled();
  const status = await sidecar.status();
  expect(keysOf(status)).toEqual(keysOf(JSON.parse(docBlock('reference/monitoring.md', 'Status', 'json'))));
  expect(status.bundles[0].certificates).toMatchObject([
    {
      kind: 'leaf',
      subject: 'CN=web',
      issuer: 'CN=root',
      serial: leaf.serial,
      names: expect.arrayContaining(['DNS:localhost']),
    },
    { kind: 'ca', fingerprint: ca.fingerprint },
  ]);

  const metrics = async () => (await sidecar.get('/metrics')).body.split('\n');
  expect(await metrics()).toEqual(
    expect.arrayContaining([
      'certferry_certificate_expiration_timestamp_seconds{bundle="default",kind="leaf"} 3000000000',
      'certferry_certificate_expiration_timestamp_seconds{bundle="default",kind="ca"} 4000000000',
      `certferry_source_errors_total{bundle="default",source=${JSON.stringify(source.reference)}} 0`,
      'certferry_swaps_total{bundle="default"} 1',
      'certferry_refusals_total{bundle="default"} 0',
      'certferry_notifications_total{bundle="default",notifier="http",result="success"} 1',
      'certferry_bundle_settled{bundle="default"} 1',
      'certferry_bundle_condition{bundle="default",type="Notified",status="True",reason="ApplicationNotified"} 1',
      'certferry_change_delay_seconds_count{bundle="default"} 0',
    ]),
  );
  source.set({ ...tlsFields(leaf), 'tls.key': issue().key });
  await expect
    .poll(metrics)
    .toEqual(
      expect.arrayContaining([
        'certferry_refusals_total{bundle="default"} 1',
        'certferry_bundle_settled{bundle="default"} 0',
        expect.stringMatching(
          /^certferry_bundle_condition\{bundle="default",type="Accepted",status="False",reason="Key/,
        ),
      ]),
    );
});

it('refuses wrong routes, wrong methods and oversized requests', async () => {
  const stage = scene();
  const { get } = await stage.run({ source: stage.folder({ a: '1' }).reference });
  const big = 'x'.repeat(20_000);
  const replies = [
    get('/tls.key'),
    get('/refresh'),
    get('/status', { method: 'POST' }),
    get('/refresh', { method: 'POST', body: big }),
    get('/status', { headers: { big } }),
  ];
  expect((await Promise.all(replies)).map(({ code }) => code)).toEqual([404, 405, 405, 413, 431]);
});

it('fails on a taken port before it writes, and opens none with "off"', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' }).reference;
  const { code, stderr } = await stage.once('run', { source, listen: `127.0.0.1:${(await stage.server()).port}` });
  expect([code, stderr, stage.files()]).toEqual([1, expect.stringMatching(/port is taken.*CERTFERRY_LISTEN/), {}]);
  const sidecar = await stage.run({ source, listen: 'OFF' });
  await expect.poll(stage.files).toEqual({ a: '1' });
  expect(sidecar.port).toBeUndefined();
});

it('opens no debugger on SIGUSR1', async () => {
  const stage = scene();
  const source = stage.folder({ a: '1' });
  const sidecar = await stage.run({ source: source.reference });
  await sidecar.settled();
  sidecar.child.kill('SIGUSR1');
  source.set({ a: '2' });
  await expect.poll(stage.files).toEqual({ a: '2' });
  expect(sidecar.stderr).toBe('');
});

needs('kube-apiserver')('POST /refresh', () => {
  it('reads the sources again at once, also twice in a row', async () => {
    const { stage, namespace, proxy } = await kubeScene();
    await namespace.putSecret('web-tls', { a: '1' });
    const sidecar = await stage.run({ source: 'secret://web-tls' });
    await sidecar.settled();
    for (const reads of [2, 3]) {
      expect((await sidecar.get('/refresh', { method: 'POST' })).code).toBe(202);
      await expect.poll(() => proxy.seen('watch')).toHaveLength(reads);
      expect(proxy.seen('list')).toHaveLength(reads);
    }
  });
});

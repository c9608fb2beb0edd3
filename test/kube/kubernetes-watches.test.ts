import { X509Certificate } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { planBundle } from '../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../src/sidecar/bundle/plan-types.ts';
import { Quota } from '../../src/sidecar/discovery/quota.ts';
import { Scope } from '../../src/sidecar/discovery/scope.ts';
import { startPublisher } from '../../src/sidecar/gates/publish-ca/publisher.ts';
import { newCa } from '../support/certs.ts';
import { specOf } from '../support/specs.ts';
import { recordingLog, virtualClock } from '../support/virtual-clock.ts';

const never = () => new Promise(() => {});
const contextWith = (clock) => ({ clock, random: () => 0, log: recordingLog(), resyncInterval: 3_600_000 });

it('leaves Published unknown during a refresh, since the watch may have gone silent', async () => {
  const [clock, ca] = [virtualClock(), newCa()];
  const clientConfig = { caBundle: Buffer.from(ca.cert).toString('base64') };
  let object = { metadata: { resourceVersion: '1' }, webhooks: [{ name: 'check', clientConfig }] };
  let answer = Promise.resolve();
  const api = {
    list: () => answer.then(() => ({ object, version: '1' })),
    patch: async ({ metadata }) => (object = { ...object, metadata: { ...metadata, resourceVersion: '2' } }),
    watch: ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)),
  };
  const spec = specOf({ source: 'secret://a', publishCa: 'validatingwebhookconfiguration/check' });
  let changes = 0;
  const publisher = startPublisher(
    spec,
    contextWith(clock),
    () => changes++,
    () => api,
  );
  onTestFinished(publisher.stop);
  const cas = [new X509Certificate(ca.cert)];
  const publish = () => publisher.publish({ wanted: { cas, issuers: cas }, inUse: cas });
  publish();
  await clock.advance(60_000);
  expect(publish().status).toBe('True');

  let release;
  answer = new Promise((resolve) => (release = resolve));
  publisher.refresh();
  await clock.advance(1000);
  expect(publish()).toMatchObject({ status: 'Unknown', reason: 'Refreshing' });
  changes = 0;
  release();
  await clock.advance(1);
  expect([changes > 0, publish().status]).toEqual([true, 'True']);
});

it('gives advice that applies when a discovered Secret is deleted', async () => {
  const context = { ...contextWith(virtualClock()), selector: 'team', connect: never };
  const scope = new Scope('shop', context, new Quota(() => true), { onAdded() {} });
  onTestFinished(() => scope.stop());
  scope.adopt('shop_web', 0);
  scope.onMissing('shop_web');
  const { label, reading } = scope.secrets.get('shop_web');
  const { message } = await planBundle(specOf({ source: label }), new Map([[label, reading]]), EMPTY_VOLUME, 0);
  expect(message).toMatch(/label the Secret again$/);
});

import { expect, it } from 'vitest';
import { systemClock } from '../../../src/lib/clock.ts';
import { LEASES_ANNOTATION } from '../../../src/sidecar/gates/publish-ca/target-contents.ts';
import { ownApiServer, publishing } from '../../support/ca-publishers.ts';
import { TARGETS, allowPublishing, caTarget } from '../../support/ca-targets.ts';
import { HOUR, newCa } from '../../support/certs.ts';
import { adminCall } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { until } from '../../support/processes.ts';
import { reply } from '../../support/proxy.ts';

const WEBHOOK = 'validatingwebhookconfiguration';
const [a, b, c, foreign] = ['a', 'b', 'c', 'foreign'].map((name) => newCa(name));

needs('etcd', 'kube-apiserver')('publishing a CA', () => {
  const api = ownApiServer();

  async function given(options, { kind = WEBHOOK, verbs } = {}) {
    const target = caTarget(api.cluster, kind);
    if (options) await target.create(options);
    return { target, ...(await publishing(api.cluster, [target], verbs)) };
  }

  it('adds, mends and removes a CA in all five kinds, and changes nothing else', async () => {
    const targets = Object.keys(TARGETS).map((kind) => caTarget(api.cluster, kind));
    const rest = ({ spec, webhooks }) =>
      JSON.stringify({ spec, webhooks }, (key, value) => (key === 'caBundle' ? undefined : value));
    const created = await Promise.all(targets.map((target) => target.create({ pem: foreign.cert })));
    const held = () => Promise.all(targets.map((target) => target.holds()));
    const inAll = (...names) => targets.map(() => names);

    const one = (await publishing(api.cluster, targets)).replica(a, { resync: 500 });
    expect(one.answer).toMatchObject({ status: 'Unknown', mayWrite: false });
    await one.mayWrite();
    expect(await held()).toEqual(inAll('foreign', 'a'));

    await Promise.all(targets.map((target) => target.replace({ pem: foreign.cert })));
    await expect.poll(held).toEqual(inAll('foreign', 'a'));

    expect(one.want(b, [a]).mayWrite).toBe(false);
    await one.mayWrite();
    expect(await held()).toEqual(inAll('foreign', 'a', 'b'));
    one.want(b, [b]);
    await expect.poll(held, { interval: 250 }).toEqual(inAll('foreign', 'b'));
    expect((await Promise.all(targets.map((target) => target.get()))).map(rest)).toEqual(created.map(rest));
    const { message } = await one.reaches('CaPublished');
    expect(message).toMatch(/^the CAs are in validating\S+, mutating\S+, crd\S+, and 2 more$/);
  });

  it('waits out PUBLISH_DELAY, and a new replica only what is left of it', async () => {
    const { target, replica } = await given({});
    const started = Date.now();
    await replica(a, { publishDelay: '2s' }).mayWrite();
    expect(Date.now() - started).toBeGreaterThanOrEqual(2000);

    const record = { ...(await target.leaseOf(a)), heldSince: new Date(Date.now() - HOUR + 3000).toISOString() };
    const annotations = { [LEASES_ANNOTATION]: JSON.stringify({ [a.fingerprint]: record }) };
    await adminCall(api.cluster, 'PATCH', target.path, { metadata: { annotations } });
    await replica(a, { publishDelay: '1h' }).mayWrite();
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(record.heldSince) + HOUR);
  });

  it('loses no CA when replicas patch at once', async () => {
    const { target, replica } = await given({ pem: '\n' });
    const replicas = [a, b, c].map((ca) => replica(ca));
    await Promise.all(replicas.map((one) => one.mayWrite()));
    expect((await target.holds()).sort()).toEqual(['a', 'b', 'c']);
  });

  it("keeps a stuck replica's CA, even beside a node whose clock is an hour ahead", async () => {
    const { target, replica } = await given({});
    const [stuck, gone] = [replica(b, { inUse: [a], resync: 500 }), replica(c, { resync: 500 })];
    await Promise.all([stuck.mayWrite(), gone.mayWrite()]);
    const ahead = replica(b, { resync: 500, clock: { ...systemClock, now: () => Date.now() + HOUR } });
    gone.stop();
    await expect.poll(async () => (await target.holds()).sort(), { interval: 100 }).toEqual(['a', 'b']);
    stuck.stop();
    expect(ahead.log.join()).not.toMatch(/"removed":\[[^\]]*"a"/);
    await expect.poll(target.holds, { interval: 100 }).toEqual(['b']);
  });

  it('puts back an unused CA that is deleted while its lease runs, and removes it when the lease is ended', async () => {
    const { target, replica } = await given({}, { kind: 'provider' });
    const one = replica(a, { resync: 500, caOverlap: '1h' });
    await one.mayWrite();
    one.want(b);
    await one.mayWrite();
    await adminCall(api.cluster, 'PATCH', target.path, { spec: { caBundle: '' } });
    await expect.poll(target.holds).toEqual(['a', 'b']);

    const leases = {
      [a.fingerprint]: { neededUntil: '2020-01-01T00:00:00Z' },
      [b.fingerprint]: await target.leaseOf(b),
    };
    const annotations = { [LEASES_ANNOTATION]: JSON.stringify(leases) };
    await adminCall(api.cluster, 'PATCH', target.path, { metadata: { annotations } });
    await expect.poll(target.holds, { interval: 100 }).toEqual(['b']);
  });

  it('is not held up by a target that does not exist, and fills it when it appears', async () => {
    const { target, replica, check } = await given(undefined);
    expect(await check()).toMatchObject([
      { result: 'ok' },
      { result: 'warn', detail: expect.stringContaining('does not exist yet') },
    ]);
    const one = replica(a, { resync: HOUR });
    expect(await one.reaches('CaTargetAbsent')).toMatchObject({ status: 'True', mayWrite: true });
    await target.create();
    await one.reaches('CaPublished');
    expect(await target.holds()).toEqual(['a']);
  });

  it('writes a leaf whose CA is held while patches are refused, and holds back any other', async () => {
    const { target, namespace, replica, check } = await given({ pem: a.cert }, { verbs: ['get', 'list', 'watch'] });
    const [{ result, detail }] = await check();
    expect([result, detail]).toEqual(['fail', expect.stringMatching(/^may not patch validating.* ClusterRole/)]);

    const one = replica(a);
    await one.mayWrite();
    one.want(b, [a]);
    const answer = await one.reaches('CaTargetForbidden');
    expect(answer).toMatchObject({ status: 'False', mayWrite: false });
    expect(answer.message).toContain(`${target.setting}: the service account ${namespace.name}/web may not "patch"`);

    await allowPublishing(namespace, [target], ['patch']);
    expect(await one.reaches('CaPublished')).toMatchObject({ mayWrite: true });
  });

  it('holds back a new CA but not a plain renewal while the target cannot be read', async () => {
    const { replica, proxy } = await given({});
    const route = await proxy();
    route.fault = (_, response) => reply(response, 503);
    const one = replica(a, { inUse: [a], proxy: route });
    expect(await one.reaches('CaTargetUnreadable')).toMatchObject({ status: 'False', mayWrite: true });
    expect(one.want(b, [a]).mayWrite).toBe(false);
    route.fault = undefined;
    expect(await one.reaches('CaPublished')).toMatchObject({ mayWrite: true });
  });

  it.each([
    [WEBHOOK, { pem: a.key }, /webhook "second.example.com" holds a private key/],
    ['provider', { pem: '${CA_BUNDLE}' }, /holds something other than certificates/],
    ['crd', { spec: { conversion: { strategy: 'None' } } }, /has no conversion webhook/],
    ['apiservice', { spec: { insecureSkipTLSVerify: true } }, /sets insecureSkipTLSVerify/],
    ['apiservice', { spec: { service: undefined } }, /has no spec.service/],
  ])('leaves a %s that cannot take a CA as it is, and says why (%#)', async (kind, options, message) => {
    const { target, replica, check, proxy } = await given(options, { kind });
    const route = await proxy();
    const one = replica(a, { proxy: route });
    const answer = await one.reaches('CaTargetInvalid');
    expect(answer).toMatchObject({ status: 'False', mayWrite: false, message: expect.stringMatching(message) });
    expect(answer.message).toContain(target.setting);
    expect((await check())[1]).toMatchObject({ result: 'fail', detail: answer.message });
    expect(route.seen('PATCH')).toEqual([]);

    await target.replace();
    await one.reaches('CaPublished');
  });

  it('backs off and says so while another controller undoes its work', async () => {
    const { target, replica, check } = await given({ annotations: { 'cert-manager.io/inject-ca-from': 'shop/web' } });
    expect((await check())[1]).toMatchObject({ result: 'warn', detail: expect.stringContaining('inject-ca-from') });
    const one = replica(a);
    const mended = () => until('the CA', async () => (await target.holds()).includes('a'));
    for (let round = 0; round < 4; round++) {
      await mended();
      await target.replace({ pem: foreign.cert });
    }
    expect(await one.reaches('CaContested')).toMatchObject({ status: 'False', mayWrite: false });
    await one.reaches('CaPublished');
    expect(await target.holds()).toEqual(['foreign', 'a']);
  });
});

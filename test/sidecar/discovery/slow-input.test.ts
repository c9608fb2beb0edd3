import { createHook } from 'node:async_hooks';
import { X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { sleep } from '../../../src/lib/clock.ts';
import { WorkQueue } from '../../../src/sidecar/work-queue.ts';
import { inspectCopies } from '../../../src/pki/inventory-copies.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { Gateway } from '../../simulation/discovery/gateway.ts';
import { copiesOf, denseAsn1, hugeDsaKey, manyNames, slowEncryptedKey } from '../../support/slow-secrets.ts';
import { PlannedVolume, planned } from '../../support/specs.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

const source = 'secret://a';
const root = newCa();
const leaf = issue({ issuer: root });

it("starts one team's job after at most two of another's, and counts only a team's own time", async () => {
  const clock = virtualClock();
  const queue = new WorkQueue(clock);
  const [slow, other] = [queue.forNewTeam(0), queue.forNewTeam(0)];
  const [started, ends] = [[], []];
  for (let count = 0; count < 1000; count++)
    slow.add(() => (started.push('slow'), new Promise((resolve) => ends.push(resolve))));
  other.add(async () => void started.push('other'));
  await clock.advance(5000);
  expect(started.toSorted()).toEqual(['other', 'slow', 'slow']);
  expect([slow.excessTime(), other.excessTime()]).toEqual([5000, 0]);
  ends[0]();
  await clock.advance(10);
  expect(started).toHaveLength(4);
});

/** A queue whose jobs say how much CPU time they take. */
function meteredQueue() {
  const clock = virtualClock();
  let cpuTime = 0;
  const work = (cost) => void (cpuTime += cost);
  return { clock, work, queue: new WorkQueue({ ...clock, cpuTime: () => cpuTime }) };
}

it('counts only CPU time, so that a large healthy team on a busy node is not taken for a slow one', async () => {
  const { clock, work, queue } = meteredQueue();
  const healthy = queue.forNewTeam(4);
  for (let count = 0; count < 100; count++) healthy.add(() => (work(4), sleep(clock, 1000)));
  await clock.advance(100_000);
  expect(healthy.excessTime()).toBe(0);
});

it("forgives a job's first run only, so that a team earns nothing by rewriting a Secret", async () => {
  const { clock, work, queue } = meteredQueue();
  const team = queue.forNewTeam(4);
  const job = async () => work(10);
  for (let count = 0; count < 5; count++) await (team.add(job), clock.advance(10));
  expect(team.excessTime()).toBe(46);
});

it('lets no team save up the allowance of quick Secrets for a slow one', async () => {
  const { clock, work, queue } = meteredQueue();
  const team = queue.forNewTeam(250);
  for (let count = 0; count < 100; count++) team.add(async () => work(1));
  team.add(async () => work(5000));
  await clock.advance(100);
  expect(team.excessTime()).toBe(4750);
  for (let count = 0; count < 100; count++) team.add(async () => work(1));
  await clock.advance(100);
  expect(team.excessTime()).toBeGreaterThan(4000);
});

it('gives teams equal time, so that many quick jobs do not each wait for a slow one', async () => {
  const { clock, work, queue } = meteredQueue();
  const [slow, other] = [queue.forNewTeam(0), queue.forNewTeam(0)];
  // Time that a team had while it was alone is not held against it.
  other.add(async () => work(60_000));
  other.add(async () => {});
  await clock.advance(10);
  const order = [];
  for (let count = 0; count < 100; count++) slow.add(async () => (order.push('slow'), work(100)));
  for (let count = 0; count < 100; count++) other.add(async () => (order.push('other'), work(2)));
  await clock.advance(10);
  expect(order.slice(0, order.lastIndexOf('other')).filter((team) => team === 'slow')).toHaveLength(2);
});

/** How many of a team's 100 Secrets have files when the pod is first ready, if each costs this much CPU time. */
async function writtenWhenReady(cost, settings, teams = ['a']) {
  const gateway = new Gateway(() => 0.5, { namespaces: '*', ...settings });
  let [written, first] = [0, undefined];
  const { info } = gateway.log;
  gateway.log.info = (details, message) => {
    if (gateway.agent.ready) first ??= written;
    if (message.startsWith('wrote')) written++;
    info(details, message);
  };
  gateway.api.pageSize = 100;
  gateway.clock.cpuTime = () => written * cost;
  for (let count = 0; count < 100; count++) gateway.api.put(`${teams[count % teams.length]}_s${count}`, { value: 'x' });
  await gateway.start();
  await gateway.clock.advance(10_000);
  expect(written).toBe(100);
  return first ?? written;
}

it('is ready without the rest of many mildly slow Secrets, and waits for all sound ones', async () => {
  expect(await writtenWhenReady(104)).toBe(25);
  expect(await writtenWhenReady(4)).toBe(100);
});

it('waits no longer for five slow teams than for one', async () => {
  expect(await writtenWhenReady(104, {}, [...'abcde'])).toBeLessThan(30);
});

it("does not blame a team for the time that the gateway's own settings cost", async () => {
  expect(await writtenWhenReady(104, { formats: 'pkcs12' })).toBe(100);
});

it('forgets the share of a namespace whose last Secret has gone', async () => {
  const forNewTeam = vi.spyOn(WorkQueue.prototype, 'forNewTeam');
  const gateway = new Gateway(() => 0.5, { namespaces: '*' });
  await gateway.start();
  for (let round = 0; round < 2; round++) {
    gateway.api.put('a_web', { value: 'x' });
    await gateway.clock.advance(1000);
    gateway.api.unmatch('a_web');
    await gateway.clock.advance(600_000);
  }
  expect(forNewTeam).toHaveBeenCalledTimes(2);
  forNewTeam.mockRestore();
});

/** The result, and how many turns of the event loop it took. */
async function withTurns(work) {
  let [turns, isDone] = [0, false];
  const result = work.finally(() => (isDone = true));
  for (; !isDone; turns++) await setImmediate();
  return { ...(await result), turns };
}

it('lets other work in while it reads many certificates', async () => {
  const { verdict, turns } = await withTurns(planned({ source }, { a: { 'ca.crt': root.cert.repeat(200) } }));
  expect([verdict, turns > 20]).toEqual(['accepted', true]);
});

it('checks in turns the signatures of many CAs of one name, and refuses none for their number', async () => {
  const forms = Array.from({ length: 120 }, () => newCa('root', { key: root.key }).cert).join('');
  const { verdict, turns } = await withTurns(planned({ source }, { a: { ...tlsFields(leaf), 'ca.crt': forms } }));
  expect([verdict, turns > 100]).toEqual(['accepted', true]);
});

it('refuses a DSA key that would take seconds to load', async () => {
  expect(await planned({ source }, { a: { ...tlsFields(leaf), 'tls.key': hugeDsaKey(1500) } })).toMatchObject({
    reason: 'LimitExceeded',
  });
});

it('does not load such a key from a file that is only copied', async () => {
  const key = hugeDsaKey(700);
  const { leaves } = await inspectCopies(
    new Map([['both', Buffer.from(issue({ issuer: root, key }).cert + key)]]),
    [],
    [],
  );
  expect(leaves).toMatchObject([{ hasKey: false }]);
});

it('scans a copied file of many certificates in turns', async () => {
  const { cas, turns } = await withTurns(inspectCopies(new Map([['roots', Buffer.from(copiesOf(root, 200))]]), [], []));
  expect([cas.length, turns > 20]).toEqual([200, true]);
});

it('refuses more ASN.1 elements than a thousand certificates have, before it parses them', async () => {
  const { reason, message } = await planned({ source }, { a: { 'tls.crt': denseAsn1(1_000_000) } });
  expect([reason, message]).toEqual(['LimitExceeded', expect.stringContaining('elements')]);
});

it("does not parse a discovered bundle's many old CAs again", async () => {
  const volume = new PlannedVolume({ source }, { discovered: true });
  await volume.plan({ a: { ...tlsFields(leaf), 'ca.crt': copiesOf(root, 200) } });
  const parsers = ['cas', 'casIn'].map((name) => vi.spyOn(volume.contents, name));
  const { warnings } = await volume.plan({ a: tlsFields(leaf, newCa('other')) });
  expect(warnings.map(({ reason }) => reason)).toEqual(['TrustLost']);
  for (const parser of parsers) expect(parser).not.toHaveBeenCalled();
});

it('refuses a certificate that is longer than OpenSSL takes from a peer', async () => {
  const huge = issue({ issuer: root, names: manyNames(12_000) });
  expect(await planned({ source }, { a: tlsFields(huge) })).toMatchObject({ reason: 'LimitExceeded' });
});

it('compares thousands of names with the last ones by their text', async () => {
  const volume = new PlannedVolume({ source });
  await volume.plan({ a: tlsFields(issue({ issuer: root, names: [...manyNames(1000), 'a.example.com'] })) });
  const checkHost = vi.spyOn(X509Certificate.prototype, 'checkHost');
  const renewed = issue({ issuer: root, names: [...manyNames(1000), '*.example.com'] });
  const { warnings } = await volume.plan({ a: tlsFields(renewed) });
  const { length } = checkHost.mock.calls;
  checkHost.mockRestore();
  expect([warnings, length]).toMatchObject([
    [{ reason: 'NameLost', message: expect.stringContaining('and 990 more') }],
    0,
  ]);
});

it('gives up on thousands of comparisons of names with name constraints', async () => {
  const names = manyNames(600);
  const issuer = newCa('constrained', { permitted: names });
  const { warnings } = await planned({ source }, { a: tlsFields(issue({ issuer, names }), issuer) });
  expect(warnings).toMatchObject([{ reason: 'PathInvalid', message: expect.stringContaining('too many') }]);
});

it('takes a change of letter case among hundreds of names for no loss', async () => {
  const [volume, names] = [new PlannedVolume({ source }), manyNames(300)];
  await volume.plan({ a: tlsFields(issue({ issuer: root, names: [...names, 'Web.example.com'] })) });
  const renewed = issue({ issuer: root, names: [...names, 'web.example.com'] });
  expect((await volume.plan({ a: tlsFields(renewed) })).warnings).toEqual([]);
});

it("leaves one of Node's four threads free while many costly keys are derived", async () => {
  const fields = { 'tls.crt': leaf.cert, 'tls.key': slowEncryptedKey(200_000) };
  const underWay = new Set();
  let most = 0;
  const hook = createHook({
    init: (id, type) => type === 'PBKDF2REQUEST' && (most = Math.max(most, underWay.add(id).size)),
    before: (id) => underWay.delete(id),
  }).enable();
  await Promise.all(Array.from({ length: 6 }, () => planned({ source }, { a: fields })));
  hook.disable();
  expect(most).toBe(3);
});

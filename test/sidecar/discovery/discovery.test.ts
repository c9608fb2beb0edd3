import { describe, expect, it } from 'vitest';
import { readOptions } from '../../../src/config/options.ts';
import { LIMITS } from '../../../src/lib/limits.ts';
import { Quota, problemsOf } from '../../../src/sidecar/discovery/quota.ts';
import { Gateway } from '../../simulation/discovery/gateway.ts';

const MIB = 2 ** 20;
const discoveryOf = (flags) => readOptions({}, flags).discovery;

describe('the settings', () => {
  it.each([
    ['gateway', 'gateway'],
    [' example.com/gateway = public ,\r\n !legacy\r\n', 'example.com/gateway=public,!legacy'],
    ['tier in (a, b), zone notin (c), a!=, b==c, n > 3', 'tier in(a,b),zone notin(c),a!=,b==c,n>3'],
  ])('take the selector %j', (selector, plain) => expect(discoveryOf({ selector }).selector).toBe(plain));

  it.each([
    [{ selector: 'gateway: public' }, /--selector: "gateway: public" is not a label selector/],
    [{ selector: 'a=b c=d' }, /not a label selector/],
    [{ selector: 'a=b,' }, /not a label selector/],
    [{ selector: 'a="b"' }, /not a label selector/],
    [{ selector: 'a in (b' }, /not a label selector/],
    [{ selector: 'a', namespaces: 'shop,team-*' }, /--namespaces: "team-\*" is not a namespace/],
    [{ selector: 'a', namespaces: '../kube-system' }, /is not a namespace/],
    [{ source: 'secret://a', namespaces: 'shop' }, /--namespaces: also set CERTFERRY_SELECTOR/],
    [{ selector: 'a', source: 'secret://a' }, /--source: CERTFERRY_SELECTOR gives each bundle its source/],
    [{ selector: 'a', process: 'nginx', pidFile: '/pid' }, /keep one of them/],
  ])('refuse %j', (flags, message) => expect(() => discoveryOf(flags)).toThrow(message));

  it('watch each namespace once', () => {
    expect(discoveryOf({ selector: 'a', namespaces: 'a, B A' }).namespaces).toEqual(['a', 'b']);
    expect(discoveryOf({ selector: 'a', namespaces: 'a,*' }).namespaces).toEqual(['*']);
  });
});

describe('the limits', () => {
  it('hold the bytes of all namespaces together', () => {
    const quota = new Quota(() => true);
    const answers = ['a', 'b', 'c', 'd', 'e'].map((team) => quota.request(`${team}_x`, 8 * MIB));
    expect(answers).toEqual([undefined, undefined, undefined, undefined, 'discoveredBytes']);
  });

  it('charge for the files that stay when a large Secret becomes a small broken one', () => {
    let isWritten = false;
    const quota = new Quota(() => isWritten);
    quota.request('a_x', 16 * MIB);
    quota.request('a_x', 1);
    expect(quota.request('a_y', MIB)).toBe('namespaceBytes');
    isWritten = true;
    expect(quota.request('a_y', MIB)).toBeUndefined();
  });

  it("count the config's bundles, and those of every namespace", () => {
    const quota = Object.assign(new Quota(() => true), { reserved: LIMITS.bundles.most - 2 });
    expect(['a_x', 'b_x', 'c_x', 'a_x'].map((name) => quota.request(name, 1))).toEqual([
      undefined,
      undefined,
      'bundles',
      undefined,
    ]);
  });

  it('keep the status small', () => {
    const skipped = Array.from({ length: 5000 }, (_, index) => [`team${index}_x`, 'bundles']);
    expect(problemsOf(skipped)).toEqual([
      { reason: 'DiscoveryLimitReached', message: expect.stringMatching(/team19\/x and 4980 more/) },
    ]);
  });

  it("keep a namespace's bundles through a restart, name the rest, and leave room for another team", async () => {
    const gateway = new Gateway(() => 0.5, { namespaces: '*', process: '' });
    const { api, clock } = gateway;
    api.pageSize = Infinity;
    for (let index = 0; index < LIMITS.namespaceBundles.most; index++) api.put(`a_s${index}`, { a: 'b' });
    await gateway.start();
    await clock.advance(5000);
    for (const name of ['a_late', 'b_late']) api.put(name, { a: 'b' });
    for (const restart of [false, true]) {
      if (restart) await (gateway.kill(), gateway.start());
      await clock.advance(5000);
      expect(gateway.entries.filter((name) => !name.startsWith('a_s'))).toEqual(['b_late']);
      expect(gateway.entries).toHaveLength(1001);
      expect(gateway.agent.problems).toEqual([
        { reason: 'DiscoveryLimitReached', message: expect.stringMatching(/a\/late: over the limit of 1000 bundles/) },
      ]);
    }
    api.unmatch('a_s0');
    await clock.advance(400_000);
    expect([gateway.folders.a_late, gateway.problems]).toEqual([{ a: 'b' }, []]);
  });
});

describe('a rollout', () => {
  it('is not started by the first list, even after an outage, but is by a Secret that comes later', async () => {
    const gateway = new Gateway(() => 0.5);
    const { api, clock } = gateway;
    api.put('a_x', { a: 'b' });
    api.faults.add('down');
    await gateway.start();
    await clock.advance(5000);
    expect(gateway.agent.probeReady()).toBe(false);
    api.faults.clear();
    while (!gateway.agent.probeReady()) await clock.advance(1);
    expect(gateway.folders).toEqual({ a_x: { a: 'b' } });
    await clock.advance(5000);
    api.put('a_y', { a: 'b' });
    await clock.advance(5000);
    expect(gateway.deliveries.map(({ first }) => first)).toEqual(['early', undefined]);
  });

  it('is not started by the removal that an earlier pod left pending in the volume', async () => {
    const gateway = new Gateway(() => 0.5);
    const { api, clock } = gateway;
    api.put('a_x', { a: 'b' });
    await gateway.start();
    await clock.advance(5000);
    gateway.faults.add('hook');
    api.unmatch('a_x');
    await clock.advance(400_000);
    expect(gateway.problems).toEqual(['RemovalPending']);
    gateway.kill();
    Object.assign(gateway, { pod: { name: 'second' }, faults: new Set(), deliveries: [] });
    await gateway.start();
    await clock.advance(5000);
    expect([gateway.deliveries, gateway.problems, gateway.entries]).toEqual([[], [], []]);
  });
});

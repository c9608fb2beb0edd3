// One seeded history of a pod with SELECTOR. The rules are judged from what the API server sent, not from the agent's state.
import assert from 'node:assert/strict';
import { seeded } from '../../support/random.ts';
import { Gateway } from './gateway.ts';

const NAMES = ['a', 'b'].flatMap((namespace) => ['x', 'y', 'z'].map((name) => `${namespace}_${name}`));
const [RESYNC, GRACE] = [120_000, 60_000];
const STEPS = 40;

export async function runDiscoveryHistory(seed) {
  const random = seeded(seed);
  const gateway = new Gateway(random, { namespaces: random.pick(['a,b', '*']), resyncInterval: `${RESYNC}ms` });
  const { api, clock } = gateway;
  const [trace, violations] = [[], []];
  const counts = { removals: 0, allClears: 0 };
  let [lists, refreshes, startedAt, serial] = [[], [], 0, 0];

  api.onListed = (list) => lists.push(list);
  /** The times at which each Secret stopped matching. */
  const losses = new Map(NAMES.map((name) => [name, []]));
  gateway.onRemoval = (name) => {
    counts.removals++;
    const own = lists.filter(({ namespace }) => !namespace || name.startsWith(`${namespace}_`));
    const justifies = (list, index) => {
      if (list.names.includes(name) || own.slice(index).some(({ names }) => names.includes(name))) return false;
      const lost = losses.get(name).findLast((at) => at <= list.startedAt) ?? Infinity;
      // After a restart, the agent can only have learnt of the loss from an earlier list.
      const earlier = own.slice(0, index).find((one) => !one.names.includes(name));
      const knownAt = lost >= startedAt ? lost : (earlier?.startedAt ?? Infinity);
      return list.startedAt >= knownAt + GRACE || refreshes.some((at) => at >= knownAt && at <= list.startedAt);
    };
    if (!own.some(justifies)) violations.push(`${name} was removed by mistake at ${clock.elapsed()}`);
  };

  const put = (name, fields = { value: `v${++serial}` }) => api.put(name, fields);
  const unmatch = (name) => {
    if (api.matching.has(name)) losses.get(name).push(clock.elapsed());
    api.unmatch(name);
  };
  const toggle = (faults, fault) => faults.delete(fault) || faults.add(fault);
  const wanted = () => Object.fromEntries([...api.matching].map(([name, { fields }]) => [name, fields]));
  const start = async () => {
    if (gateway.agent) return;
    [lists, refreshes, startedAt] = [[], [], clock.elapsed()];
    await gateway.start();
  };
  const refresh = () => (refreshes.push(clock.elapsed()), gateway.agent?.refresh());

  const actions = {
    put,
    renew: put,
    add: put,
    delete: unmatch,
    break: (name) => put(name, { 'tls.crt': 'not a certificate' }),
    async relabel(name) {
      const { fields } = api.matching.get(name) ?? {};
      unmatch(name);
      await clock.advance(random.below(30_000));
      put(name, fields);
    },
    outage: () => (toggle(api.faults, 'down'), api.cut()),
    fault: () => toggle(api.faults, random.pick(['later pages', 'silent watch', 'a', 'b'])),
    podFault: () => toggle(gateway.faults, random.pick(['disk', 'hook'])),
    heal: () => (api.faults.clear(), gateway.faults.clear()),
    compact: () => api.compact(),
    cut: () => api.cut(),
    crashSoon: () => (gateway.fuse = random.below(25)),
    async restartWhileSecretsVanish() {
      gateway.kill();
      for (const name of NAMES) if (random() < 0.4) unmatch(name);
      await clock.advance(1 + random.below(100_000));
    },
    refresh,
    /** What `fleet --refresh --wait` does. A pass must be true. */
    async audit() {
      refresh();
      for (let look = 0; look < 8 && gateway.agent; look++) {
        if (gateway.isSettled) {
          counts.allClears++;
          return assert.deepEqual([gateway.folders, gateway.loaded], [wanted(), wanted()], 'a false all-clear');
        }
        await clock.advance(500);
      }
    },
  };

  try {
    for (const name of NAMES) if (random() < 0.7) put(name);
    for (let step = 0; step < STEPS; step++) {
      await start();
      const [action, name] = [random.pick([...Object.keys(actions), 'heal']), random.pick(NAMES)];
      trace.push(`${clock.elapsed()} ${action} ${name}`);
      await actions[action](name);
      await clock.advance(random.pick([1, 100, 700, 3000, 20_000, 90_000]));
      assert.deepEqual(violations, []);
    }

    actions.heal();
    gateway.fuse = Infinity;
    for (const [name, { fields }] of api.matching) if (!fields.value) put(name);
    await start();
    await clock.advance(3 * RESYNC + GRACE);
    assert.deepEqual(violations, []);
    assert.deepEqual(gateway.entries, [...api.matching.keys()].sort());
    assert.deepEqual(gateway.folders, wanted());
    assert.deepEqual(gateway.loaded, wanted(), 'the application was not told of the last change');
    assert(gateway.isSettled && gateway.agent.ready, JSON.stringify(gateway.agent.problems));
    assert.deepEqual(
      gateway.log.lines.filter((line) => line.includes('InternalError')),
      [],
    );
    return counts;
  } catch (error) {
    throw new Error(`SIMULATION_SEED=${seed}: ${error.message}\n${trace.join('\n')}`, { cause: error });
  } finally {
    gateway.kill();
  }
}

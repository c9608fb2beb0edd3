// What a firewall costs an operator who may not port-forward.
import { expect, it, vi } from 'vitest';
import { Fault } from '../../src/lib/errors.ts';
import { request } from '../../src/fleet/collect/api-request.ts';
import { Cluster } from '../../src/fleet/collect/cluster.ts';
import { StatusReader } from '../../src/fleet/collect/sidecar-client.ts';
import { queryFrom } from '../../src/fleet/fleet-query.ts';

vi.mock('../../src/fleet/collect/api-request.ts', { spy: true });
vi.mock('../../src/fleet/collect/port-forward.ts', () => ({
  requestByPortForward: () => Promise.reject(new Fault('failed', 'Ask for pods/portforward', 'PodsForbidden')),
}));

const items = Array.from({ length: 100 }, (_, index) => ({
  metadata: { name: `p${index}`, namespace: 'shop', uid: `p${index}` },
  spec: { nodeName: 'node', containers: [{ name: 'certferry' }] },
  status: { phase: 'Running' },
}));

/** Gives a function that makes one pass over the pods. The proxy never answers for those that `isDropped` picks. */
async function clusterWhere(isDropped) {
  let timeouts;
  vi.mocked(request).mockImplementation(async (_, { path }) => {
    const name = /pods\/(\w+):/.exec(path)?.[1];
    const body = name ? { schema: 1, bundles: [] } : { items };
    if (!name || !isDropped(name)) return { body: Buffer.from(JSON.stringify(body)), date: 1 };
    timeouts++;
    await new Promise(setImmediate);
    throw new Fault('failed', 'no answer within 5s');
  });
  const dependencies = { statuses: new StatusReader(), connect: async () => ({ namespace: 'shop' }) };
  const clock = { after: () => () => {}, elapsed: () => 0 };
  const cluster = new Cluster('test', await queryFrom({ timeout: '0s' }), { ...dependencies, clock });
  return async () => {
    timeouts = 0;
    await cluster.readStatuses('everything');
    return {
      timeouts,
      unreachable: cluster.report.pods.filter(({ behind }) => behind.reason === 'SidecarUnreachable'),
    };
  };
}

it('waits for one timeout, names the right, and tries anew in the next pass', async () => {
  let isClosed = true;
  const pass = await clusterWhere(() => isClosed);
  const { timeouts, unreachable } = await pass();
  expect([timeouts, unreachable.length]).toEqual([16, 100]);
  expect(unreachable.at(-1).behind.message).toContain('pods/portforward');
  isClosed = false;
  expect((await pass()).unreachable).toEqual([]);
});

it('still asks the others when only some pods give no answer', async () => {
  const pass = await clusterWhere((name) => name.endsWith('0'));
  expect((await pass()).unreachable.length).toBe(10);
});

it('gives up on a list of pods whose next page is the same page', async () => {
  const page = { body: Buffer.from(JSON.stringify({ items: [], metadata: { continue: 'again' } })), date: 1 };
  let pages = 0;
  vi.mocked(request).mockImplementation(async () => (++pages > 100 ? Promise.reject(new Error('no end')) : page));
  const connect = async () => ({ namespace: 'shop', close() {} });
  const dependencies = { clock: { after: () => () => {}, elapsed: () => 0 }, connect };
  const cluster = new Cluster('test', await queryFrom({ timeout: '0s' }), dependencies);
  await cluster.readStatuses('everything');
  expect([pages, cluster.report.problems[0].message]).toEqual([2, expect.stringContaining('garbled')]);
});

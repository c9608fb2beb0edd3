// What a firewall costs an operator who may not port-forward.
import { Readable } from 'node:stream';
import { expect, it, vi } from 'vitest';
import { Fault } from '../../src/lib/errors.ts';
import { Cluster } from '../../src/fleet/collect/cluster.ts';
import { StatusReader } from '../../src/fleet/collect/sidecar-client.ts';
import { queryFrom } from '../../src/fleet/fleet-query.ts';

vi.mock('../../src/fleet/collect/port-forward.ts', () => ({
  requestByPortForward: () => Promise.reject(new Fault('failed', 'Ask for pods/portforward', 'PodsForbidden')),
}));

const items = Array.from({ length: 100 }, (_, index) => ({
  metadata: { name: `p${index}`, namespace: 'shop', uid: `p${index}` },
  spec: { nodeName: 'node', containers: [{ name: 'certferry' }] },
  status: { phase: 'Running' },
}));

/** `answer` takes a request's path, and gives the body of the reply. */
async function clusterThat(answer) {
  const send = async ({ path }) =>
    Object.assign(Readable.from([Buffer.from(JSON.stringify(await answer(path)))]), { statusCode: 200, headers: {} });
  const connect = async () => ({ namespace: 'shop', send, close() {} });
  const clock = { after: () => () => {}, elapsed: () => 0, now: () => 0 };
  return new Cluster('test', await queryFrom({ timeout: '0s' }), { statuses: new StatusReader(), connect, clock });
}

/** Gives a function that makes one pass over the pods. The proxy never answers for those that `isDropped` picks. */
async function clusterWhere(isDropped) {
  let timeouts;
  const cluster = await clusterThat(async (path) => {
    const name = /pods\/(\w+):/.exec(path)?.[1];
    if (!name) return { items };
    if (!isDropped(name)) return { schema: 1, bundles: [] };
    timeouts++;
    await new Promise(setImmediate);
    throw new Fault('failed', 'no answer within 5s');
  });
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
  const page = { items: [], metadata: { continue: 'again' } };
  let pages = 0;
  const cluster = await clusterThat(() => (++pages > 100 ? Promise.reject(new Error('no end')) : page));
  await cluster.readStatuses('everything');
  expect([pages, cluster.report.problems[0].message]).toEqual([2, expect.stringContaining('garbled')]);
});

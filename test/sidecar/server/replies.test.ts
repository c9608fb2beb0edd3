import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { WorkQueue } from '../../../src/sidecar/work-queue.ts';
import { ReplyScheduler, ReplyStreamer } from '../../../src/sidecar/server/long-replies.ts';
import { ownTurn } from '../../../src/sidecar/sources/source.ts';
import { rateLimited } from '../../../src/sidecar/server/sidecar-server.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

it('makes no more of a reply than a client has room for, and drops the clients that have stalled longest', async () => {
  const streamer = new ReplyStreamer(new ReplyScheduler(virtualClock()));
  let made = 0;
  function* endless() {
    for (;;) yield 'x'.repeat((made++, 50_000));
  }
  const clients = Array.from({ length: 40 }, () => {
    const client = Object.assign(new EventEmitter(), { write() {} });
    return Object.assign(client, { destroy: () => ((client.destroyed = true), client.emit('close')) });
  });
  for (const client of clients) void streamer.send(client, endless());
  for (let turn = 0; turn < 400; turn++) await setImmediate();
  expect(made).toBe(40);
  expect(clients.map(({ destroyed = false }) => destroyed)).toEqual([
    ...Array(24).fill(true),
    ...Array(16).fill(false),
  ]);
});

it('rests after a slow step of a reply, also one that fails, and after no other', async () => {
  const clock = virtualClock();
  let [spent, steps] = [0, 0];
  const scheduler = new ReplyScheduler({ ...clock, elapsed: () => clock.elapsed() + spent });
  const step = (cost) => () => {
    [spent, steps] = [spent + cost, steps + 1];
    if (cost > 100) throw new Error('a bug');
  };
  const results = Promise.allSettled([1, 400, 1].map((cost) => scheduler.run(step(cost))));
  for (let turn = 0; turn < 10; turn++) await setImmediate();
  expect(steps).toBe(2);
  await clock.advance(50);
  expect((await results).map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
});

it('starts a job at once on an idle queue, lets timers in between slices, and is not held up by a job that waits', async () => {
  const clock = virtualClock();
  let spent = 0;
  const queue = new WorkQueue({ ...clock, elapsed: () => clock.elapsed() + spent });
  const done = vi.fn(async () => void (spent += 4));
  for (let count = 0; count < 9; count++) queue.add(() => done());
  expect(done).toHaveBeenCalledTimes(1);
  await clock.advance(0);
  expect(done).toHaveBeenCalledTimes(3);
  queue.add(() => new Promise(() => {}));
  queue.add(() => done());
  await clock.advance(10);
  expect([done.mock.calls.length, queue.busy]).toEqual([10, false]);
});

it('lets 32 sources start in each turn of the event loop', async () => {
  let started = 0;
  for (let count = 0; count < 100; count++) void ownTurn().then(() => started++);
  const seen = new Set();
  while (started < 100) seen.add(await setImmediate().then(() => started));
  const steps = [...seen].map((count, index, all) => count - (all[index - 1] ?? 0));
  expect(Math.max(...steps)).toBe(32);
});

it('lets six refreshes through at once, and merges the rest into one every ten seconds', async () => {
  const clock = virtualClock();
  const refresh = vi.fn();
  const request = rateLimited(refresh, clock);
  const counts = [];
  for (const pause of [0, 9_999, 1, 10_000, 70_000, 0]) {
    for (let count = 0; count < 20; count++) request();
    await clock.advance(pause);
    counts.push(refresh.mock.calls.length);
  }
  expect(counts).toEqual([6, 6, 7, 8, 9, 15]);
});

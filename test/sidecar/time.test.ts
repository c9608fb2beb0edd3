import { afterEach, expect, it, vi } from 'vitest';
import { Agent } from '../../src/sidecar/agent.ts';
import { readOptions } from '../../src/config/options.ts';
import { Backoff } from '../../src/lib/backoff.ts';
import { systemClock } from '../../src/lib/clock.ts';
import { HOUR, issue, tlsFields } from '../support/certs.ts';
import { memoryDisk } from '../support/memory-disk.ts';
import { podWith } from '../simulation/bundle/pod.ts';
import { recordingLog, virtualClock } from '../support/virtual-clock.ts';

const DAY = 24 * HOUR;
afterEach(() => vi.useRealTimers());

it('runs a timer of a hundred days on time', () => {
  vi.useFakeTimers();
  const callback = vi.fn();
  systemClock.after(100 * DAY, callback);
  vi.advanceTimersByTime(100 * DAY - 1);
  expect(callback).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(callback).toHaveBeenCalledOnce();
});

it('backs off with jitter up to a ceiling, however long the failure lasts', () => {
  const delays = (random) => Array.from({ length: 2000 }, Backoff.prototype.next, new Backoff(100, 1000, () => random));
  expect([...new Set(delays(0))]).toEqual([100, 200, 400, 800, 1000]);
  expect([...new Set(delays(1))]).toEqual([50, 100, 200, 400, 500]);
});

it('installs a held leaf when the clock jumps to its start, and not when it jumps back', async () => {
  const leaf = issue({ from: Date.now() + HOUR, to: Date.now() + 90 * DAY });
  const pod = await podWith(tlsFields(leaf));
  pod.clock.jump(-40 * DAY);
  await pod.clock.advance(2 * HOUR);
  expect(pod.files('web')).toEqual({});
  pod.clock.jump(40 * DAY);
  await pod.clock.advance(16_000);
  expect(pod.files('web')).toEqual(tlsFields(leaf));
});

it('takes the next change at once after the clock is set back', async () => {
  const pod = await podWith(tlsFields(issue()));
  const next = tlsFields(issue({ from: 0 }));
  pod.clock.jump(-DAY);
  pod.put('tls', next);
  await pod.clock.advance(200);
  expect(pod.app.files.web).toEqual(next);
});

it.each([
  [90, 18],
  [1000, 30],
])('warns of a leaf of %i days when %i are left', async (life, left) => {
  const pod = await podWith(tlsFields(issue({ from: Date.now() - 1000, to: Date.now() + life * DAY })));
  const warnings = () => pod.log.lines.filter((line) => line.includes('no successor'));
  pod.clock.jump((life - left) * DAY - HOUR);
  await pod.clock.advance(HOUR / 2);
  expect(warnings()).toEqual([]);
  await pod.clock.advance(HOUR);
  expect(warnings()).toHaveLength(1);
});

it('waits out the splay before it notifies, but not before it writes', async () => {
  const pod = await podWith(tlsFields(issue()), { splay: '60s' });
  const next = tlsFields(issue());
  pod.put('tls', next);
  await pod.clock.advance(29_000);
  expect(pod.files('web')).toEqual(next);
  expect(pod.app.files.web).not.toEqual(next);
  await pod.clock.advance(2000);
  expect(pod.app.files.web).toEqual(next);
});

it('repeats no reload for as long as nothing listens at VERIFY_ADDRESS', async () => {
  const pod = await podWith(tlsFields(issue()), { verifyAddress: ':443' });
  const onDelivery = (pod.onDelivery = vi.fn());
  pod.faults.add('port');
  pod.put('tls', tlsFields(issue()));
  await pod.clock.advance(HOUR / 6);
  expect(onDelivery).toHaveBeenCalledOnce();
  expect(pod.agent.reconcilers[0].status().error).toMatch(/does not serve the new leaf yet/);
});

it('judges a leaf again when a clock that jumped ahead is corrected', async () => {
  const pod = await podWith(tlsFields(issue()));
  const next = tlsFields(issue({ to: Date.now() + DAY }));
  pod.clock.jump(400 * DAY);
  pod.put('tls', next);
  await pod.clock.advance(20_000);
  expect(pod.files('web')).not.toEqual(next);
  pod.clock.jump(-400 * DAY);
  await pod.clock.advance(16_000);
  expect([pod.app.files.web, pod.agent.reconcilers[0].status().settled]).toEqual([next, true]);
});

it('turns unhealthy when a source stops making attempts', async () => {
  const clock = virtualClock();
  const dependencies = {
    pod: {},
    clock,
    random: () => 0,
    log: recordingLog(),
    disk: memoryDisk(),
    ticksSinceBoot: () => 0,
    openSource: async () => ({ round: () => new Promise(() => {}) }),
  };
  const agent = new Agent(readOptions({}, { source: 'secret://a' }), dependencies, { mode: 'run' });
  agent.start();
  await clock.advance(HOUR / 6);
  expect(agent.healthy).toBe(true);
  await clock.advance(HOUR / 6);
  expect(agent.healthy).toBe(false);
});

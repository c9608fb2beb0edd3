// An AWS source is read at once when the application's health starts to fail. The clock is virtual, so the bounds are exact.
import { expect, it } from 'vitest';
import { Fault } from '../../../src/lib/errors.ts';
import { CONFIRMED } from '../../../src/sidecar/notify/notifier.ts';
import { inRounds } from '../../../src/sidecar/sources/aws/aws-source.ts';
import { Pod, webBundle } from '../../simulation/bundle/pod.ts';
import { present } from '../../support/specs.ts';

// The default, at the short end of its jitter.
const POLL_INTERVAL = 54_000;

class DatabasePod extends Pod {
  /** The password in AWS, the one that the database accepts, and the one that the application has. */
  passwords = { stored: 'old', accepted: 'old', loaded: 'old' };
  reads = 0;
  healthChecks = 0;

  get canLogIn() {
    return this.passwords.loaded === this.passwords.accepted;
  }

  surroundings(clock, alive, { openSource }) {
    const poll = async (observer) => {
      this.reads++;
      observer.read(present({ password: this.passwords.stored }, this.passwords.stored), clock.now());
      return POLL_INTERVAL;
    };
    const deliver = async () => ((this.passwords.loaded = this.files('web').password), CONFIRMED);
    return {
      openSource: async (origin) =>
        origin.name === 'config' ? openSource(origin) : { round: inRounds(clock, POLL_INTERVAL, poll) },
      notifiersFor: async () => [{ kind: 'http', key: 'hook', repeatable: true, deliver, confirm: async () => {} }],
      askHealth: async () => {
        this.healthChecks++;
        if (!this.canLogIn) throw new Fault('failed', 'it answers 503');
      },
    };
  }
}

async function startPod(settings) {
  const pod = new DatabasePod(() => 0.5);
  pod.configure([webBundle({ source: 'aws-sm://db', healthUrl: 'http://localhost/health', ...settings })]);
  pod.start();
  await pod.clock.advance(10_000);
  return pod;
}

it.each([{}, { trial: '10s' }, { trial: '10s', splay: '60s' }])(
  'loses at most 8 s of logins to a single-user rotation, with %j',
  async (settings) => {
    for (const offset of [200, 1200, 2200, 3200, 4200]) {
      const pod = await startPod(settings);
      await pod.clock.advance(offset);
      pod.passwords.accepted = 'new';
      // AWS tests the new password before it makes that the current version.
      await pod.clock.advance(2000);
      pod.passwords.stored = 'new';
      await pod.clock.advance(6000);
      expect(pod.canLogIn, `at ${offset} ms`).toBe(true);
      await pod.clock.advance(15_000, () => expect(pod.canLogIn).toBe(true));
    }
  },
);

it('reads at most 20 times in ten minutes while health stays down, and at once when it next starts to fail', async () => {
  const pod = await startPod({ trial: '10s' });
  pod.passwords.accepted = 'unknown';
  pod.reads = 0;
  await pod.clock.advance(600_000);
  expect(pod.reads).toBeLessThanOrEqual(20);

  pod.passwords.accepted = 'old';
  await pod.clock.advance(6000);
  Object.assign(pod.passwords, { accepted: 'new', stored: 'new' });
  await pod.clock.advance(6000);
  expect(pod.canLogIn).toBe(true);
});

it('makes no extra read while the application is healthy', async () => {
  const pod = await startPod();
  pod.reads = 0;
  await pod.clock.advance(10 * POLL_INTERVAL);
  expect(pod.reads).toBe(10);
});

it('does not poll health for a source that is watched', async () => {
  const pod = await startPod({ source: 'secret://db' });
  pod.healthChecks = 0;
  await pod.clock.advance(60_000);
  expect(pod.healthChecks).toBe(0);
});

// Two bundles with trials, and one application that needs both.
import { expect, it } from 'vitest';
import { webBundle } from '../../simulation/bundle/pod.ts';
import { TrialPod } from '../../simulation/bundle/trial-pod.ts';
import { specOf } from '../../support/specs.ts';

it('lets an application that cannot start on the proven files recover on new values of both', async () => {
  const pod = new TrialPod(() => 0.5, 'restart');
  const trial = { trial: '5s', healthUrl: 'http://localhost/health', signal: 'SIGTERM' };
  const db = specOf({ source: 'secret://db', process: 'app', ...trial }, { name: 'db', dir: '/volume/db' });
  pod.configure([webBundle(trial), db]);
  let isRevoked = false;
  const startApp = pod.startApp.bind(pod);
  pod.startApp = (at = pod.clock.elapsed()) => {
    startApp(at);
    const hasOldPassword = pod.files('db').password === 'old';
    const works = pod.present.name === 'old' ? hasOldPassword && !isRevoked : !hasOldPassword;
    if (!works) pod.app.diesAt = at + 100;
  };
  pod.store('old');
  pod.put('db', { password: 'old' });
  pod.start();
  await pod.clock.advance(1000);
  pod.startApp();
  await pod.clock.advance(120_000);

  pod.store('new');
  await pod.clock.advance(3000);
  isRevoked = true;
  await pod.clock.advance(120_000);
  expect([pod.present.name, pod.running?.diesAt === Infinity]).toEqual(['old', false]);
  pod.put('db', { password: 'new' });
  await pod.clock.advance(120_000);
  pod.store('third');
  await pod.clock.advance(120_000);
  expect([pod.present.name, pod.files('db').password, pod.running?.diesAt]).toEqual(['third', 'new', Infinity]);
});

// Two bundles with trials, and one application that needs both.
import { expect, it } from 'vitest';
import { webBundle } from '../../simulation/bundle/pod.ts';
import { TrialPod } from '../../simulation/bundle/trial-pod.ts';
import { specOf } from '../../support/specs.ts';

it.each([
  ['web', 'db'],
  ['db', 'web'],
])('rejects only %s when its bad set comes together with a good set of %s', async (bad, good) => {
  const pod = new TrialPod(() => 0.5, 'reload');
  const trial = { trial: '5s', healthUrl: 'http://localhost/health' };
  const db = specOf({ source: 'secret://db', process: 'app', ...trial }, { name: 'db', dir: '/volume/db' });
  pod.configure([webBundle(trial), db]);
  pod.works = (set) => set?.effect === 'good' && pod.files('db').password !== 'wrong';
  pod.store('old');
  pod.put('db', { password: 'old' });
  pod.start();
  await pod.clock.advance(1000);
  pod.startApp();
  await pod.clock.advance(5000);

  pod.store(bad === 'web' ? 'sick' : 'new');
  pod.put('db', { password: bad === 'db' ? 'wrong' : 'new' });
  await pod.clock.advance(30_000);
  const outcomes = pod.agent.reconcilers.map(({ name, steps }) => [name, steps.at(-1).reason]);
  expect(Object.fromEntries(outcomes)).toEqual({ [bad]: 'RolledBack', [good]: 'SetProven' });
});

it('lets an application that cannot start on the proven files recover on new values of both', async () => {
  const pod = new TrialPod(() => 0.5, 'restart');
  const trial = { trial: '5s', healthUrl: 'http://localhost/health', signal: 'SIGTERM', splay: '0s' };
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
  expect(pod.running?.diesAt).not.toBe(Infinity);
  pod.put('db', { password: 'new' });
  await pod.clock.advance(120_000);
  pod.store('third');
  await pod.clock.advance(120_000);
  expect([pod.present.name, pod.files('db').password, pod.running?.diesAt]).toEqual(['third', 'new', Infinity]);
});

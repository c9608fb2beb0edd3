import { expect, it } from 'vitest';
import { TrialPod } from '../../simulation/bundle/trial-pod.ts';

it.each([
  ['5s', 'old', false],
  ['0s', 'lethal', true],
])('with ROLLOUT and a trial of %s, an old pod holds the set "%s" and says so', async (trial, held, saysNew) => {
  const pod = new TrialPod(() => 0.5, 'rollout', { trial });
  pod.store('old');
  pod.start();
  await pod.clock.advance(1000);
  pod.startApp();
  await pod.clock.advance(2000);
  pod.store('lethal');
  await pod.clock.advance(2000);
  const { reason, message } = pod.bundle.steps.find(({ type }) => type === 'Notified');
  const found = [pod.present.name, reason, message.includes('its files are already the new ones')];
  expect(found).toEqual([held, 'AwaitingReplacement', saysNew]);
});

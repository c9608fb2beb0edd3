// `fleet --wait` and `fleet --force` on a pod that keeps a set out of its volume.
import { expect, it } from 'vitest';
import { LIST_PODS, fleetScene } from '../support/fleet-scene.ts';
import { replaceFile } from '../support/folders.ts';
import { mayRead } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { reply } from '../support/proxy.ts';

const rules = [LIST_PODS, mayRead('secrets', 'web-tls'), { resources: ['pods'], verbs: ['patch'] }];
const FAILURES = { RolledBack: 'Proven', CanaryFailed: 'Cleared' };

/** A real sidecar's status with a rejection put in, so that the test decides what the pod has read and when. */
async function rejecting(reason) {
  const place = await fleetScene({ rules });
  const { stage, namespace, start, addPod } = place;
  await namespace.putSecret('web-tls', { a: '1' });
  const status = await (await start({ source: 'secret://web-tls' })).status();
  const [bundle] = status.bundles;
  const condition = { type: FAILURES[reason], status: 'False', reason, message: 'the health check failed' };
  const pod = { held: { set: 'one', until: null, forceable: true } };
  const rejected = () => ({ ...bundle, settled: false, held: pod.held, conditions: [...bundle.conditions, condition] });
  const { port, calls } = await stage.server(({ method }, response) =>
    method === 'POST'
      ? reply(response, 202, { requestedAt: new Date().toISOString() })
      : reply(response, 200, { ...status, bundles: [pod.held ? rejected() : bundle] }),
  );
  await addPod('a', port);
  const forced = async () =>
    (await namespace.call('GET', `${namespace.core}/pods/a`)).metadata.annotations?.['certferry/force'];
  return { ...place, pod, bundle, calls, forced };
}

needs('kube-apiserver')('fleet', () => {
  it('fails on a real rollback, passes once a better set follows, and forces a rejected one', async () => {
    const { stage, namespace, start, addPod, file, fleet } = await fleetScene({ rules });
    const held = () => stage.files().a;
    const health = await stage.server((_, response) => reply(response, held()?.startsWith('bad') ? 500 : 200));
    await namespace.putSecret('web-tls', { a: 'good' });
    const settings = { dir: stage.dir, trial: '1s', healthUrl: health.url, forceFile: file('force', '') };
    await addPod('a', (await start({ source: 'secret://web-tls', ...settings })).port);
    const wait = () => fleet('-n', namespace.name, '--uses', 'secret://web-tls', '--wait', '--timeout', '1h');
    const rejection = { code: 1, stderr: expect.stringContaining('certferry: a: RolledBack: ') };
    await namespace.putSecret('web-tls', { a: 'bad' });
    expect(await wait()).toMatchObject(rejection);
    await namespace.putSecret('web-tls', { a: 'better' });
    expect([(await wait()).code, held()]).toEqual([0, 'better']);

    await namespace.putSecret('web-tls', { a: 'bad again' });
    expect(await wait()).toMatchObject(rejection);
    expect((await fleet('--force')).code).toBe(0);
    // As the kubelet would.
    replaceFile(
      settings.forceFile,
      (await namespace.call('GET', `${namespace.core}/pods/a`)).metadata.annotations['certferry/force'],
    );
    await expect.poll(held).toBe('bad again');
  });

  it.each(Object.keys(FAILURES))(
    'gives up a wait on %s with the cause, unless a newer set is on its way',
    async (reason) => {
      const { stage, namespace, pod, calls, fleet } = await rejecting(reason);
      expect(await fleet('--wait', '--timeout', '1h')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`certferry: a: ${reason}: the health check failed\n`),
      });

      await namespace.putSecret('web-tls', { a: '2' });
      calls.length = 0;
      const waiting = stage.spawn('fleet', { args: ['--wait'] });
      await expect.poll(() => calls.length).toBeGreaterThan(2);
      pod.held = undefined;
      expect(await waiting.exited).toBe(0);
    },
  );

  it('has a pod read AWS again before it gives up', async () => {
    const { bundle, calls, fleet } = await rejecting('RolledBack');
    bundle.sources[0].reference = 'aws-sm://prod/db';
    expect((await fleet('--wait', '--timeout', '1h')).code).toBe(1);
    expect(calls.map(({ method }) => method)).toEqual(['POST', 'GET']);
  });

  it('forces the set that is held and no later one, and names a pod that it cannot force', async () => {
    const { stage, pod, calls, forced, fleet } = await rejecting('RolledBack');
    pod.held.forceable = false;
    expect(await fleet('--force')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/a: NotForceable: .*Delete the pod/),
    });
    expect(await forced()).toBeUndefined();

    pod.held.forceable = true;
    expect(await fleet('--force')).toMatchObject({ code: 0, stdout: expect.stringContaining('forced: a\n') });
    calls.length = 0;
    const waiting = stage.spawn('fleet', { args: ['--force', '--wait', '--timeout', '1h'] });
    await expect.poll(() => calls.length).toBeGreaterThan(2);
    pod.held.set = 'two';
    expect([await waiting.exited, await forced()]).toEqual([1, 'one']);
  });
});

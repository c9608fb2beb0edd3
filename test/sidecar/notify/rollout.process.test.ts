import { expect, it } from 'vitest';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { until } from '../../support/processes.ts';

const labels = { app: 'web' };
const spec = {
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'none' }] } },
};

needs('kube-apiserver')('ROLLOUT', () => {
  it.each(['deployment', 'statefulset', 'daemonset'])(
    'changes the template of a %s once, though three replicas race',
    async (kind) => {
      const rules = [{ apiGroups: ['apps'], resources: [`${kind}s`], resourceNames: ['web'], verbs: ['get', 'patch'] }];
      const { stage, namespace, proxy } = await kubeScene({ rules });
      const path = `/apis/apps/v1/namespaces/${namespace.name}/${kind}s`;
      await namespace.call('POST', path, { metadata: { name: 'web' }, spec });
      const source = stage.folder({ a: '1' });
      const settings = { source: source.reference, rollout: `${kind}/web`, env: { POD_ROLLED_AT: '' } };
      const replicas = await Promise.all(
        [1, 2, 3].map((pod) => stage.run({ ...settings, dir: stage.path(`pod-${pod}`) })),
      );
      await Promise.all(replicas.map((replica) => replica.settled()));
      expect(proxy.seen('PATCH')).toEqual([]);

      // Every patch is held until all three replicas have seen the old template.
      proxy.fault = async ({ method }) =>
        void (method === 'PATCH' && (await until('the race', () => proxy.seen('PATCH').length >= 3)));
      source.set({ a: '2' });
      for (const replica of replicas)
        await expect
          .poll(() => replica.bundle())
          .toMatchObject({
            stage: 'notified',
            taken: false,
            error: expect.stringMatching(/replaces it, but only in memory/),
          });
      expect((await namespace.call('GET', `${path}/web`)).metadata.generation).toBe(2);
      expect(proxy.seen('PATCH')).toHaveLength(3);
    },
  );

  it('names the missing permission', async () => {
    const { stage } = await kubeScene({ rules: [] });
    const source = stage.folder({ a: '1' });
    const sidecar = await stage.run({
      source: source.reference,
      rollout: 'deployment/web',
      env: { POD_ROLLED_AT: '' },
    });
    for (const value of ['1', '2']) {
      source.set({ a: value });
      await expect.poll(stage.files).toEqual({ a: value });
      await expect.poll(sidecar.unmet).toEqual({ Notified: 'RolloutForbidden' });
      expect(await sidecar.error()).toMatch(/rollout of deployment\/web: the service account .* Grant get and patch/);
    }
  });
});
